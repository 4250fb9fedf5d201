"""Works out which output item each event of a Responses stream is about.

Upstreams leave out ids or indexes, overlap items, and change ids between an item's events and the
terminal. What was sent of each item is kept, so that text repeated in a `done` is not sent again.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from io import StringIO

from .._converting._writer import ITEM_COST
from .._protocol._responses import Item


@dataclass(slots=True, eq=False)
class PartState:
    """What the client has of one part of an item."""

    offset: int  # Where it starts in the Chat message's content.
    text: StringIO = field(default_factory=StringIO)
    has_logprobs: bool = False
    citations: set[bytes] = field(default_factory=set)


@dataclass(slots=True, eq=False)
class ItemState:
    type: str
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    call_index: int | None = None  # In Chat's numbering, once the call is announced.
    announced_with: str | None = None  # Arguments that the `added` event had.
    done: bool = False  # The upstream said so.
    closed: bool = False  # A call's arguments are complete at the client.
    carried: bool = False  # A reasoning item has gone out for the next turn.
    parts: dict[tuple[str, int], PartState] = field(default_factory=dict)  # By kind and index.
    length: int = 0  # Of all its parts.

    def rename_only_part(self, key: tuple[str, int], whole: str) -> None:
        """Deltas may have given the one part of an item another index or kind than it has."""
        if len(self.parts) == 1 and len(whole) >= self.length:
            [sent] = self.parts.values()
            if whole.startswith(sent.text.getvalue()):
                self.parts = {key: sent}


class Items:
    def __init__(self, spend: Callable[[int], None]) -> None:
        self.all: list[ItemState] = []
        self._spend = spend
        self._by_id: dict[tuple[str, str | None], ItemState] = {}  # An id of None is the latest.
        self._by_index: dict[tuple[str, int | None], ItemState] = {}
        self._by_call_id: dict[str | None, ItemState] = {}

    def add(self, type: str, id: str | None, index: int | None) -> ItemState:
        self._spend(ITEM_COST + len(id or ""))
        item = ItemState(type, id)
        self.all.append(item)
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

    def find_whole(self, item: Item, index: int | None, announced: bool) -> ItemState:
        """As `find`, for an event that has the item itself, and so its call id."""
        if not announced and (known := self._by_call_id.get(item.call_id)):
            return known
        found = self.find(item.type, item.id, index)
        other_call = item.call_id and found.call_id and item.call_id != found.call_id
        other_id = item.id and found.id and item.id != found.id
        if other_call or (announced and (found.done or other_id)):
            found = self.add(item.type, item.id, index)
        if item.call_id and not found.call_id:
            self._spend(len(item.call_id))
            self._by_call_id[item.call_id] = found
        return found

    def match_output(self, output: list[Item]) -> Iterator[tuple[ItemState, Item]]:
        """Pair a terminal's items with the streamed ones: by id, and the rest by order."""
        by_key = {(each.type, key): each for each in self.all for key in (each.id, each.call_id)}
        matches = [
            (item.call_id and by_key.get((item.type, item.call_id)))
            or (item.id and by_key.get((item.type, item.id)))
            or None
            for item in output
        ]
        matched = set(matches)
        unmatched: defaultdict[str, deque[ItemState]] = defaultdict(deque)
        for each in self.all:
            if each not in matched:
                unmatched[each.type].append(each)
        for match, item in zip(matches, output, strict=True):
            rest = unmatched[item.type]
            if match is None and rest and rest[0].name in (None, item.name):
                match = rest.popleft()
            yield match or self.add(item.type, item.id, None), item
