"""Who may send a request, and where it may go."""

import re
from hmac import compare_digest
from urllib.parse import unquote, urlsplit

from aiohttp.web import BaseRequest

from .._errors import RefusalError
from .._settings import Settings, is_loopback

# A dot segment as any server might read one: some take `\` for `/`, or stop at `;`, `?` or `#`.
_DOT_SEGMENT = re.compile(r"[/\\]\.\.? *($|[/\\;?#])")

# Hosts that no site can point at this machine: an address, a name with no dot, or a private suffix.
_PRIVATE_HOST = re.compile(r"[\d.]+|[^.]+|.+\.(localhost|local|internal|home\.arpa)")
# The origins of installed programs that are built on a browser. No site can have one.
_APP_ORIGIN = re.compile(r"(app|file|vscode-[a-z]+|[a-z-]+-extension)://")


def check_client(request: BaseRequest, settings: Settings) -> None:
    """Raise unless this client may be served."""
    if settings.client_token:
        if not _has_token(request, settings.client_token):
            raise RefusalError(401, "unauthorized", "Send the gateway's client token as the key.")
    elif not _is_trusted(request, settings):
        message = (
            "Without a client token, the gateway does not serve this Origin or Host. "
            "Start it with --client-token-env, and send that token as the key."
        )
        raise RefusalError(403, "forbidden", message)


def check_target(request: BaseRequest, settings: Settings) -> None:
    """Raise unless the request may go to the upstream."""
    path = request.rel_url.raw_path
    if request.method in ("TRACE", "CONNECT"):  # The response to TRACE would quote the key.
        raise RefusalError(405, "bad_method", f"{request.method} is not forwarded.")
    decoded = unquote(unquote(path))  # The upstream may be behind a proxy that also decodes.
    if _DOT_SEGMENT.search(decoded) or not decoded.isprintable() or unquote(decoded) != decoded:
        raise RefusalError(400, "bad_path", "The path could lead out of the upstream's base URL.")
    if "websocket" in request.headers.get("Upgrade", "").lower():
        # On this status Codex turns to HTTP at once. On any other it tries again, many times.
        raise RefusalError(426, "no_websocket", "The gateway has no WebSockets: use plain HTTP.")
    if settings.protocol == "chat" and path.rstrip("/") == "/v1/responses/compact":
        message = (
            "A Chat upstream cannot compact a conversation. In Codex, give the provider a name "
            "other than OpenAI or Azure, so that Codex compacts by itself."
        )
        raise RefusalError(400, "no_compaction", message)


def _has_token(request: BaseRequest, token: str) -> bool:
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    offers = bearer if scheme.lower() == "bearer" else "", request.headers.get("X-Api-Key", "")
    return any(offer.isascii() and compare_digest(offer.strip(), token) for offer in offers)


def _is_trusted(request: BaseRequest, settings: Settings) -> bool:
    """Whether a request with no token is from a program, or from a page on this machine."""
    headers = request.headers
    host, page = _host_name(f"//{headers.get('Host', '')}"), headers.get("Origin")
    site = headers.get("Sec-Fetch-Site", "none")
    if settings.keys:  # Only a program that calls loopback may spend a key.
        return page is None and site == "none" and is_loopback(host)
    if page is None and site in ("cross-site", "same-site"):  # A link or an image has no Origin.
        page = headers.get("Referer", "null")
    if page is not None and not _is_local_page(page):
        return False
    if "Host" not in headers or _PRIVATE_HOST.fullmatch(host):
        return True
    # A site can point its own name at the gateway, and its GETs then have no Origin. Programs use
    # public names too, but only for a gateway that listens beyond loopback.
    is_browser = "Gecko" in headers.get("User-Agent", "") or "Sec-Fetch-Site" in headers
    return not is_loopback(settings.host) and (page is not None or not is_browser)


def _is_local_page(url: str) -> bool:
    host = _host_name(url)
    return is_loopback(host) or host.endswith(".localhost") or bool(_APP_ORIGIN.match(url))


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
