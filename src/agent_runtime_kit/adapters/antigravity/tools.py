"""Tools that run on our side of the SDK, and the calls of those that run in the harness."""

import json
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.antigravity.tools.tool_runner import ToolWithSchema

from ..._values.permissions import ToolCall, ToolKind
from ...adapter import READ_TOOL, SEARCH_TOOL, SHELL_TOOL, Host, ToolSpec
from .names import rename_arguments, rename_parameters
from .profile import PROFILE, SDK_NAMES

_KINDS = {**PROFILE.tools, **{t.name: t.kind for t in (SHELL_TOOL, READ_TOOL, SEARCH_TOOL)}}
_EXACT_BELOW = 2**53
_PATH_ARGUMENTS = {
    "view_file": "AbsolutePath",
    "create_file": "TargetFile",
    "edit_file": "TargetFile",
}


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


@dataclass(frozen=True)
class VendorCall:
    """A call of one of the harness's own tools."""

    call_id: str
    name: str
    arguments: Mapping[str, Any]
    app_folder: Path

    @property
    def _path(self) -> str | None:
        argument = _PATH_ARGUMENTS.get(self.name)
        return str(self.arguments.get(argument, "")) if argument else None

    def describe(self) -> ToolCall:
        kind = PROFILE.tools.get(self.name, ToolKind.OTHER)
        paths = () if self._path is None else (Path(self._path),)
        # The harness sends the model to its own folder for fetched pages and long outputs.
        if kind is ToolKind.READ and paths and not self.problem():
            target = Path(os.path.normpath(paths[0]))
            if paths[0] == target and target.is_relative_to(self.app_folder):
                paths = ()
        return ToolCall(self.call_id, self.name, kind, self.arguments, paths=paths)

    def problem(self) -> str | None:
        """Rule out what the harness would read in another way than the boundary does."""
        if self._path is None:
            is_web = re.match(r"(?i)https?://", str(self.arguments.get("Url")))
            return None if is_web else "Give an http or https URL."
        if not self._path.startswith("/") or "\0" in self._path:
            return "Give a plain absolute path."
        return None

    def pinned(self) -> dict[str, Any] | None:
        """Return arguments that name the very file that was checked."""
        if self._path is None:
            return None
        return {_PATH_ARGUMENTS[self.name]: os.path.realpath(self._path)}

    def spoiled(self) -> dict[str, Any] | None:
        """Return arguments with which the tool fails and does nothing.

        After a plain denial the harness calls the model at once. After a failure it calls a hook
        first, where a budget can stop it.
        """
        spoiled: dict[str, dict[str, Any]] = {
            "view_file": {"AbsolutePath": str(self.app_folder / "denied")},
            "create_file": {"TargetFile": f"{os.devnull}/denied"},
            "edit_file": {"TargetFile": os.devnull, "TargetContent": "denied"},
            "read_url_content": {"Url": "denied:call"},
        }
        return spoiled.get(self.name)
