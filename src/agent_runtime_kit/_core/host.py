"""The core's side of a turn: takes an adapter's updates and questions, and says when to stop."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar, assert_never

from .._concurrency.tasks import TaskOwner
from .._interface.tools import ToolOutput
from .._values import updates
from .._values.ending import failure
from .._values.events import OutputDelta, ReasoningDelta
from .._values.permissions import ToolCall
from .._values.result import ErrorKind, ToolStatus
from .._values.updates import VendorError
from .model_calls import ModelCalls
from .processes.sessions import SessionLock
from .run_state import RunState
from .stopping import Ended
from .tools.calls import OpenCall, OpenCalls, Stage
from .tools.gate import Gate
from .tools.toolbox import Toolbox

T = TypeVar("T")

logger = logging.getLogger("agent_runtime_kit")

_STOPPED = "The run is stopping."


class RunHost:
    def __init__(
        self,
        run: RunState,
        toolbox: Toolbox,
        lock: SessionLock,
        tasks: TaskOwner,
        model_calls: ModelCalls | None,
    ) -> None:
        self._run = run
        self._toolbox = toolbox
        self._lock = lock
        self._tasks = tasks
        self._model_calls = model_calls
        self._gate = Gate(toolbox.job.lists, toolbox, run.task.approve, run.caller)
        self._calls = OpenCalls(toolbox.as_listed)
        self._tool_work: set[asyncio.Task[Any]] = set()
        self._retries = run.new_retries()
        self._model_call_is_due = False

    # What the adapter calls.

    def report(self, update: updates.Update) -> None:
        self._run.watchdog.heard()
        try:
            self._record(update)
        except Exception as error:
            logger.exception("An update could not be recorded.")
            self._run.stop.request(failure(ErrorKind.UNKNOWN, f"An update was unusable: {error!r}"))

    async def permit(self, call: ToolCall) -> str | None:
        return await self._verdict(self._calls.to_permit(call) or self._open(call))

    async def call_tool(self, call: ToolCall) -> ToolOutput:
        opened = self._calls.to_run(call) or self._open(call)
        opened.claim_for_kit()
        if refusal := await self._verdict(opened):
            return ToolOutput(refusal, is_error=True)
        output = await _outcome(self._start(self._toolbox.run(opened.call)))
        if not await self._toolbox.sandbox.check():
            output = None
        if output:
            self._close(opened, ToolStatus.ERROR if output.is_error else ToolStatus.OK, output.text)
        await self._run.stop.holds_back()
        return output or ToolOutput(_STOPPED, is_error=True)

    async def may_continue(self) -> bool:
        # From here on the model's silence counts, even if a dev server's call is still open.
        self._model_call_is_due = True
        self._run.watchdog.heard()
        self._run.stop.request(self._run.meter.limit_reached())
        return not self._run.stop.ending

    # What the conversation calls.

    def awaits_model(self) -> bool:
        if self._model_calls:
            return self._model_calls.in_flight or self._calls.only_delegate
        return self._model_call_is_due or not self._calls

    def plan_retry(self, error: VendorError) -> float | None:
        """Return the seconds to wait before another attempt, or None to give up."""
        self._run.loops.note_content()  # A reply that broke off is not an empty one.
        return self._run.plan_retry(self._retries, error, answered=self._run.ledger.rounds > 0)

    def note_progress(self) -> None:
        self._retries.reset()
        self._run.ledger.note_progress()

    def cancel_tools(self) -> None:
        for work in self._tool_work:
            work.cancel()

    def _record(self, update: updates.Update) -> None:
        ledger, stop = self._run.ledger, self._run.stop
        match update:
            case updates.Text(text):
                self._run.loops.note_content()
                ledger.add_text(OutputDelta, text)
            case updates.Reasoning(text):
                ledger.add_text(ReasoningDelta, text)
            case updates.ModelCall():
                self._model_call_is_due = False
                self._calls.note_reply()
                stop.request(self._run.meter.charge(update))
                stop.request(self._run.loops.note_reply(update.empty))
            case updates.ToolStarted(call):
                if not self._calls.knows(call):
                    self._open(call)
            case updates.ToolEnded(call_id):
                if opened := self._calls.run_by_vendor(call_id):
                    self._end_vendor_call(opened, update)
            case updates.SessionKnown(session_id):
                self._lock.move_to(session_id)
                ledger.open_session(session_id)
            case updates.VendorRetry(kind, message):
                if self.plan_retry(VendorError(kind, message)) is None:
                    stop.request(failure(kind, message))
            case updates.Compaction(agent_id):
                ledger.add_compaction(agent_id)
            case updates.Notice(name, payload):
                ledger.add_notice(name, payload)
            case updates.Alive():
                pass
            case _:
                assert_never(update)

    def _open(self, call: ToolCall) -> OpenCall:
        if self._model_calls:
            self._model_calls.require_a_reply()
        opened = self._calls.open(call)
        self._model_call_is_due = False
        self._run.loops.note_content()
        self._run.ledger.open_call(opened.call)
        return opened

    async def _verdict(self, opened: OpenCall) -> str | None:
        stop = self._run.stop
        if opened.verdict is None and not stop.ending:
            opened.await_verdict(self._start(self._judge(opened.call)))
        refusal = await _outcome(opened.verdict) if opened.verdict else None
        if refusal and not stop.ending:
            self._close(opened, ToolStatus.DENIED, refusal)
        # A verdict that broke or was cancelled must not pass for a yes.
        return _STOPPED if await stop.holds_back() or opened.stage is Stage.UNDECIDED else refusal

    async def _judge(self, call: ToolCall) -> str | None:
        try:
            await self._run.aftermath.before_tool(call.kind)
        except Ended as ended:
            self._run.stop.request(ended.ending)
            return _STOPPED
        # `approve` sees the agent's commits, and the tool sees those made while it decided.
        if self._gate.needs_approval:
            await self._toolbox.sandbox.sync_git()
        if not (refusal := await self._gate.judge(call)):
            await self._toolbox.sandbox.sync_git()
        return refusal

    def _end_vendor_call(self, opened: OpenCall, ended: updates.ToolEnded) -> None:
        call, stop, output = opened.call, self._run.stop, ended.output
        ungated = opened.stage is not Stage.PERMITTED
        if not ended.is_error:
            self._close(opened, ToolStatus.OK, output)
            if ungated and self._gate.must_be_asked(call):
                message = (
                    f"The agent ran {call.tool_name} without passing the kit's permission check, "
                    "so the run was stopped. Install a supported version of the agent."
                )
                stop.request(failure(ErrorKind.UNKNOWN, message))
        elif stop.ending:
            self._close(opened, ToolStatus.INTERRUPTED, output)
        else:
            denied = ended.denied or (ungated and self._gate.refusal(call))
            self._close(opened, ToolStatus.DENIED if denied else ToolStatus.ERROR, output)

    def _close(self, opened: OpenCall, status: ToolStatus, output: str) -> None:
        run, call = self._run, opened.call
        if self._calls.close(opened):
            run.watchdog.heard()
            self.note_progress()
            run.ledger.close_call(call.call_id, status, output)
            run.stop.request(run.loops.note_tool(call, output))
            if self._toolbox.holds_commands(call.call_id):
                self._tasks.start(self._toolbox.release_commands(call.call_id))

    def _start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = self._tasks.start(work)
        self._tool_work.add(task)
        task.add_done_callback(self._tool_work.discard)
        return task


async def _outcome(task: asyncio.Task[T]) -> T | None:
    """None if it was cancelled or failed. Its owner has seen the failure."""
    await asyncio.wait([task])
    return None if task.cancelled() or task.exception() else task.result()
