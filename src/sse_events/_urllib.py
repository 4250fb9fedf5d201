"""What `follow` and `inspect` need to send a request. urllib is slow to import, so that waits."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from urllib.parse import SplitResult
    from urllib.request import OpenerDirector


def plain_opener() -> "OpenerDirector":
    """It opens no file, follows no redirect, answers no challenge, and returns any status."""
    from urllib import request

    opener = request.OpenerDirector()
    for handler in (
        request.ProxyHandler,
        request.HTTPHandler,
        request.HTTPSHandler,
        request.UnknownHandler,
    ):
        opener.add_handler(handler())
    return opener


def basic_authorization(url: "SplitResult") -> str:
    """The header's value for the login in a URL, which urllib and urllib3 would not send."""
    from base64 import b64encode
    from urllib.parse import unquote_to_bytes

    login = unquote_to_bytes(f"{url.username}:{url.password or ''}")
    return f"Basic {b64encode(login).decode()}"
