"""Describe the calls that the harness runs or rejects itself. It limits none of its tools."""

import json
import re
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_runtime_kit import ToolCall, ToolKind
from agent_runtime_kit.adapter import READ_TOOL, SEARCH_TOOL, Access, Boundary, ToolUse

from . import workarounds
from .names import LABELS
from .profile import PROFILE, SDK_NAMES
from .tools import ToolFailed

_KINDS = {**PROFILE.tools, **{t.name: t.kind for t in (READ_TOOL, SEARCH_TOOL)}}
_PATH_ARGUMENTS = {
    **dict.fromkeys(("create_file", "edit_file"), "TargetFile"),
    "view_file": "AbsolutePath",
    "list_directory": "DirectoryPath",
    "find_file": "SearchDirectory",
}


def describe(call_id: str, name: str, arguments: Mapping[str, Any], app_folder: Path) -> ToolCall:
    kind = _KINDS.get(name, ToolKind.FUNCTION)
    command = str(arguments.get("CommandLine", "")) if kind is ToolKind.SHELL else None
    paths = [Path(str(arguments.get(_PATH_ARGUMENTS[name], "")))] if name in _PATH_ARGUMENTS else []
    # The harness sends the model to its own folder for fetched pages and for logs.
    if kind is ToolKind.READ:
        paths = [path for path in paths if ".." in path.parts or app_folder not in path.parents]
    return ToolCall(call_id, name, kind, arguments, command, tuple(paths))


def check_spelling(call: ToolCall) -> None:
    """Refuse what the harness might read in another way than the boundary does."""
    if argument := _PATH_ARGUMENTS.get(call.tool_name):
        given = str(call.arguments.get(argument, ""))
        if not given.startswith("/") or "\0" in given or workarounds.is_misread(given):
            raise ToolFailed("Give a plain absolute path with no backslash, or use the shell.")
    if call.kind is ToolKind.WEB and not re.match("(?i)https?://", str(call.arguments.get("Url"))):
        raise ToolFailed("Give an http or https URL.")


def pin(call: ToolCall, boundary: Boundary) -> dict[str, Any]:
    """Return arguments that name the very file that is checked here, with no link on the way."""
    target = boundary.resolve(call.paths[0])
    enough = {Access.WRITE} if call.kind is ToolKind.EDIT else {Access.WRITE, Access.READ}
    if not target or workarounds.is_misread(str(target)) or boundary.access(target) not in enough:
        raise ToolFailed("A link on this path leads where this tool cannot follow.")
    return {_PATH_ARGUMENTS[call.tool_name]: str(target)}


def as_written(use: ToolUse) -> ToolCall:
    call_id, name = use.call_id or uuid.uuid4().hex, SDK_NAMES.get(use.name, use.name)
    arguments = {}
    with suppress(ValueError, AttributeError):
        arguments = {k: v for k, v in json.loads(use.arguments).items() if k not in LABELS}
    if mcp := re.fullmatch(r"mcp__(.+?)__(.+)", name):
        return ToolCall(call_id, f"{mcp[1]}/{mcp[2]}", ToolKind.MCP, arguments)
    return ToolCall(call_id, name, _KINDS.get(name, ToolKind.FUNCTION), arguments)
