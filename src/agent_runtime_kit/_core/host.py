"""The core's side of a turn: takes an adapter's updates and questions, and says when to stop."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar, assert_never

from .._concurrency.tasks import spawn
from .._interface.tools import ToolOutput
from .._values import updates
from .._values.events import OutputDelta, ReasoningDelta
from .._values.permissions import ToolCall
from .._values.result import TRANSIENT, ErrorKind, ToolStatus
from .accounting.ledger import Ledger, failure
from .accounting.meter import Meter
from .accounting.pricing import PriceList
from .stopping import Stop
from .tools.gate import Gate
from .tools.toolbox import Toolbox

T = TypeVar("T")

logger = logging.getLogger("agent_runtime_kit")

_STOPPED = "The run is stopping."


class RunHost:
    def __init__(
        self,
        *,
        ledger: Ledger,
        meter: Meter,
        gate: Gate,
        toolbox: Toolbox,
        prices: PriceList,
        stop: Stop,
        max_retries: int,
        on_session: Callable[[str], None],
    ) -> None:
        self.last_heard = 0.0
        self.retries = 0
        """Since the last progress."""
        self.retried: ErrorKind | None = None
        self._ledger = ledger
        self._meter = meter
        self._gate = gate
        self._toolbox = toolbox
        self._prices = prices
        self._stop = stop
        self._max_retries = max_retries
        self._on_session = on_session
        self._calls: dict[str, ToolCall] = {}  # The open ones, unredacted.
        self._verdicts: dict[str, asyncio.Task[str | None]] = {}
        self._activities: set[asyncio.Task[Any]] = set()
        self._clock = asyncio.get_running_loop().time

    def report(self, update: updates.Update) -> None:
        self.last_heard = self._clock()
        try:
            self._record(update)
        except Exception as error:
            logger.exception("An update could not be recorded.")
            self._stop.request(failure(ErrorKind.UNKNOWN, f"An update was unusable: {error!r}"))

    async def permit(self, call: ToolCall) -> str | None:
        self._open(call)
        if call.call_id not in self._verdicts and not self._stop.ending:
            self._verdicts[call.call_id] = self._start(self._gate.judge(call))
        refusal = await self._outcome(self._verdicts.get(call.call_id), _STOPPED)
        if refusal and not self._stop.ending:
            self._close(call.call_id, ToolStatus.DENIED, refusal)
        return _STOPPED if await self._held_by_stop() else refusal

    async def call_tool(self, call: ToolCall) -> ToolOutput:
        if refusal := await self.permit(call):
            return ToolOutput(refusal, is_error=True)
        stopped = ToolOutput(_STOPPED, is_error=True)
        output = await self._outcome(self._start(self._toolbox.run(call)), stopped)
        if output is not stopped:
            status = ToolStatus.ERROR if output.is_error else ToolStatus.OK
            self._close(call.call_id, status, output.text)
        await self._held_by_stop()
        return output

    async def may_continue(self) -> bool:
        self._stop.request(self._meter.limit_reached())
        return not self._stop.ending

    def may_retry(self, kind: ErrorKind | None, message: str) -> bool:
        if kind not in TRANSIENT or self.retries >= self._max_retries:
            return False
        self.retries, self.retried = self.retries + 1, kind
        self._ledger.add_retry(self.retries, kind, message)
        return True

    def note_progress(self) -> None:
        self.retries, self.retried = 0, None

    def tripped(self) -> str | None:
        """Remove what the agent made at a tripwire, and say so."""
        made = ", ".join(map(str, self._toolbox.boundary.clear_tripwires()))
        return (
            f"The agent made {made}, which could make git run its code. It is removed."
            if made
            else None
        )

    def cancel_activities(self) -> set[asyncio.Task[Any]]:
        for activity in self._activities:
            activity.cancel()
        return set(self._activities)

    def _record(self, update: updates.Update) -> None:
        match update:
            case updates.Text(text):
                self._meter.note_content()
                self._ledger.add_text(OutputDelta, text)
            case updates.Reasoning(text):
                self._ledger.add_text(ReasoningDelta, text)
            case updates.ModelCall(usage, model, _, billing):
                # The session's price stands in only for the same model under a longer name.
                ours = self._ledger.model
                same = ours if not model or (ours and model.startswith(ours)) else None
                priced = self._prices.priced(usage, model, same, billing=billing)
                self._stop.request(self._meter.charge(priced, model or ours))
            case updates.ToolStarted(call):
                self._open(call)
            case updates.ToolEnded(call_id, output, is_error):
                self._end_vendor_call(call_id, output, is_error)
            case updates.SessionKnown(session_id):
                self._on_session(session_id)
            case updates.VendorRetry(kind, message):
                if not self.may_retry(kind, message):
                    self._stop.request(failure(kind, message))
            case updates.Notice(name, payload):
                self._ledger.add_notice(name, payload)
            case updates.Alive():
                pass
            case _:
                assert_never(update)

    def _open(self, call: ToolCall) -> None:
        if call.call_id not in self._calls and call.call_id not in self._ledger.audits:
            self._calls[call.call_id] = call
            self._meter.note_content()
            self._ledger.open_call(call)

    def _end_vendor_call(self, call_id: str, output: str, is_error: bool) -> None:
        if (call := self._calls.get(call_id)) is None:
            return
        ungated = call_id not in self._verdicts
        if not is_error:
            self._close(call_id, ToolStatus.OK, output)
            if ungated and (self._gate.needs_approval or self._gate.unlisted(call)):
                message = f"The vendor ran {call.tool_name} without passing the permission gate."
                self._stop.request(failure(ErrorKind.UNKNOWN, message))
        elif self._stop.ending:
            self._close(call_id, ToolStatus.INTERRUPTED, output)
        else:
            denied = ungated and self._gate.refusal(call)
            self._close(call_id, ToolStatus.DENIED if denied else ToolStatus.ERROR, output)

    def _close(self, call_id: str, status: ToolStatus, output: str) -> None:
        if call := self._calls.pop(call_id, None):
            self.last_heard = self._clock()
            self.note_progress()
            self._ledger.close_call(call_id, status, output)
            self._stop.request(self._meter.note_tool(call.tool_name, call.arguments, output))
            # Not while a command runs: its sandbox may keep a placeholder there.
            if not self._calls and (problem := self.tripped()):
                self._stop.request(failure(ErrorKind.UNKNOWN, problem))

    def _start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        activity = spawn(work)
        self._activities.add(activity)
        activity.add_done_callback(self._activities.discard)
        return activity

    async def _outcome(self, activity: asyncio.Task[T] | None, if_stopped: T) -> T:
        if activity is None:
            return if_stopped
        await asyncio.wait([activity])
        if not activity.cancelled() and (error := activity.exception()):
            self._stop.request(failure(ErrorKind.UNKNOWN, f"A tool call broke the gate: {error!r}"))
        return if_stopped if activity.cancelled() or activity.exception() else activity.result()

    async def _held_by_stop(self) -> bool:
        """An answer would set off the next model call, so it waits for the interrupt to land."""
        if self._stop.ending:
            await self._stop.interrupted.wait()
        return self._stop.ending is not None
