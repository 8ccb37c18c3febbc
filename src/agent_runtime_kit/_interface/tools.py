"""Tools that run in the kit: the caller's functions, and the kit's shell, read and search."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._values.images import ToolImage
from .._values.permissions import ToolCall, ToolKind

SHELL_TIMEOUT = 120


@dataclass(frozen=True)
class ToolSpec:
    """A tool that runs in the kit.

    Offer it to the model, and pass its calls to `Host.call_tool`.
    """

    name: str
    """The name to offer. A `ToolCall` must carry it without any prefix that the vendor adds."""
    description: str
    """What the model is told about the tool."""
    schema: Mapping[str, Any]
    """The JSON Schema of the arguments. Its root is an object."""
    kind: ToolKind = ToolKind.FUNCTION
    """The kind that its calls have in tool lists, for `approve` and in audits."""
    read_only: bool = False
    """It changes nothing, so a vendor may run its calls in parallel."""

    def call(
        self, call_id: str, arguments: Mapping[str, Any], agent_id: str | None = None
    ) -> ToolCall:
        """Describe a call of this tool, for `Host.call_tool`."""
        command = str(arguments.get("command", "")) if self.kind is ToolKind.SHELL else None
        paths = (Path(str(arguments.get("path", "."))),) if self.kind is ToolKind.READ else ()
        return ToolCall(call_id, self.name, self.kind, arguments, command, paths, agent_id)


@dataclass(frozen=True)
class ToolOutput:
    """What `Host.call_tool` returns, for the adapter to send to the model."""

    text: str
    """The tool's result, its error, or the reason why the call was denied."""
    is_error: bool = False
    """The call failed or was denied. Mark it so if the vendor's format has a way to."""
    images: tuple[ToolImage, ...] = ()
    """For the model, after the text, which marks their places as `[Image 1]` and so on."""


def _parameters(**properties: Mapping[str, Any]) -> dict[str, Any]:
    required = [name for name, schema in properties.items() if "default" not in schema]
    return {"type": "object", "properties": properties, "required": required}


SHELL_TOOL = ToolSpec(
    "shell",
    "Run a bash command in the workspace, and get its exit code and output. No directory or "
    "variable carries over to the next call. A process that you start with & runs until the task "
    "ends. Use $TMPDIR for temporary files.",
    _parameters(
        command={"type": "string"},
        timeout={"type": "integer", "description": "Seconds", "default": SHELL_TIMEOUT},
    ),
    ToolKind.SHELL,
)
"""The kit's bash tool, for `Plan.kit_tools`. The core runs it in the task's sandbox."""
READ_TOOL = ToolSpec(
    "read_file",
    "Read a text file from a line on, or list a folder.",
    _parameters(path={"type": "string"}, first_line={"type": "integer", "default": 1}),
    ToolKind.READ,
)
"""The kit's tool that reads a file or lists a folder within the boundary, for `Plan.kit_tools`."""
SEARCH_TOOL = ToolSpec(
    "search_files",
    "Find the lines that contain a piece of text, in a file or in all files below a folder.",
    _parameters(text={"type": "string"}, path={"type": "string", "default": "."}),
    ToolKind.READ,
)
"""The kit's tool that searches files for plain text within the boundary, for `Plan.kit_tools`."""
KIT_TOOLS = (SHELL_TOOL, READ_TOOL, SEARCH_TOOL)
