"""The harness's tool hooks, as questions to the kit's gate.

The harness asks about the calls of a reply in order, and stops at the first invalid one without
asking. The gate lets one call through at a time, so only a command outlasts its turn at it.
"""

import asyncio
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from google.antigravity import hooks, types

from agent_runtime_kit import ToolCall, ToolKind
from agent_runtime_kit.adapter import Host, ToolEnded, ToolStarted, ToolUse

from . import calls, commands
from .confinement import Confinement
from .names import ANSWER_TOOL, LABELS
from .tools import PythonTool, ToolFailed, restore_integers

_REASON_PATIENCE = 1.0  # Seconds. The harness's reason travels apart from its next model call.
_SKIPPED = "The call did not run, because an earlier call of the same reply was invalid."


class Gate:
    def __init__(self, tools: Sequence[PythonTool], place: Confinement) -> None:
        self.submitted: str | None = None
        """The typed answer, as JSON."""
        self.commands: dict[str, ToolCall] = {}
        """Those that are running, by their ids."""
        self.rejections: asyncio.LifoQueue[str] = asyncio.LifoQueue()
        self._killed: set[str] = set()
        self._task_ids: dict[str, str] = {}
        self._tools = {tool.wire_name: tool for tool in tools}
        self._place = place
        self._unhooked = place.job.lists.permits("run_command", ToolKind.SHELL) and "manage_task"
        self.declared_tools = [tool.declare(self._run_tool) for tool in tools]
        self._host: Host | None = None
        self._asked: list[str] = []
        self._running: str | None = None
        self._free = asyncio.Event()

    def hooks(self) -> list[Any]:
        # The SDK copies its options deeply. A bound method would take this object along.
        return [
            hooks.pre_tool_call_decide(lambda request: self._before_tool(request)),
            hooks.post_tool_call(lambda r: self._after_tool(r.id, str(r.result), r.error)),
            hooks.on_tool_error(lambda e: self._after_tool(e.call_id, "", str(e))),
        ]

    @contextmanager
    def opened(self, host: Host) -> Iterator[None]:
        self._host, self.submitted = host, None
        self._begin_reply()
        try:
            yield
        finally:
            self._host = None

    def abandon_commands(self) -> None:
        self._killed.update(self.commands)
        self.commands.clear()

    async def judge_unhooked(self, uses: Sequence[ToolUse]) -> dict[int, object]:
        """Judge the calls of manage_task that do more than poll or kill. Return new arguments."""
        changed: dict[int, object] = {}
        for place, call in enumerate(map(calls.as_written, uses)):
            given = {name: call.arguments.get(name, "") for name in ("Action", "TaskId", "Input")}
            if not self._host or call.tool_name != self._unhooked:
                continue
            sends = given["Action"] == "send_input" or call.arguments.keys() - {"Action", "TaskId"}
            command = self._task_ids.get(str(given["TaskId"]))
            if sends or not command or "manage_task" in self._place.job.lists.denied:
                call = replace(call, kind=ToolKind.SHELL, command=str(given["Input"]))
                if (refusal := await self._host.permit(call)) is not None:
                    # The harness repeats an unknown id to the model.
                    given = {"Action": "status", "TaskId": f"(not sent: {refusal})"}
                self._host.report(ToolEnded(call.call_id, "Passed on."))
                changed[place] = dict.fromkeys(LABELS, "Sending input") | given
            if given["Action"] == "kill" and command in self.commands:  # No step will tell.
                self._killed.add(command)
                await self.end(ToolEnded(command, "Killed by the agent."))
        return changed

    async def end_reply(self, uses: Sequence[ToolUse]) -> bool:
        """Audit the calls of a reply that the harness turned down. Tell whether there were any."""
        hooked = [call for call in map(calls.as_written, uses) if call.tool_name != self._unhooked]
        host, unasked = self._host, hooked[len(self._asked) :]
        running = None if self._running in self.commands else self._running
        if host and (running or unasked):
            reason = "The call was invalid."
            with suppress(TimeoutError):
                reason = await asyncio.wait_for(self.rejections.get(), _REASON_PATIENCE)
            if running:  # The harness checks a path again once the hook has resolved it.
                await self._after_tool(running, "", reason)
                reason = _SKIPPED
            for call in unasked:
                host.report(ToolStarted(call))
                host.report(ToolEnded(call.call_id, reason, is_error=True))
                reason = _SKIPPED
        self._begin_reply()
        return bool(running or unasked)

    def _begin_reply(self) -> None:
        self._asked, self._running, self.rejections = [], None, asyncio.LifoQueue()
        self._free.set()

    async def _before_tool(self, request: types.ToolCall) -> types.HookResult:
        call_id = str(request.id)
        # `tidy_reply` makes ids unique. Failing that, this call would take another's place.
        repeated = call_id in self._asked
        self._asked.append(call_id)
        await self._free.wait()
        if self._host is None or repeated:
            problem = "Give each call an id of its own." if repeated else "No task is running."
            return types.HookResult(allow=False, message=problem)
        self._running, pinned = call_id, None
        self._task_ids[str(request.step_id).replace(":", "/task-")] = call_id
        self._free.clear()
        if request.name not in self._tools:  # Ours pass the gate when they run.
            call = calls.describe(call_id, str(request.name), request.args, self._place.app_folder)
            try:
                pinned = await self._admit(call, self._host)
            except ToolFailed as refusal:
                self._host.report(ToolStarted(call))
                await self.end(ToolEnded(call_id, str(refusal), is_error=True))
                return types.HookResult(allow=False, message=str(refusal))
        return types.HookResult(allow=True, modified_args=pinned)

    async def _admit(self, call: ToolCall, host: Host) -> dict[str, Any] | None:
        calls.check_spelling(call)
        if (refusal := await host.permit(call)) is not None:
            raise ToolFailed(refusal)
        if call.kind is ToolKind.SHELL:
            self.commands[call.call_id] = call
            wait = commands.foreground_seconds(call)  # No hook tells when that is over.
            asyncio.get_running_loop().call_later(wait, self._release, call.call_id)
        if (sandbox := self._place.sandbox) and call.paths:
            # The mounts leave the harness its session and /proc, where a swapped link could lead.
            await sandbox.pause(True)
        return calls.pin(call, (sandbox or self._place.job).boundary) if call.paths else None

    async def _run_tool(self, tool: PythonTool, arguments: dict[str, Any]) -> object:
        if not (self._host and self._running):
            raise ToolFailed("The call did not pass the hook.")
        exact = restore_integers(arguments)
        if tool.wire_name == ANSWER_TOOL:
            self.submitted = json.dumps(exact, ensure_ascii=False)
            return "Received."
        return await tool.run(self._host, tool.spec.call(self._running, exact))

    async def _after_tool(self, call_id: str | None, output: str, error: str | None) -> None:
        if call_id in self._killed:  # The harness 0.1.22 has left, and would fail on an answer.
            await asyncio.Future()
        if call_id and (error or call_id not in self.commands):
            await self.end(ToolEnded(call_id, error or output, bool(error)))

    async def end(self, ended: ToolEnded) -> None:
        self.commands.pop(ended.call_id, None)
        if self._place.sandbox and self._running == ended.call_id:
            await self._place.sandbox.pause(False)
        if self._host:
            self._host.report(ended)
        self._release(ended.call_id)

    def _release(self, call_id: str) -> None:
        if self._running == call_id:
            self._running = None
            self._free.set()
