"""Tools that run on our side of the SDK: the kit's, the caller's functions and MCP tools."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from google.antigravity.tools.tool_runner import ToolWithSchema

from agent_runtime_kit import ToolCall
from agent_runtime_kit.adapter import EXACT_FLOATS, Host, ToolSpec

from .names import rename_arguments, rename_parameters


class ToolFailed(Exception):
    """Its text goes to the model as the tool's error."""


@dataclass(frozen=True)
class PythonTool:
    wire_name: str
    spec: ToolSpec
    run: Callable[[Host, ToolCall], Awaitable[object]]

    def declare(
        self, handler: Callable[[Self, dict[str, Any]], Awaitable[object]]
    ) -> ToolWithSchema:
        async def tool(**arguments: Any) -> object:
            return await handler(self, rename_arguments(arguments, to_wire=False))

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
    """Gemini's calls carry every number as a float. One that may be rounded stays a float.

    The core, which knows where an integer belongs, then asks the model for a string.
    """
    if isinstance(value, dict):
        return {key: restore_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [restore_integers(item) for item in value]
    exact = isinstance(value, float) and value.is_integer() and abs(value) < EXACT_FLOATS
    return int(value) if exact else value


def may_be_rounded(value: Any) -> bool:
    if isinstance(value, Mapping | list):
        return any(map(may_be_rounded, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, float) and abs(value) >= EXACT_FLOATS
