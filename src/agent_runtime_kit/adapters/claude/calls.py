"""Describe Claude's tool calls in the kit's terms, and pair them with their results."""

import asyncio
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from claude_agent_sdk import ToolUseBlock

from agent_runtime_kit import ToolCall, ToolKind
from agent_runtime_kit.adapter import KIT_SERVER, SHELL_TOOL

from .plan import ClaudePlan
from .profile import PROFILE
from .workarounds import rejected_before_hook

KIT_PREFIX = f"mcp__{KIT_SERVER}__"
SEARCHES = ("Glob", "Grep")
_PATH_ARGUMENTS = {
    **dict.fromkeys(("Read", "Edit", "Write"), "file_path"),
    **dict.fromkeys(SEARCHES, "path"),
    "NotebookEdit": "notebook_path",
}


def wire_name(server: str, tool: str) -> str:
    return f"mcp__{server}__{re.sub(r'[^A-Za-z0-9_-]', '_', tool)}"


@dataclass(frozen=True)
class Calls:
    plan: ClaudePlan
    unsearchable: Sequence[Path]
    """The hidden paths that a search from above would show."""
    mcp_tools: Mapping[str, str] = field(default_factory=dict)
    """Each MCP tool's `server/tool`, by its wire name."""

    def describe(self, call_id: str, name: str, arguments: Mapping[str, Any]) -> ToolCall:
        if name.startswith(KIT_PREFIX):
            for spec in (*self.plan.tools, SHELL_TOOL):
                if name == wire_name(KIT_SERVER, spec.name):
                    return spec.call(call_id, arguments)
            return ToolCall(call_id, name.removeprefix(KIT_PREFIX), ToolKind.FUNCTION, arguments)
        if name.startswith("mcp__"):
            tool = self.mcp_tools.get(name) or name.removeprefix("mcp__").replace("__", "/", 1)
            return ToolCall(call_id, tool, ToolKind.MCP, arguments)
        kind = PROFILE.tools.get(name, ToolKind.OTHER)
        command = str(arguments.get("command", "")) if kind is ToolKind.SHELL else None
        return ToolCall(call_id, name, kind, arguments, command, self._paths(name, arguments))

    def pinned(self, name: str, arguments: Mapping[str, Any], cwd: str = "") -> dict[str, Any]:
        """Return the arguments with the very path that is checked, so that no other is used."""
        if name not in _PATH_ARGUMENTS:
            return dict(arguments)
        key, changed = _PATH_ARGUMENTS[name], {}
        path = self._absolute(str(arguments.get(key) or "."), cwd)
        if name == "Glob" and (pattern := str(arguments.get("pattern", ""))).startswith("/"):
            # An absolute pattern overrides the path.
            folder, _, _ = re.split(r"[*?\[{]", pattern)[0].rpartition("/")
            path, changed = (
                self._absolute(f"{folder}/", cwd),
                {"pattern": pattern[len(folder) :].lstrip("/")},
            )
        if name in SEARCHES and self.unsearchable and "\0" not in path:
            # Deny rules name real paths.
            path = os.path.realpath(path)
        return {**arguments, **changed, key: path}

    def _paths(self, name: str, arguments: Mapping[str, Any]) -> tuple[Path, ...]:
        if name not in _PATH_ARGUMENTS:
            return ()
        pinned = self.pinned(name, arguments)[_PATH_ARGUMENTS[name]]
        # The binary may trim a path once more, or compose its accents.
        forms = (pinned, pinned.strip(), unicodedata.normalize("NFC", pinned.strip()))
        paths = [Path(form) for form in forms]
        if name in SEARCHES:
            paths += [hidden for hidden in self.unsearchable if hidden.is_relative_to(pinned)]
        return tuple(dict.fromkeys(paths))

    def _absolute(self, given: str, cwd: str) -> str:
        job, path = self.plan.job, given.strip()
        if path == "~" or path.startswith("~/"):
            path = f"{job.environment.get('HOME') or Path.home()}{path[1:]}"
        return os.path.normpath(job.workspace / cwd / path)


class CallsOfId:
    """The calls that share an id. There is one, unless the model uses an id again.

    A result names only the id, so these calls pass the gate one after the other.
    """

    def __init__(self) -> None:
        self.permitted = False
        self._lock = asyncio.Lock()
        self._announced: list[ToolUseBlock] = []
        self._asked: list[Mapping[str, Any]] = []
        self._rejections: list[str] = []
        self._ended = 0

    def announce(self, block: ToolUseBlock) -> None:
        self._announced.append(block)

    async def enter_gate(self, arguments: Mapping[str, Any]) -> None:
        self._asked.append(arguments)
        await self._lock.acquire()

    def permit(self) -> None:
        self.permitted = True

    def end(self, output: str) -> bool:
        """Take a result, and tell whether it is that of the call at the gate."""
        self._ended += 1
        unexplained = len(self._announced) - len(self._asked) - len(self._rejections)
        if not self._lock.locked() or (unexplained > 0 and rejected_before_hook(output)):
            self._rejections.append(output)
            return False
        self.permitted = False
        self._lock.release()
        return True

    def take_rejected(self) -> list[tuple[ToolUseBlock, str]]:
        """Return the calls that never reached the gate, which are known once all have ended."""
        if self._ended < len(self._announced):
            return []
        unasked = [block for block in self._announced if block.input not in self._asked]
        rejected = list(zip(unasked, self._rejections, strict=False))
        self._announced, self._asked, self._rejections, self._ended = [], [], [], 0
        return rejected
