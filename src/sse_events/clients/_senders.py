"""How each client sends a feed's GET, with our timeouts, and with no redirect or retry of its own.

An *anonymous* request leaves out all that the client adds to its requests, such as its headers,
its `auth`, its cookies and the work of its hooks, since any of them may be a credential.
"""

import sys
from collections.abc import Callable, Mapping
from copy import copy
from functools import partial
from typing import Any

from .._streams._loops import run_shielded, running_trio
from .._urllib import plain_opener
from ._errors import UnsupportedClientError
from ._responses import is_a

_CONNECT_SECONDS = 30.0
USER_AGENT = "sse-events"  # Some servers refuse a request that has none, or that has urllib's.

# It takes a URL, headers and whether to be anonymous. An async one gives an awaitable.
Sender = Callable[[str, dict[str, str], bool], Any]


def sender(client: object, timeout: float | None) -> Sender:
    if client is None:
        return _urllib_sender(timeout)
    if is_a(client, "requests", "Session"):
        return partial(_send_requests, client, timeout)
    if is_a(client, "urllib3", "PoolManager"):
        return partial(_send_urllib3, client, timeout)
    wanted = "follow takes an httpx or httpx2 Client, a requests Session or a urllib3 PoolManager"
    return _httpx_sender(client, "Client", timeout, f"{wanted} (afollow takes async clients)")


def async_sender(client: object, timeout: float | None) -> Sender:
    if is_a(client, "aiohttp", "ClientSession"):
        return partial(_send_aiohttp, client, timeout)
    wanted = "afollow takes an httpx or httpx2 AsyncClient or an aiohttp ClientSession"
    send = _httpx_sender(client, "AsyncClient", timeout, f"{wanted} (follow takes sync clients)")
    return partial(_send_cancellably, send)


def merge_headers(*layers: Mapping[str, str]) -> dict[str, str]:
    """A later layer's header replaces an earlier one of that name, in any case."""
    merged = {name.lower(): (name, value) for layer in layers for name, value in layer.items()}
    return dict(merged.values())


def _httpx_sender(client: Any, twin: str, timeout: float | None, wanted: str) -> Sender:
    httpx = next(
        (sys.modules[name] for name in ("httpx", "httpx2") if is_a(client, name, twin)), None
    )
    if httpx is None:
        kind = type(client)
        raise UnsupportedClientError(f"{wanted}, not this {kind.__module__}.{kind.__qualname__}")

    def send(url: str, headers: dict[str, str], anonymous: bool, **extensions: object) -> Any:
        via = client
        if anonymous:
            via, request = copy(client), httpx.Request("GET", url, headers=headers)
            via.auth, via.event_hooks = None, {}  # The copy shares the client's connections.
        else:
            # The client's `params` would replace the URL's own query.
            query = httpx.URL(url).params if client.params else None
            request = client.build_request("GET", url, headers=headers, params=query)
        limits = httpx.Timeout(_CONNECT_SECONDS, read=timeout).as_dict()
        request.extensions.update(extensions, timeout=limits)
        return via.send(request, stream=True, follow_redirects=False)

    return send


async def _send_cancellably(send: Callable[..., Any], *request: Any) -> Any:
    """If httpx is cancelled just as it has connected, its pool loses that place for good.

    So that moment is shielded. On asyncio a shield holds only in a task of its own.
    """
    import anyio

    scope, responses, errors = anyio.CancelScope(), [], []

    async def trace(step: str, details: object) -> None:
        scope.shield = step.endswith(("connect_tcp.complete", "start_tls.complete"))

    async def run() -> None:
        try:
            with scope:
                responses.append(await send(*request, trace=trace))
        except Exception as error:  # A task group would raise it in place of a cancellation.
            errors.append(error)

    try:
        if running_trio():
            await run()
        else:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(run)
        if errors:
            raise errors.pop()
        return responses.pop()
    finally:
        if responses:  # It came together with the cancellation.
            await run_shielded(responses[0].aclose())


def _send_requests(
    session: Any, timeout: float | None, url: str, headers: dict[str, str], anonymous: bool
) -> Any:
    options = {"timeout": (_CONNECT_SECONDS, timeout), "allow_redirects": False, "stream": True}
    if not anonymous:
        return session.get(url, headers=headers, **options)
    request = sys.modules["requests"].Request("GET", url, headers).prepare()
    return session.send(
        request, **session.merge_environment_settings(url, {}, *[None] * 3) | options
    )


def _send_urllib3(
    pool: Any, timeout: float | None, url: str, headers: dict[str, str], anonymous: bool
) -> Any:
    return pool.request(
        "GET",
        url,
        headers=headers if anonymous else merge_headers(pool.headers, headers),
        timeout=sys.modules["urllib3"].Timeout(connect=_CONNECT_SECONDS, read=timeout),
        preload_content=False,
        redirect=False,
        retries=False,
    )


def _urllib_sender(timeout: float | None) -> Sender:
    from string import punctuation
    from urllib import parse, request

    opener = plain_opener()
    opener.addheaders = [("User-Agent", USER_AGENT)]

    def send(url: str, headers: dict[str, str], anonymous: bool) -> Any:
        get = request.Request(url, headers=headers)
        get.selector = parse.quote(get.selector, punctuation)  # As every other client does.
        return opener.open(get, timeout=timeout)

    return send


def _send_aiohttp(
    session: Any, timeout: float | None, url: str, headers: dict[str, str], anonymous: bool
) -> Any:
    async def drop_the_sessions_headers(request: Any, send: Any) -> Any:
        host = request.url.host_port_subcomponent
        request.headers.clear()
        request.headers.update(headers, Host=host)
        return await send(request)

    limits = sys.modules["aiohttp"].ClientTimeout(connect=_CONNECT_SECONDS, sock_read=timeout)
    options = {"timeout": limits, "allow_redirects": False, "raise_for_status": False}
    if anonymous:
        options["middlewares"] = [drop_the_sessions_headers]
    return session.get(url, headers=headers, **options)
