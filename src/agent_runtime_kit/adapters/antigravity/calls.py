"""Describe the calls that the harness runs or rejects itself. It confines none of its tools."""

import json
import os
import re
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_runtime_kit import ToolCall, ToolKind
from agent_runtime_kit.adapter import (
    READ_TOOL,
    SEARCH_TOOL,
    SHELL_TOOL,
    Host,
    ToolEnded,
    ToolStarted,
    ToolUse,
)

from . import workarounds
from .names import LABELS
from .profile import PROFILE, SDK_NAMES

_KINDS = {**PROFILE.tools, **{t.name: t.kind for t in (SHELL_TOOL, READ_TOOL, SEARCH_TOOL)}}
_PATH_ARGUMENTS = {
    "view_file": "AbsolutePath",
    "create_file": "TargetFile",
    "edit_file": "TargetFile",
}


class VendorCall:
    def __init__(
        self, call_id: str, name: str, arguments: Mapping[str, Any], app_folder: Path
    ) -> None:
        self._problem: str | None = None
        """Why the harness might read the arguments in another way than the boundary does."""
        self.pinned: dict[str, Any] | None = None
        """Arguments that name the very file that the boundary checks."""

        kind = PROFILE.tools.get(name, ToolKind.OTHER)
        paths: tuple[Path, ...] = ()
        if argument := _PATH_ARGUMENTS.get(name):
            given = str(arguments.get(argument, ""))
            target = "" if "\0" in given else os.path.realpath(given)
            if not (target and given.startswith("/")) or workarounds.is_misread(given + target):
                self._problem = "Give a plain absolute path with no backslash, or use the shell."
            self.pinned = {argument: target}
            # The harness sends the model to its own folder for the pages that it has fetched.
            own = given == target and Path(target).is_relative_to(app_folder)
            paths = () if own and kind is ToolKind.READ else (Path(given),)
        elif kind is ToolKind.WEB and not re.match("(?i)https?://", str(arguments.get("Url"))):
            self._problem = "Give an http or https URL."
        self._call = ToolCall(call_id, name, kind, arguments, paths=paths)

    async def ask(self, host: Host) -> str | None:
        """Return why the call may not run, if so."""
        if self._problem is None:
            return await host.permit(self._call)
        host.report(ToolStarted(self._call))
        host.report(ToolEnded(self._call.call_id, self._problem, is_error=True))
        return self._problem


def rejected_call(use: ToolUse) -> ToolCall:
    call_id, name = use.call_id or uuid.uuid4().hex, SDK_NAMES.get(use.name, use.name)
    arguments = {}
    with suppress(ValueError, AttributeError):
        arguments = {k: v for k, v in json.loads(use.arguments).items() if k not in LABELS}
    if mcp := re.fullmatch(r"mcp__(.+?)__(.+)", name):
        return ToolCall(call_id, f"{mcp[1]}/{mcp[2]}", ToolKind.MCP, arguments)
    return ToolCall(call_id, name, _KINDS.get(name, ToolKind.FUNCTION), arguments)
