"""Which failures of an answer are worth another request."""

import re

from ..._http import is_retryable_status
from .._ending._outcome import Reason

_INTERRUPTIONS = (Reason.TRUNCATED, Reason.TIMEOUT, Reason.BROKEN)
_is_status = re.compile(r"[45][0-9][0-9]").fullmatch
# Words in an error's code or type that put the fault in the request or in the account.
_names_a_lasting_fault = re.compile(
    r"invalid|bad.?request|validation|unsupported|not.?(found|included|supported)|precondition"
    r"|context.?length|max.?tokens|too.?(large|long)"
    r"|policy|filter|safety|moderation|prohibited|signature"
    r"|auth|permission|forbidden|disabled"
    r"|quota|usage.?limit|billing|payment|credit|balance(?!r)",
    re.IGNORECASE,
).search
_names_a_rate = re.compile(r"rate.?limit|too.?many.?requests|throttl", re.IGNORECASE).search


def is_retryable(reason: Reason, code: str | None, type: str | None) -> bool:
    """The server had accepted the request, so an error that names no lasting fault may pass."""
    if reason is not Reason.UPSTREAM_ERROR:
        return reason in _INTERRUPTIONS
    if code and _is_status(code):
        return is_retryable_status(int(code))
    # Some servers give a rate limit the type of a bad request.
    return bool(_names_a_rate(code or "")) or not _names_a_lasting_fault(f"{code} {type}")
