"""The converters' runs: deltas that have text and nothing else, written as they are read."""

from operator import attrgetter

from msgspec.json import Decoder

from .._converting._writer import Send
from .._protocol._common import Wire
from .._protocol._responses import Event
from .._reading._runs import NoItems, Run, SomeText
from ._items import ItemState, PartState


class _TextEvent(Wire):
    type: str
    delta: SomeText
    item_id: str | None = None
    output_index: int | None = None
    content_index: int | None = None
    summary_index: int | None = None
    logprobs: NoItems = None
    text: None = None
    refusal: None = None
    arguments: None = None
    input: None = None
    name: None = None
    part: None = None
    annotation: None = None
    item: None = None
    response: None = None


_decode_text_event = Decoder(_TextEvent).decode
_place = attrgetter("type", "item_id", "output_index", "content_index", "summary_index")


def responses_text_run(first: Event, item: ItemState, sent: PartState, send: Send) -> Run:
    """Deltas of the same part as `first`."""
    place, keep = _place(first), sent.text.write

    def take(data: str) -> bool:
        event = _decode_text_event(data)
        if _place(event) == place and send(event.delta):
            item.length += keep(event.delta)
            return True
        return False

    return take
