"""Works out which output item each event of a Responses stream is about.

Upstreams leave out ids or indexes, overlap items, and change ids between an item's events and the
terminal. What was sent of each item is kept, so that text repeated in a `done` is not sent again.
"""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from .._output._limits import ItemList, OutputLimit, Table, Text
from .._output._writer import Call
from ._shapes import Item

PartKey = tuple[str, int]  # A part's type, and its index in its item.


class PartState(Struct, eq=False):
    """What the writer has of one part of an item."""

    text: Text
    is_answer: bool = False  # It is part of the answer's text, which citations index.
    offset: int = 0  # Where it starts in that text.
    measured: int = 0  # How much of it the lengths of its item and of the answer include.
    has_logprobs: bool = False
    citations: Table[bytes, None] | None = None


class ItemState(Struct, eq=False):
    type: str
    id: str | None = None
    done: bool = False  # The upstream said so.
    announced: dict[PartKey, Text] = {}  # What `added` events had.

    # Of a message or a reasoning item.
    parts: dict[PartKey, PartState] = {}
    length: int = 0  # Of all its parts.
    phase: str | None = None
    skipped: int = 0  # Parts and annotations that have been counted as not carried.
    annotations: Table[bytes, bool] | None = None  # Those read: whether each is a URL citation.
    carried: bool = False  # A reasoning item has gone out for the next turn.

    # Of a call.
    call_id: str | None = None
    name: str = ""
    namespace: str | None = None
    status: str | None = None
    has_value: bool = False  # An event has given its finished arguments.
    withheld: str = ""  # Deltas that may yet spell `null`.
    call: Call | None = None  # Once the writer has been told of it.
    arguments: Text | None = None  # `call.arguments`, or a buffer until there is a `call`.


class Items:
    def __init__(self, limit: OutputLimit) -> None:
        self.all: ItemList[ItemState] = ItemList(limit)
        # These two gain keys only with an item, which is counted.
        self._by_id: dict[tuple[str, str | None], ItemState] = {}  # An id of None is the latest.
        self._by_index: dict[tuple[str, int | None], ItemState] = {}
        self._by_call_id: Table[str | None, ItemState] = Table(limit)
        self._counts: defaultdict[str, int] = defaultdict(int)  # By type.

    def add(self, type: str, id: str | None, index: int | None) -> ItemState:
        item = self.all.add(ItemState(type, id), id)
        self._counts[type] += 1
        self._by_id[type, id] = self._by_id[type, None] = self._by_index[type, index] = item
        return item

    def find(self, type: str, id: str | None, index: int | None) -> ItemState:
        """The item that an event points at. One that was never announced starts here."""
        at_index = self._by_index.get((type, index)) if index is not None else None
        if at_index and at_index.id == id:
            return at_index
        if id and (item := self._by_id.get((type, id))):
            return item
        if at_index and not (at_index.done and id and at_index.id):
            return at_index
        latest = self._by_id.get((type, None))
        if latest and index is None and not (id and latest.id):
            return latest
        if latest and not latest.done and self._by_index.get((type, None)) is latest and not id:
            return latest  # Announced without an index.
        return self.add(type, id, index)

    def is_found_by_any_id(self, item: ItemState, index: int | None) -> bool:
        """Whether an event with this index points at this item, whatever id it gives."""
        at_index = index is not None and self._by_index.get((item.type, index)) is item
        return at_index and not item.done and self._counts[item.type] == 1

    def find_whole(self, item: Item, index: int | None, announced: bool) -> ItemState:
        """As `find`, for an event that has the item itself, and so its call id."""
        if not announced and (known := self._find_call(item, index)):
            return known
        found = self.find(item.type, item.id, index)
        other_call = item.call_id and found.call_id and item.call_id != found.call_id
        other_id = item.id and found.id and item.id != found.id
        if other_call or (announced and (found.done or other_id)):
            found = self.add(item.type, item.id, index)
        if item.call_id and not found.call_id:
            self._by_call_id.put(item.call_id, found)
        return found

    def match_output(self, output: list[Item]) -> Iterator[tuple[ItemState, Item]]:
        """Pair a terminal's items with the streamed ones: by id, and the rest by order."""
        unmatched = dict.fromkeys(self.all)
        by_key: dict[tuple[str, str | None], list[ItemState]] = {}  # The key None has every item.
        for state in reversed(self.all):
            for key in {state.call_id, state.id, None}:
                by_key.setdefault((state.type, key), []).append(state)

        def take(item: Item, key: str | None) -> ItemState | None:
            states = by_key.get((item.type, key))
            while states and states[-1] not in unmatched:
                states.pop()
            if not states or (key is None and states[-1].name not in ("", item.name)):
                return None
            del unmatched[states[-1]]
            return states[-1]

        matches = [
            (item.call_id and take(item, item.call_id)) or (item.id and take(item, item.id))
            for item in output
        ]
        for match, item in zip(matches, output, strict=True):
            yield match or take(item, None) or self.add(item.type, item.id, None), item

    def _find_call(self, item: Item, index: int | None) -> ItemState | None:
        """The call that has this item's call id. Where several share one, the index tells."""
        at_index = self._by_index.get((item.type, index)) if index is not None else None
        if at_index and item.call_id and at_index.call_id == item.call_id:
            return at_index
        known = self._by_call_id.get(item.call_id)
        if known is None or known.type != item.type:
            return None
        is_another = known.done and (index is not None or item.id != known.id)
        return None if is_another else known
