from collections.abc import Sequence
from typing import Any, final

@final
class Stencil:
    def __new__(
        cls, runs: Sequence[bytes], markers: Sequence[str | int | None], model: object
    ) -> Stencil: ...
    def make(self, raw: bytes, /) -> Any: ...
