"""The harness's tool hooks, as questions to the kit's gate.

The harness asks about the calls of a reply in order, and stops at the first invalid one without
asking. The gate lets one call through at a time, so no call is ever looked up by its id.
"""

import asyncio
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from google.antigravity import hooks, types
from google.antigravity.tools.tool_runner import ToolWithSchema

from agent_runtime_kit.adapter import Host, ToolEnded, ToolStarted, ToolUse

from .calls import VendorCall, rejected_call
from .names import ANSWER_TOOL
from .tools import PythonTool, ToolFailed, restore_integers

Hook = hooks.DecideHook[Any] | hooks.InspectHook[Any] | hooks.OnToolErrorHook

# Seconds to wait for the harness's reason, which travels apart from its next model call.
_REASON_PATIENCE = 1.0
_SKIPPED = "The call did not run, because an earlier call of the same reply was invalid."


class Gate:
    def __init__(self, tools: Sequence[PythonTool], app_folder: Path) -> None:
        self.submitted: str | None = None
        """The typed answer, as JSON."""
        self._tools = {tool.wire_name: tool for tool in tools}
        self._app_folder = app_folder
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
            hooks.post_tool_call(lambda r: self._after_tool(str(r.result), r.error)),
            hooks.on_tool_error(lambda error: self._after_tool("", str(error))),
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

    async def end_reply(self, uses: Sequence[ToolUse]) -> bool:
        """Audit the calls of a reply that the harness turned down. Tell whether there were any."""
        host, running, unasked = self._host, self._running, uses[len(self._asked) :]
        if host and (running or unasked):
            reason = "The call was invalid."
            with suppress(TimeoutError):
                reason = await asyncio.wait_for(self._reasons.get(), _REASON_PATIENCE)
            if running:  # The harness checks a path again once the hook has resolved it.
                await self._after_tool("", reason)
                reason = _SKIPPED
            for call in map(rejected_call, unasked):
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
        pinned = None
        if request.name not in self._tools:  # Ours pass the gate when they run.
            call = VendorCall(call_id, str(request.name), request.args, self._app_folder)
            if (refusal := await call.ask(self._host)) is not None:
                return types.HookResult(allow=False, message=refusal)
            pinned = call.pinned
        self._running = request
        self._free.clear()
        return types.HookResult(allow=True, modified_args=pinned)

    async def _run_tool(self, tool: PythonTool, arguments: dict[str, Any]) -> object:
        if not (self._host and self._running):
            raise ToolFailed("The call did not pass the hook.")
        exact = restore_integers(arguments)
        if tool.wire_name == ANSWER_TOOL:
            self.submitted = json.dumps(exact, ensure_ascii=False)
            return "Received."
        return await tool.run(self._host, tool.spec.call(str(self._running.id), exact))

    async def _after_tool(self, output: str, error: str | None) -> None:
        if self._host and self._running:
            self._host.report(ToolEnded(str(self._running.id), error or output, bool(error)))
        self._running = None
        self._free.set()
