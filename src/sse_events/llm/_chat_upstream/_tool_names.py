"""The names by which a Chat upstream knows a Responses client's tools.

Chat has no namespaces, and allows a name of at most 64 letters, digits, underscores and hyphens.
"""

import hashlib
import re

from .._protocol._calls import Tool
from .._protocol._json import dumps

_MAX_NAME = 64


class ToolNames:
    """Gives each tool a name of its own. The same tools get the same names on every turn."""

    def __init__(self) -> None:
        self.tools: dict[str, Tool] = {}  # By the name that the upstream sees.
        self._names: dict[Tool, str] = {}

    def name(self, tool: Tool) -> str:
        if tool not in self._names:
            self._names[tool] = name = self._unused_name(tool)
            self.tools[name] = tool
        return self._names[tool]

    def _unused_name(self, tool: Tool) -> str:
        if tool.namespace is None and tool.name not in self.tools:
            return tool.name
        wanted = f"{tool.namespace}__{tool.name}" if tool.namespace else tool.name
        name = plain = re.sub(r"[^A-Za-z0-9_-]", "_", wanted)
        while name in self.tools or len(name) > _MAX_NAME:
            suffix = "_" + hashlib.blake2s(dumps([*tool, name]), digest_size=4).hexdigest()
            name = plain[len(suffix) - _MAX_NAME :] + suffix
        return name
