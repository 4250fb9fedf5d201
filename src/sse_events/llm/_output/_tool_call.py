"""A finished call, as its user gets it."""

import json
from typing import Any, NamedTuple, Self


class _CallFields(NamedTuple):
    id: str
    name: str
    arguments: str


class ToolCall(_CallFields):
    """A call that the model finished writing. It unpacks as its id, name and arguments."""

    def __new__(cls, id: str, name: str, arguments: str, namespace: str | None = None) -> Self:
        call = tuple.__new__(cls, (id, name, arguments))
        if namespace is not None:
            vars(call)["namespace"] = namespace
        return call

    @property
    def namespace(self) -> str | None:
        """The group that the tool is in: Responses' `namespace`, or Anthropic's `toolset_name`."""
        return vars(self).get("namespace")

    def _asdict(self) -> dict[str, Any]:
        return super()._asdict() | {"namespace": self.namespace}

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**self._asdict() | changes)

    __replace__ = _replace

    def __repr__(self) -> str:
        shown = super().__repr__()
        return f"{shown[:-1]}, namespace={self.namespace!r})" if self.namespace else shown

    def json(self) -> Any:
        """The arguments, decoded. Raises `ValueError` if the model did not write valid JSON."""
        return json.loads(self.arguments)
