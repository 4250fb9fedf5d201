"""Which errors of a model's API are lasting, so that another request would only fail again."""

import re

from ..._http import is_retryable_status
from .._ending._errors import read_error
from .._ending._outcome import Reason

_INTERRUPTIONS = (Reason.TRUNCATED, Reason.TIMEOUT, Reason.BROKEN)
_is_status = re.compile(r"[45][0-9][0-9]").fullmatch

# Servers make up their own codes and types, so these look for the words in them.
_blames_the_request = re.compile(
    r"invalid|bad.?request|validation|unsupported|not.?(found|included|supported)|precondition"
    r"|context.?length|max.?tokens|too.?(large|long|small)|out.?of.?range|unimplemented|mismatch"
    r"|image.?(parse|file)|download.?image|parameter|already.?exists|path.?conflict"
    r"|policy|filter|safety|moderation|prohibited|blocked|blocklist|recitation|spii|language"
    r"|signature|auth|permission|forbidden|disabled",
    re.IGNORECASE,
).search
_blames_the_account = re.compile(
    r"quota|(usage|spend).?limit|billing|payment|credit|balance(?!r)", re.IGNORECASE
).search
_names_a_rate = re.compile(
    r"rate.?limit|too.?many.?requests|throttl|(token|request).?quota", re.IGNORECASE
).search


def is_retryable(reason: Reason, code: str | None, type: str | None) -> bool:
    """For a failure inside a stream. The server had accepted the request, so most errors pass."""
    if reason is not Reason.UPSTREAM_ERROR:
        return reason in _INTERRUPTIONS
    if _is_account_spent(code, type):
        return False
    if code and _is_status(code):
        return is_retryable_status(int(code))
    # Some servers give a rate limit the type of a bad request.
    return bool(_names_a_rate(code or "")) or not _blames_the_request(f"{code} {type}")


def is_out_of_credit(body: bytes) -> bool:
    """Whether an error response blames the account's quota or bill, as a 429 may."""
    error = read_error(body)
    return _is_account_spent(error.code, error.type)


def _is_account_spent(code: str | None, type: str | None) -> bool:
    return bool(_blames_the_account(f"{code} {type}")) and not _names_a_rate(code or "")
