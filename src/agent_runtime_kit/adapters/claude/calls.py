"""Describe Claude's tool calls in the kit's terms, and pair them with their results."""

import asyncio
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from claude_agent_sdk import ToolUseBlock

from agent_runtime_kit import ToolCall, ToolKind
from agent_runtime_kit.adapter import KIT_SERVER, SHELL_TOOL

from .hiding import Hiding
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
    hiding: Hiding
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

    def pinned(self, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments with the very path that is checked, so that no other is used."""
        if name not in _PATH_ARGUMENTS:
            return dict(arguments)
        key, changed = _PATH_ARGUMENTS[name], {}
        path = self._absolute(str(arguments.get(key) or "."))
        if name == "Glob" and (pattern := str(arguments.get("pattern", ""))).startswith("/"):
            # An absolute pattern overrides the path.
            folder, _, _ = re.split(r"[*?\[{]", pattern)[0].rpartition("/")
            path, changed = (
                self._absolute(f"{folder}/"),
                {"pattern": pattern[len(folder) :].lstrip("/")},
            )
        if name in SEARCHES and "\0" not in path:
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
        if name in SEARCHES and "\0" not in pinned:
            paths += [hidden for path in paths for hidden in self.hiding.in_the_way(path)]
        return tuple(dict.fromkeys(paths))

    def _absolute(self, given: str) -> str:
        job, path = self.plan.job, given.strip()
        if path == "~" or path.startswith("~/"):
            path = f"{job.login.environment.get('HOME') or Path.home()}{path[1:]}"
        return os.path.normpath(job.workspace / path)


class OpenCalls:
    """The calls that have no result yet.

    A result names only an id, and the model may use an id again. So calls that share an id pass
    the gate one after the other.
    """

    def __init__(self) -> None:
        self._announced: defaultdict[str, list[ToolUseBlock]] = defaultdict(list)
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._at_gate: dict[str, Mapping[str, Any]] = {}
        self._permitted: set[str] = set()

    def announce(self, block: ToolUseBlock) -> None:
        self._announced[block.id].append(block)

    async def enter_gate(self, call_id: str, arguments: Mapping[str, Any]) -> None:
        await self._locks[call_id].acquire()
        self._at_gate[call_id] = arguments

    def permit(self, call_id: str) -> None:
        self._permitted.add(call_id)

    def is_permitted(self, call_id: str | None) -> bool:
        return call_id in self._permitted

    def end(self, call_id: str, output: str) -> ToolUseBlock | None:
        """Take a result. Return its call if that never reached the gate."""
        blocks, at_gate = self._announced[call_id], self._at_gate.get(call_id)
        others = [block for block in blocks if block.input != at_gate]
        if others and (at_gate is None or (len(blocks) > 1 and rejected_before_hook(output))):
            blocks.remove(others[0])
            # The core must not take this result for that of the call at the gate.
            return others[0] if at_gate is None else replace(others[0], id=f"{call_id}-rejected")
        if self._at_gate.pop(call_id, None) is not None:
            del blocks[:1]
            self._permitted.discard(call_id)
            self._locks[call_id].release()
        return None
