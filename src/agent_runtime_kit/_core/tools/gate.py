"""The one gate for tool calls: the lists, the boundary, command rules, then `approve`.

It fails closed.
"""

import asyncio
import logging
import os
from functools import partial
from pathlib import Path

from ..._concurrency.blocking import in_thread
from ..._interface.lists import ToolLists
from ..._sandbox.boundary import ROOT, Access, Boundary
from ..._values.permissions import ToolCall, ToolKind
from ..._values.task import Approver
from ..._values.text import sendable
from ..._workspace.project.search import matches
from ..bridge.caller import Caller
from .command_lines import Checked, check_command, check_typing
from .toolbox import Toolbox

logger = logging.getLogger("agent_runtime_kit")


class Gate:
    def __init__(
        self, lists: ToolLists, toolbox: Toolbox, approve: Approver | None, caller: Caller
    ) -> None:
        self.needs_approval = approve is not None
        self._lists = lists
        self._toolbox = toolbox
        self._approve = approve
        self._caller = caller
        self._unfinished: dict[str, str] = {}
        self._typing = asyncio.Lock()

    async def judge(self, call: ToolCall) -> str | None:
        """Return None to let a call run, or the reason to give the model."""
        if refusal := self.refusal(call) or await self._objection(call):
            return refusal
        # A background command could swap a link between the check of a path and its use.
        if call.paths and self._toolbox.runs_on_host(call):
            await self._toolbox.hold_commands(call.call_id)
        return self.refusal(call)

    def must_be_asked(self, call: ToolCall) -> bool:
        """Tell whether a promise is broken if this call runs without a verdict."""
        ruled = call.kind is ToolKind.SHELL and self._lists.commands
        return bool(self.needs_approval or ruled or self.unlisted(call))

    async def _objection(self, call: ToolCall) -> str | None:
        rules = self._lists.commands
        if call.kind is not ToolKind.SHELL or not (rules or self.needs_approval):
            return await self._disapproval(call)
        if call.typed_into is None:
            return await self._verdict(await in_thread(check_command, call, rules))
        async with self._typing:  # Each piece is judged with those that went before it.
            before = self._unfinished.get(call.typed_into, "")
            checked = await in_thread(check_typing, call, rules, before)
            if (refusal := await self._verdict(checked)) is None:
                self._unfinished[call.typed_into] = checked.unfinished
            return refusal

    async def _verdict(self, checked: Checked) -> str | None:
        return checked.refusal or await self._disapproval(checked.call)

    async def _disapproval(self, call: ToolCall) -> str | None:
        if self._approve is None:
            return None
        try:
            verdict = await self._caller.call(partial(self._approve, call))
        except Exception:
            logger.exception(
                "approve raised an exception, so the call of %s is denied.", call.tool_name
            )
            verdict = False
        if verdict is True:
            return None
        reason = sendable(verdict) if isinstance(verdict, str) else ""
        return reason or "Denied: it was not approved."

    def refusal(self, call: ToolCall) -> str | None:
        """Return what rules a call out without asking anyone."""
        return self.unlisted(call) or self._out_of_bounds(call)

    def unlisted(self, call: ToolCall) -> str | None:
        reason = self._lists.refusal(call.tool_name, call.kind)
        return reason and f"Denied: {call.tool_name} is not available, because {reason}."

    def _out_of_bounds(self, call: ToolCall) -> str | None:
        boundary = self._toolbox.boundary_for(call)
        for path in call.paths:
            access = boundary.access(path)
            if self._is_ruled_out(call, boundary, path):
                return f"Denied: a rule of the project does not let this tool use {path}."
            if access is Access.NONE:
                return f"Denied: {path} is hidden from this task."
            if call.kind is ToolKind.EDIT and access is not Access.WRITE:
                return f"Denied: {path} is outside what this task may change."
            if call.kind is ToolKind.READ and (boundary.workspace / path).resolve() == ROOT:
                return (
                    "Denied: / includes other processes' memory in /proc. Name a folder below it."
                )
        return None

    def _is_ruled_out(self, call: ToolCall, boundary: Boundary, path: Path) -> bool:
        lists = self._lists
        lines = lists.unreadable + (lists.unwritable if call.kind is ToolKind.EDIT else ())
        if not lines:
            return False
        ways = (os.path.normpath(boundary.workspace / path), boundary.resolve(path))
        return any(matches(lines, str(way)) for way in ways if way)
