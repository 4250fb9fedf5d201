"""Patches the hosts of a whole process, and undoes that."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from threading import Lock

from ..._http import IDLE_TIMEOUT
from .._errors import UnsupportedClientError
from ._event_sources import httpx2_patches, httpx_sse_patches
from ._guarded import httpx_patches, prepare_guard
from ._guarded_genai import genai_patches
from ._patch import Patch
from ._sdks import sdk_patches

_HTTPX = "httpx"  # The body reader, under both httpx and httpx2.
_GUARD = "the guard"  # No host can have this name.


def _body_reader_patches() -> list[Patch]:
    from ._body_reader import body_reader_patches  # It imports h11.

    return _for_either(body_reader_patches, "httpcore", "httpcore2")


def _guard_patches(idle_timeout: float | None) -> list[Patch]:
    libraries = {"httpx": httpx_patches, "httpx2": httpx_patches, "google.genai": genai_patches}
    patches = []
    for package, patches_for in libraries.items():
        with suppress(Exception):  # It is absent, or has another shape.
            patches += patches_for(package, idle_timeout)
    return patches


def _for_either(patches_for: Callable[[str], list[Patch]], *packages: str) -> list[Patch]:
    patches, errors = [], []
    for package in packages:
        try:
            patches += patches_for(package)
        except (ImportError, AttributeError) as error:
            errors.append(f"{package}: {error}")
    if not patches:
        raise ImportError("; ".join(errors))
    return patches


# Each imports its host, and raises if that is absent or has another shape. Any other SDK that is
# generated as openai's is is a host too, if it is named.
_HOSTS: dict[str, Callable[[], list[Patch]]] = {
    "httpx_sse": httpx_sse_patches,
    "httpx2": httpx2_patches,
    **{sdk: partial(sdk_patches, sdk) for sdk in ("openai", "anthropic", "groq", "together")},
    _HTTPX: _body_reader_patches,
}

_lock = Lock()
_installed: list[str] = []  # The hosts that were asked for.
_applied: dict[str, list[Patch]] = {}  # Their patches, and those that came along with them.


def install(
    *hosts: str, strict: bool = True, idle_timeout: float | None = IDLE_TIMEOUT
) -> list[str]:
    """Make a cut, failed or stalled LLM answer raise in any SDK, and read streams with less work.

    A cut or failed answer raises the library's own error for a broken connection, which is then an
    `IncompleteStreamError` too. One that brings only heartbeats for `idle_timeout` seconds raises
    its error for a read timeout. `strict=False` turns both off, and the latest call decides.

    Returns the hosts that this call sped up. With no names it takes every host that is there and
    has a shape that it knows. A named one that is not raises `UnsupportedClientError`, and then
    nothing is changed. Every host brings along `"httpx"`, the body reader, where that fits.
    """
    if strict:
        prepare_guard(idle_timeout)
    with _lock:
        found = {}
        for host in _chosen(hosts):
            try:
                if host not in _installed:
                    found[host] = _applied.get(host) or _patches_for(host)
            except Exception as error:
                if hosts:
                    message = f"cannot install behind {host}: {error}"
                    raise UnsupportedClientError(message) from error
        changed = list(found)
        if found and _HTTPX not in found and _HTTPX not in _applied:
            with suppress(Exception):
                found[_HTTPX] = _body_reader_patches()
        for patch in _applied.pop(_GUARD, []):
            patch.undo()
        if strict:
            found[_GUARD] = _guard_patches(idle_timeout)
        for name, patches in found.items():
            if name not in _applied:
                _applied[name] = patches
                for patch in patches:
                    patch.apply()
        _installed.extend(changed)
    return changed


def uninstall(*hosts: str) -> list[str]:
    """Undo `install` for these hosts, or for all, and return those that this call changed.

    The body reader and the guard go with the last host. Naming `"httpx"` removes the reader now.
    """
    with _lock:
        changed = [host for host in _chosen(hosts) if host in (_applied if hosts else _installed)]
        _installed[:] = [host for host in _installed if host not in changed]
        for name in changed if _installed else list(_applied):
            for patch in _applied.pop(name):
                patch.undo()
    return changed


def _patches_for(host: str) -> list[Patch]:
    return _HOSTS[host]() if host in _HOSTS else sdk_patches(host)


def _chosen(hosts: tuple[str, ...]) -> list[str]:
    for host in hosts:
        if host not in _HOSTS and host not in _installed and not _has_sdk_modules(host):
            raise ValueError(
                f"there is no host {host!r}: choose from {', '.join(_HOSTS)}, "
                "or name another SDK that is built like openai's"
            )
    return list(dict.fromkeys(hosts or [*_HOSTS, *_installed]))


def _has_sdk_modules(package: str) -> bool:
    try:
        return all(find_spec(f"{package}.{module}") for module in ("_streaming", "_base_client"))
    except ImportError:
        return False
