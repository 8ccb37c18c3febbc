"""Tools that run on our side of the SDK: the kit's, the caller's functions and MCP tools."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from google.antigravity.tools.tool_runner import ToolWithSchema

from agent_runtime_kit import ToolCall, ToolKind
from agent_runtime_kit.adapter import (
    EXACT_FLOATS,
    READ_TOOL,
    SEARCH_TOOL,
    SHELL_TOOL,
    Host,
    ToolSpec,
)

from .names import rename_arguments, rename_parameters
from .profile import PROFILE, SDK_NAMES

_KINDS = {**PROFILE.tools, **{t.name: t.kind for t in (SHELL_TOOL, READ_TOOL, SEARCH_TOOL)}}


class ToolFailed(Exception):
    """Its text goes to the model as the tool's error."""


@dataclass(frozen=True)
class PythonTool:
    wire_name: str
    spec: ToolSpec
    run: Callable[[Host, ToolCall], Awaitable[object]]

    def declare(self, handler: Callable[[dict[str, Any]], Awaitable[object]]) -> ToolWithSchema:
        async def tool(**arguments: Any) -> object:
            return await handler(rename_arguments(arguments, to_wire=False))

        tool.__name__, tool.__doc__ = self.wire_name, self.spec.description
        return ToolWithSchema(tool, rename_parameters(self.spec.schema, to_wire=True))


def kit_tool(spec: ToolSpec) -> PythonTool:
    async def run(host: Host, call: ToolCall) -> str:
        output = await host.call_tool(call)
        if output.is_error:
            raise ToolFailed(output.text)
        return output.text

    return PythonTool(spec.name, spec, run)


def restore_integers(value: Any) -> Any:
    """The harness carries every number as a float. One that may have been rounded stays a float.

    The core, which knows where an integer belongs, then asks the model for a string.
    """
    if isinstance(value, dict):
        return {key: restore_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [restore_integers(item) for item in value]
    exact = isinstance(value, float) and value.is_integer() and abs(value) < EXACT_FLOATS
    return int(value) if exact else value


def may_be_rounded(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(may_be_rounded, value.values()))
    if isinstance(value, list):
        return any(map(may_be_rounded, value))
    return isinstance(value, float) and abs(value) >= EXACT_FLOATS


def unknown_call(call_id: str, wire_name: str) -> ToolCall:
    """Describe a call that the harness has rejected. Its arguments are not reported."""
    name = SDK_NAMES.get(wire_name, wire_name)
    if mcp := re.fullmatch(r"mcp__(.+?)__(.+)", name):
        return ToolCall(call_id, f"{mcp[1]}/{mcp[2]}", ToolKind.MCP)
    return ToolCall(call_id, name, _KINDS.get(name, ToolKind.FUNCTION))
