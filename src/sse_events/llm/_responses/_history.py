"""An answer as a Responses upstream wants it back in the next request."""

from collections import defaultdict, deque
from collections.abc import Container, Iterator
from contextlib import suppress

from msgspec import Raw
from msgspec.json import Decoder

from .._json._codec import loads, pick, present, with_whole_characters
from .._json._sparse import only
from .._json._wire import Object
from .._output._arguments import canonical_json, object_arguments
from .._output._custom_input import unwrap_input
from .._output._limits import OutputLimit
from .._output._media import Media
from .._output._tool_call import ToolCall
from .._output._verbatim import CONTAINER_BYTES
from .._reading._reader import Turn
from ._call_kinds import CUSTOM, FUNCTION
from ._hosted import item_key, media_of_item
from ._shapes import STREAMED_CALLS, Event, is_subagent

_TERMINAL = Decoder(only(response=only(output=list[Object] | None)))
_UNBUILT_TERMINAL = Decoder(only(response=only(output=Raw)))
_FINISHED = Decoder(only(item=Object))


class OutputItems:
    """A response's items as the server wrote them, with hosted tools' work and unknown fields.

    Each comes twice: when it is finished, and in the terminal. They are kept as JSON, and either
    list must fit in the output limit once it is built.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._limit = OutputLimit(max_bytes)
        self._finished: dict[tuple[int, str], bytes] = {}  # An item that is sent again is one.
        self._terminal = b""

    def add_finished(self, event: Event, payload: bytes) -> None:
        assert event.item is not None
        self._limit.spend_item()
        self._limit.spend(len(payload))
        name = f"{event.item.type} {event.item.id} {event.item.call_id}"
        self._finished[event.output_index or 0, name] = payload

    def add_terminal(self, payload: bytes) -> None:
        if not self._surely_fits(len(payload)):  # Most of it may be the request, repeated.
            self._check_size(
                bytes(loads(payload, _UNBUILT_TERMINAL)["response"].get("output", b""))
            )
        if not self._surely_fits(self._max_bytes - self._limit.room):
            self._check_size(*self._finished.values())
        self._terminal = payload

    def lists(self) -> Iterator[list[Object]]:
        """The lists to try, best first: the terminal's if it is whole, then the finished items."""
        listed: list[Object] = []
        with suppress(ValueError):
            listed = loads(self._terminal, _TERMINAL)["response"].get("output") or []
        if len(listed) >= len(self._finished):
            yield listed
        with suppress(ValueError):
            keys = sorted(self._finished, key=lambda key: key[0])
            yield [loads(self._finished[key], _FINISHED)["item"] for key in keys]
        yield listed

    def media(self) -> list[Media]:
        items = with_whole_characters(next(self.lists()))
        return [each for item in items for each in media_of_item(item)]

    def _surely_fits(self, size: int) -> bool:
        return size * (1 + CONTAINER_BYTES) <= self._max_bytes

    def _check_size(self, *values: bytes) -> None:
        limit = OutputLimit(self._max_bytes)
        for value in values:
            limit.spend(len(value) + CONTAINER_BYTES * (value.count(b"[") + value.count(b"{")))


def history_items(
    turn: Turn, carried: list[Object], output: OutputItems, dropped: Container[str]
) -> list[Object]:
    """The server's own items if they say what the answer does, or else items made from it.

    `dropped` has the keys of other calls for the client that it must not run.
    """
    calls = [_call_item(call, call.id in turn.custom_ids) for call in turn.calls]
    for listed in output.lists():
        items = _with_calls(with_whole_characters(listed), calls)
        if _is_same_turn(items, turn, carried):
            break
    else:
        said = turn.text + turn.refusal
        items = [*with_whole_characters(carried), *(text_history(said) if said else ()), *calls]
    if dropped:
        items = [
            i for i in items if item_key(*map(i.get, ("type", "call_id", "id"))) not in dropped
        ]
    while items and items[-1].get("type") == "reasoning":
        items.pop()  # The API refuses reasoning that led to nothing.
    return items


def text_history(text: str) -> list[Object]:
    return [{"type": "message", "role": "assistant", "content": text}]


def results(history: list[Object], outputs: dict[str, str]) -> list[Object]:
    """A call that a program of the server's made names it as `caller`, and so must its result."""
    return [
        {"type": STREAMED_CALLS[item["type"]].result, "call_id": id, "output": outputs[id]}
        | pick(item, "caller")
        for item in history
        if _is_call(item) and (id := item.get("call_id"))
    ]


def _call_item(call: ToolCall, is_custom: bool) -> Object:
    kind = CUSTOM if is_custom else FUNCTION
    value = unwrap_input(call.arguments) if is_custom else object_arguments(call.arguments)
    item = {"type": kind.item, "call_id": call.id, "name": call.name, kind.field: value}
    return with_whole_characters(item | present(namespace=call.namespace))


def _is_call(item: Object) -> bool:
    return str(item.get("type")) in STREAMED_CALLS


def _name_and_value(call: Object) -> tuple[str, str]:
    value = call.get(STREAMED_CALLS[call["type"]].field) or ""
    return str(call.get("name")), canonical_json(object_arguments(str(value)))


def _with_calls(items: list[Object], calls: list[Object]) -> list[Object]:
    """The items, each call as the answer has it. One that was cut, or only repeats, is left out."""
    ids = {str(item.get("call_id")) for item in items if _is_call(item)}
    by_id = {call["call_id"]: call for call in calls}
    # A call whose id was missing, or was an earlier call's, has been given a new one.
    renamed: defaultdict[tuple[str, str], deque[Object]] = defaultdict(deque)
    for id in [id for id in by_id if id not in ids]:
        renamed[_name_and_value(by_id[id])].append(by_id[id])
    kept = []
    for item in items:
        if not _is_call(item):
            kept.append(item)
        elif call := by_id.pop(str(item.get("call_id")), None):
            kept.append(item | call)
        elif same := renamed.get(_name_and_value(item)):
            kept.append(item | same.popleft())
    return kept


def _is_same_turn(items: list[Object], turn: Turn, carried: list[Object]) -> bool:
    reasoning = [item for item in items if item.get("type") == "reasoning"]
    return (
        sum(map(_is_call, items)) == len(turn.calls)
        and _message_text(items, "text") == turn.text
        and _message_text(items, "refusal") == turn.refusal
        and len(reasoning) >= len(carried)
        and _count_encrypted(reasoning) >= _count_encrypted(carried)
    )


def _message_text(items: list[Object], field: str) -> str:
    """This field of the root agent's messages, joined. The reader has checked their shape."""
    roots = [item for item in items if not is_subagent(item.get("agent"))]
    messages = [item.get("content") or () for item in roots if item.get("type") == "message"]
    return "".join([part.get(field) or "" for content in messages for part in content])


def _count_encrypted(items: list[Object]) -> int:
    return sum(bool(item.get("encrypted_content")) for item in items)
