"""Errors as the OpenAI API writes them."""

from typing import Any


def error_body(
    message: str, type: str, code: str | None = None, param: str | None = None
) -> dict[str, Any]:
    """An error in the shape of the OpenAI API."""
    return {"error": {"message": message, "type": type, "param": param, "code": code}}
