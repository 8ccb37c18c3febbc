"""The harness's tool calls, as questions to the kit's gate.

Each call is announced from the model's reply, before the harness has it. A hook or a step ends it,
or else the agent's next request, which holds its result. The harness would run a reply's calls at
once, so the hook lets one through at a time for each agent. Only a command outlasts its turn.
"""

import asyncio
import json
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from google.antigravity import hooks, types

from agent_runtime_kit import ToolCall, ToolKind
from agent_runtime_kit.adapter import Host, TaskOwner, ToolEnded, ToolOutput, ToolStarted

from . import calls, commands, workarounds
from .confinement import Confinement
from .failures import ToolFailed
from .names import ANSWER_TOOL
from .plan import AntigravityPlan

_LETTING_GO = 5.0  # Seconds
_SKIPPED = "The call did not run, because it or an earlier call of the same reply was invalid."


class Gate:
    host: Host
    submitted: str | None
    """The typed answer, as JSON."""
    delegates: bool
    """Subagents have been given work in this exchange."""
    output: ToolOutput
    """The SDK does not tell our tools whose call it is, so the hook runs them and leaves this."""

    def __init__(self, plan: AntigravityPlan, place: Confinement) -> None:
        self.commands: dict[str, ToolCall] = {}
        """Those that are running, by their ids."""
        self._tools, self._place = {tool.name: tool for tool in plan.tools}, place
        self._open: dict[str, ToolCall] = {}
        self._abandoned: set[str] = set()
        self._task_ids: dict[tuple[str | None, str], str] = {}
        self._owner = TaskOwner()
        self._holding: dict[str, asyncio.Task[None]] = {}
        self._turns: defaultdict[str | None, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._alone = asyncio.Lock()

    def hooks(self) -> list[Any]:
        # The SDK copies its options deeply. A bound method would take this object along.
        return [
            hooks.pre_tool_call_decide(lambda request: self._before_tool(request)),
            hooks.post_tool_call(lambda result: self._after_tool(str(result.id), result.error)),
            hooks.on_tool_error(lambda error: self._after_tool(str(error.call_id), str(error))),
        ]

    @asynccontextmanager
    async def opened(self, host: Host) -> AsyncIterator[None]:
        self.host, self.submitted, self.delegates = host, None, False
        try:
            yield
        finally:
            for call_id in [*self._holding]:
                self._let_go(call_id)
            await self._owner.wait(_LETTING_GO)

    async def announce(self, written: dict[str, Any], agent_id: str | None) -> None:
        """Open a call of a reply. This changes `written` to what the harness is to get."""
        workarounds.mend_call(written, taken_ids={*self._open, *self._abandoned})
        call = calls.describe(written, agent_id, self._tools, self._place.app_folder)
        task = self._task_ids.get((agent_id, str(call.arguments.get("TaskId"))))
        try:
            if not (task and commands.needs_no_verdict(call, self._place.job.lists)):
                self._open[call.call_id] = call
                if call.tool_name != ANSWER_TOOL:
                    self.host.report(ToolStarted(call))
                if call.tool_name in workarounds.UNHOOKED:
                    await self._permit(call)
        except ToolFailed as refusal:
            self.end(ToolEnded(call.call_id, str(refusal), is_error=True, denied=True))
            written["args"] = workarounds.refused_arguments(call.tool_name, refusal)
            return
        for other in [*self._open.values()]:  # No step or hook will tell that these have ended.
            if commands.kills(call, task, other):
                self._abandoned.add(other.call_id)
                self.end(ToolEnded(other.call_id, "Killed by the agent.", other.call_id != task))

    def end_reply(self, agent_id: str | None, results: Mapping[str, ToolEnded]) -> bool:
        """End what is left of an agent's latest reply, and tell whether there was anything."""
        its = (call.call_id for call in self._open.values() if call.agent_id == agent_id)
        for call_id in (left := [call_id for call_id in its if call_id not in self.commands]):
            self.end(results.get(call_id) or ToolEnded(call_id, _SKIPPED, is_error=True))
        return bool(left)

    def end(self, ended: ToolEnded) -> None:
        self.commands.pop(ended.call_id, None)
        if self._open.pop(ended.call_id, None):
            self.host.report(ended)
        self._let_go(ended.call_id)

    def abandon_all(self) -> None:
        self._abandoned.update(self._open)
        self._open.clear()
        self.commands.clear()

    async def _before_tool(self, request: types.ToolCall) -> types.HookResult:
        call_id, verdict = str(request.id), asyncio.Future[types.HookResult]()
        if call := self._open.get(call_id):
            if request.name not in self._tools:  # What counts is how the harness has read it.
                call = calls.describe(vars(request), call.agent_id, {}, self._place.app_folder)
            self._task_ids[call.agent_id, str(request.step_id).replace(":", "/task-")] = call_id
            self._holding[call_id] = self._owner.start(self._hold(call, verdict))
        elif call_id not in self._abandoned:
            return types.HookResult(allow=False, message="The call is in no reply of this task.")
        return await verdict  # None comes if the harness has left, since it would fail on it.

    async def _hold(self, call: ToolCall, verdict: asyncio.Future[types.HookResult]) -> None:
        """Answer the hook, and hold what the call needs until `_let_go` cancels this."""
        try:
            async with self._turns[call.agent_id], AsyncExitStack() as held:
                changes = await self._admit(call, held)
                verdict.set_result(types.HookResult(allow=True, modified_args=changes))
                # No hook tells when a command goes to the background.
                await asyncio.sleep(commands.foreground_seconds(call) if call.command else math.inf)
        except Exception as error:
            self.end(ToolEnded(call.call_id, str(error), is_error=True, denied=True))
            verdict.set_result(types.HookResult(allow=False, message=str(error)))

    async def _admit(self, call: ToolCall, held: AsyncExitStack) -> dict[str, Any] | None:
        """Return the arguments to change."""
        if call.tool_name in self._tools:
            run = self._submit if call.tool_name == ANSWER_TOOL else self.host.call_tool
            output = await run(call)
            await held.enter_async_context(self._alone)
            self.output = output
            return None
        await self._permit(call)
        if call.paths:
            await held.enter_async_context(self._alone)
            boundary = await held.enter_async_context(self._place.standing_still())
            return held.enter_context(calls.pinned(call, boundary))
        if call.kind is ToolKind.SHELL:
            self.commands[call.call_id] = call
            return None if commands.is_awaited(call) else {"IsDaemon": True}
        return None

    async def _submit(self, call: ToolCall) -> ToolOutput:
        if call.agent_id:
            raise ToolFailed("Only the main agent gives the answer. Report with send_message.")
        self.submitted = json.dumps(call.arguments, ensure_ascii=False)
        return ToolOutput("Received.")

    async def _permit(self, call: ToolCall) -> None:
        calls.check(call)
        if (refusal := await self.host.permit(call)) is not None:
            raise ToolFailed(refusal)
        self.delegates |= call.kind is ToolKind.SUBAGENT

    async def _after_tool(self, call_id: str, error: str | None) -> None:
        if call_id in self._abandoned:  # The harness 0.1.22 has left, and would fail on an answer.
            await asyncio.Future()
        call = self._open.get(call_id)
        if error or (call and call.kind is ToolKind.EDIT):
            self.end(ToolEnded(call_id, error or "The file is written.", bool(error)))
        elif call_id not in self.commands:  # Only the next request has the result.
            self._let_go(call_id)

    def _let_go(self, call_id: str) -> None:
        if task := self._holding.pop(call_id, None):
            task.cancel()
