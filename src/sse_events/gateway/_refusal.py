"""An error that the gateway itself answers with."""

from typing import Any

from .._errors import SSEError
from ..llm._protocol._errors import error_body


class RefusalError(SSEError):
    """`reason` is the error's code and the log's reason. `detail` is for the log alone."""

    def __init__(
        self,
        status: int,
        reason: str,
        message: str,
        *,
        param: str | None = None,
        detail: str | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.reason, self.param, self.detail = status, reason, param, detail

    def body(self) -> dict[str, Any]:
        return error_body(str(self), error_type(self.status), self.reason, self.param)


def error_type(status: int) -> str:
    return "invalid_request_error" if status < 500 else "server_error"
