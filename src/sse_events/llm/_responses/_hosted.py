"""Items that are neither text nor a function's call: which wait for the client, and their media."""

from .._json._wire import Object
from .._output._media import Media, media_of
from .._output._verbatim import build
from ._shapes import AnyItem

# The client answers an item of one of these types, unless the server's own answer follows it.
# Other types say who runs them in `execution`.
_FOR_THE_CLIENT = (
    *("tool_search_call", "mcp_approval_request", "computer_call"),
    *("local_shell_call", "shell_call", "apply_patch_call"),
)
MEDIA_ITEMS = ("image_generation_call", "code_interpreter_call")


def item_key(type: object, call_id: object, id: object) -> str:
    """What a call has in common with the item that answers it."""
    return f"{str(type).removesuffix('_output').removesuffix('_call')} {call_id or id}"


def see_waiting(item: AnyItem, waiting: dict[str, bool]) -> None:
    """`waiting` has the key of each item that waits for the client, and whether it is whole."""
    if item.execution == "client" or (item.type in _FOR_THE_CLIENT and not item.execution):
        waiting[item_key(item.type, item.call_id, item.id)] = item.status != "incomplete"
    if waiting and str(item.type).endswith("_output"):
        waiting.pop(item_key(item.type, item.call_id, item.id), None)


def sound_in(payload: bytes) -> list[Media]:
    event = build(payload)
    return media_of("audio/*", event.get("delta"), None, event)


def media_of_item(item: Object) -> list[Media]:
    """What one of the server's tools made."""
    match item:
        case {"type": "image_generation_call", "result": base64}:
            format = item.get("output_format") or "png"
            return media_of(f"image/{'svg+xml' if format == 'svg' else format}", base64, None, item)
        case {"type": "code_interpreter_call", "outputs": list(outputs)}:
            images = [each for each in outputs if isinstance(each, dict) and "url" in each]
            return [m for each in images for m in media_of("image/*", None, each["url"], each)]
    return []
