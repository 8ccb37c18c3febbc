"""The harness's tool hooks, as questions to the kit's gate.

The harness asks about the calls of a reply in order, and stops at the first invalid one without
asking. The gate lets one call through at a time, so only a command outlasts its turn at it.
"""

import asyncio
import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from google.antigravity import hooks, types
from google.antigravity.tools.tool_runner import ToolWithSchema

from agent_runtime_kit import ToolCall, ToolKind
from agent_runtime_kit.adapter import Host, Job, ToolEnded, ToolStarted, ToolUse

from . import calls
from .commands import Commands
from .confinement import Confinement
from .names import ANSWER_TOOL, LABELS
from .tools import PythonTool, ToolFailed, restore_integers

Hook = hooks.DecideHook[Any] | hooks.InspectHook[Any] | hooks.OnToolErrorHook

# Seconds to wait for the harness's reason, which travels apart from its next model call.
_REASON_PATIENCE = 1.0
_SKIPPED = "The call did not run, because an earlier call of the same reply was invalid."


class Gate:
    def __init__(self, tools: Sequence[PythonTool], job: Job, place: Confinement) -> None:
        self.submitted: str | None = None
        """The typed answer, as JSON."""
        self.commands = Commands()
        self.sandbox = place.sandbox
        self._job = job
        self._tools = {tool.wire_name: tool for tool in tools}
        self._app_folder = place.app_folder
        self._host: Host | None = None
        self._asked: list[str] = []
        self._running: types.ToolCall | None = None
        self._free = asyncio.Event()
        self._reasons: asyncio.LifoQueue[str] = asyncio.LifoQueue()

    def declared_tools(self) -> list[ToolWithSchema]:
        return [tool.declare(self._run_tool) for tool in self._tools.values()]

    def hooks(self) -> list[Hook]:
        # The SDK copies its options deeply. A bound method would take this object along.
        return [
            hooks.pre_tool_call_decide(lambda request: self._before_tool(request)),
            hooks.post_tool_call(lambda result: self._on_result(result)),
            hooks.on_tool_error(lambda error: self._on_error(error)),
        ]

    @contextmanager
    def opened(self, host: Host) -> Iterator[None]:
        self._host, self.submitted = host, None
        self._begin_reply()
        try:
            yield
        finally:
            self._host = None

    def note_rejection(self, reason: str) -> None:
        self._reasons.put_nowait(reason)

    def note_step(self, arguments: Mapping[str, Any]) -> None:
        if (ended := self.commands.end(arguments)) and self._host:
            self._host.report(ended)
            self._release(ended.call_id)

    async def judge_unhooked(self, uses: Sequence[ToolUse]) -> dict[int, object]:
        """Judge the calls of manage_task that send text, and return new arguments for them."""
        changed: dict[int, object] = {}
        for place, use in enumerate(uses):
            given = calls.arguments_of(use)
            sends = given.keys() - {"Action", "TaskId"} or given.get("Action") == "send_input"
            if self._is_unhooked(use) and (sends or "manage_task" in self._job.lists.denied):
                assert self._host
                text, call_id = str(given.get("Input", "")), use.call_id or uuid.uuid4().hex
                call = ToolCall(call_id, "manage_task", ToolKind.SHELL, given, text)
                given = {"Action": given.get("Action"), "TaskId": given.get("TaskId", "")}
                if (refusal := await self._host.permit(call)) is None:
                    self._host.report(ToolEnded(call_id, "Passed on."))
                else:  # The harness repeats an unknown id to the model.
                    given, text = {"Action": "status", "TaskId": f"(not sent: {refusal})"}, ""
                changed[place] = {**dict.fromkeys(LABELS, "Sending input"), **given, "Input": text}
        return changed

    def _is_unhooked(self, use: ToolUse) -> bool:
        has_shell = self._job.lists.permits("run_command", ToolKind.SHELL)
        return has_shell and "manage_task" in use.name.lower() and use.name not in self._tools

    async def end_reply(self, uses: Sequence[ToolUse]) -> bool:
        """Audit the calls of a reply that the harness turned down. Tell whether there were any."""
        unasked = [use for use in uses if not self._is_unhooked(use)][len(self._asked) :]
        host, running = self._host, self._running and self._running.name != "run_command"
        if host and (running or unasked):
            reason = "The call was invalid."
            with suppress(TimeoutError):
                reason = await asyncio.wait_for(self._reasons.get(), _REASON_PATIENCE)
            if running:  # The harness checks a path again once the hook has resolved it.
                await self._after_tool("", reason)
                reason = _SKIPPED
            for call in map(calls.rejected_call, unasked):
                host.report(ToolStarted(call))
                host.report(ToolEnded(call.call_id, reason, is_error=True))
                reason = _SKIPPED
        self._begin_reply()
        return bool(running or unasked)

    def _begin_reply(self) -> None:
        self._asked, self._running, self._reasons = [], None, asyncio.LifoQueue()
        self._free.set()

    async def _before_tool(self, request: types.ToolCall) -> types.HookResult:
        call_id = str(request.id)
        # `tidy_reply` makes ids unique. Failing that, this call would take another's place.
        repeated = call_id in self._asked
        self._asked.append(call_id)
        # An earlier command could swap a link between the check of a path and its use.
        await self._free.wait()
        if self._host is None:
            return types.HookResult(allow=False, message="No task is running.")
        if repeated:
            return types.HookResult(allow=False, message="Give each call an id of its own.")
        self._running, pinned = request, None
        self._free.clear()
        if request.name not in self._tools:  # Ours pass the gate when they run.
            call = calls.describe(call_id, str(request.name), request.args, self._app_folder)
            try:
                pinned = await self._admit(call, self._host)
            except calls.BadCall as refusal:
                self._host.report(ToolStarted(call))
                await self._after_tool("", str(refusal))
                return types.HookResult(allow=False, message=str(refusal))
        return types.HookResult(allow=True, modified_args=pinned)

    async def _admit(self, call: ToolCall, host: Host) -> dict[str, Any] | None:
        calls.check_spelling(call)
        if (refusal := await host.permit(call)) is not None:
            raise calls.BadCall(refusal)
        if call.kind is ToolKind.SHELL:
            loop = asyncio.get_running_loop()
            loop.call_later(self.commands.start(call), self._release, call.call_id)
        if call.paths and self.sandbox:
            # The mounts leave the harness its session and /proc, where a swapped link could lead.
            await self.sandbox.pause(True)
        boundary = self.sandbox.boundary if self.sandbox else self._job.boundary
        return calls.pin(call, boundary) if call.paths else None

    async def _run_tool(self, tool: PythonTool, arguments: dict[str, Any]) -> object:
        if not (self._host and self._running):
            raise ToolFailed("The call did not pass the hook.")
        exact = restore_integers(arguments)
        if tool.wire_name == ANSWER_TOOL:
            self.submitted = json.dumps(exact, ensure_ascii=False)
            return "Received."
        return await tool.run(self._host, tool.spec.call(str(self._running.id), exact))

    async def _on_result(self, result: types.ToolResult) -> None:
        if result.name != "run_command":
            await self._after_tool(str(result.result), result.error)

    async def _on_error(self, error: Any) -> None:
        if self._running and error.call_id == self._running.id:
            await self._after_tool("", str(error))

    async def _after_tool(self, output: str, error: str | None) -> None:
        if self.sandbox:
            await self.sandbox.pause(False)
        if self._host and self._running:
            self._host.report(
                ToolEnded(call_id := str(self._running.id), error or output, bool(error))
            )
            self.commands.drop(call_id)
            self._release(call_id)

    def _release(self, call_id: str) -> None:
        if self._running and self._running.id == call_id:
            self._running = None
            self._free.set()
