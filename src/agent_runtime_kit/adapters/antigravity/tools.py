"""Tools that run on our side of the SDK: the kit's, the caller's functions and MCP tools."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from google.antigravity.tools.tool_runner import ToolWithSchema

from ..._values.permissions import ToolCall, ToolKind
from ...adapter import READ_TOOL, SEARCH_TOOL, SHELL_TOOL, Host, ToolSpec
from .names import rename_arguments, rename_parameters
from .profile import PROFILE, SDK_NAMES

_KINDS = {**PROFILE.tools, **{t.name: t.kind for t in (SHELL_TOOL, READ_TOOL, SEARCH_TOOL)}}
_EXACT_BELOW = 2**53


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


def restore_integers(arguments: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """The harness carries every number as a float. Fail if an integer may have been rounded."""

    def restore(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: restore(item) for key, item in value.items()}
        if isinstance(value, list):
            return [restore(item) for item in value]
        if not isinstance(value, float) or not value.is_integer():
            return value
        if abs(value) < _EXACT_BELOW:
            return int(value)
        declared = json.dumps(schema)
        if '"number"' in declared and '"integer"' not in declared:
            return value
        raise ToolFailed(
            f"The number {value!r} has lost digits: Antigravity carries integers exactly only "
            "below 2**53. It has to travel as a string."
        )

    return {name: restore(value) for name, value in arguments.items()}


def unknown_call(call_id: str, wire_name: str) -> ToolCall:
    """Describe a call that the harness has rejected. Its arguments are not reported."""
    name = SDK_NAMES.get(wire_name, wire_name)
    if mcp := re.fullmatch(r"mcp__(.+?)__(.+)", name):
        return ToolCall(call_id, f"{mcp[1]}/{mcp[2]}", ToolKind.MCP)
    return ToolCall(call_id, name, _KINDS.get(name, ToolKind.FUNCTION))
