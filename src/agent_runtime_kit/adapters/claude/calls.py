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
from agent_runtime_kit.adapter import KIT_SERVER, SHELL_TOOL, ToolSpec

from .plan import ClaudePlan
from .profile import ANSWER_TOOL, TOOLS
from .workarounds import rejected_before_hook

KIT_PREFIX = f"mcp__{KIT_SERVER}__"
SEARCHES = ("Glob", "Grep")
_PATH_ARGUMENTS = {
    **dict.fromkeys(("Read", "Edit", "Write"), "file_path"),
    **dict.fromkeys(SEARCHES, "path"),
    "NotebookEdit": "notebook_path",
}


@dataclass(frozen=True)
class Calls:
    plan: ClaudePlan
    unsearchable: Sequence[Path]
    """The hidden paths that a search from above would show."""
    subagents: dict[str, str] = field(default_factory=dict)
    """The task's subagents so far, by the id of each call that has set one to work."""

    def is_answer(self, name: str) -> bool:
        return name == ANSWER_TOOL and self.plan.job.schema is not None

    def describe(
        self, call_id: str, name: str, arguments: Mapping[str, Any], agent_id: str | None
    ) -> ToolCall:
        if name.startswith(KIT_PREFIX):
            name = name.removeprefix(KIT_PREFIX)
            specs = (spec for spec in (*self.plan.tools, SHELL_TOOL) if spec.name == name)
            spec = next(specs, ToolSpec(name, "It is not on offer.", {}))
            return spec.call(call_id, arguments, agent_id)
        kind = TOOLS.get(name, ToolKind.OTHER)
        command = str(arguments.get("command", "")) if kind is ToolKind.SHELL else None
        paths = self._paths(name, arguments)
        return ToolCall(call_id, name, kind, arguments, command, paths, agent_id)

    def escape(self, call: ToolCall) -> str | None:
        """Refuse what the binary itself would do outside the sandbox, and name another way."""
        match call.tool_name, call.arguments:
            case "Monitor", {"ws": _}:
                return "The WebSocket would be outside the sandbox. Open it with a command."
            case "Agent", {"isolation": _}:
                return "A subagent works in this task's own sandbox. Leave out isolation."
            case "SendMessage", {"to": name} if name not in ("main", *self.subagents.values()):
                return "A message can go only to a subagent of this task. Give its agentId."
        return None

    def advice(self, refused: ToolCall) -> str:
        if refused.tool_name not in SEARCHES or set(self.unsearchable).isdisjoint(
            refused.paths[1:]
        ):
            return ""
        others = "".join(f", or use {KIT_PREFIX}{tool.name}" for tool in self.plan.kit_tools)
        return f" Start the search in a narrower folder{others}."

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
    """An agent's calls that share an id. There is one, unless the model uses an id again.

    A result names only the id, so these calls pass the gate one after the other.
    """

    def __init__(self, call_id: str) -> None:
        self.call_id = call_id
        """The id that the core knows them by, which no other agent's call has."""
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
