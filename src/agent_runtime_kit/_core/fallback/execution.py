"""A fallback's run on the engine: one attempt after another, until one settles the task."""

import asyncio
import dataclasses
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from ..._concurrency.blocking import in_thread
from ..._concurrency.tasks import TaskOwner
from ..._values.ending import Ending, unexpected
from ..._values.errors import (
    AgentRuntimeError,
    AgentRuntimeUnavailableError,
    UnsupportedTaskInputError,
)
from ..._values.events import AgentEvent
from ..._values.result import TRANSIENT, AgentResult, ErrorKind, FinishReason
from ..._values.sizes import MAX_GOAL_BYTES
from ..._values.task import AgentTask
from ..accounting.ledger import Listener
from ..accounting.redaction import Redactor, known_secrets
from ..active import ActiveWork, cancel_and_wait
from ..aftermath import sharing_checkpoint
from ..allowance import used_up, with_rest
from ..bridge.caller import Caller
from ..protocol import AgentRuntime
from ..run import AnyExecution, execution_of
from ..stopping import Ended, Phase, Stop
from ..streaming import StreamingRuntime
from .chain import Chain, none_available
from .checkpoint import SharedCheckpoint
from .foreign import ForeignExecution
from .note import Note
from .record import Record

# Faults of the provider, which another provider may not have. Any other is the task's own.
_HANDED_ON = TRANSIENT | {ErrorKind.QUOTA, ErrorKind.AUTHENTICATION}
_AT_A_LIMIT = (FinishReason.BUDGET_EXCEEDED, FinishReason.MAX_TURNS)
_MOMENT = 0.001  # A timeout must be positive.


class FallbackExecution:
    """Made on the caller's thread. Its coroutines run on the engine."""

    def __init__(
        self,
        chain: Chain,
        work: ActiveWork,
        task: AgentTask[Any],
        caller: Caller,
        listeners: Sequence[Listener],
        depth: int,
    ) -> None:
        self.depth = depth
        self.admitted: Future[bool] = Future()
        self.deadline: float | None = None
        """By `time.monotonic`. It is that of the first attempt that started."""
        self._chain = chain
        self._work = work
        self._task = task
        self._caller = caller
        self._listeners = listeners
        self._checkpoint = SharedCheckpoint(task)
        self._stop = Stop()
        self._note = Note()
        self._steering: list[str] = []
        self._attempt: AnyExecution | None = None
        self._moved_on = asyncio.Event()  # To a further attempt, or to the end.
        self._guards = TaskOwner()

    @property
    def finished(self) -> bool:
        return self._stop.state is Phase.FINISHED

    async def run(self) -> AgentResult[Any]:
        with self._work.active(self._stop, self._task.task_id):
            try:
                self._task, self._record = await self._admit()
                self._guards.start(self._pass_on_a_stop())
                result = await self._to_result()
            finally:
                self._guards.cancel()
                self._stop.advance(Phase.STOPPING)
                self._moved_on.set()
                if not self.admitted.done():
                    self.admitted.set_result(False)
            if self._listeners:
                self._record.announce(await in_thread(self._record.redactor.result, result))
            return result

    async def steer(self, text: str) -> None:
        """The present attempt is told now, and each later one at its start."""
        if self._stop.state is not Phase.WORKING:
            raise AgentRuntimeError(
                "The run has ended, so it cannot be steered. Resume its session."
            )
        self._steering.append(text)
        try:
            if self._attempt:
                await self._attempt.steer(text)
        except AgentRuntimeError:
            await self._moved_on.wait()
            if self._stop.state is not Phase.WORKING:
                raise

    async def cancel(self) -> None:
        await cancel_and_wait(self._stop)

    async def _admit(self) -> tuple[AgentTask[Any], Record]:
        task, chain = self._task, self._chain

        def admit() -> tuple[AgentTask[Any], Record]:
            for refusal in chain.refusals(task):
                raise refusal
            record = Record(task, chain.redactor(task), self._listeners)
            return chain.with_stores_hidden(task), record

        try:
            async with self._stop.interruptible():
                return await in_thread(admit)
        except Ended:
            unchecked = dataclasses.replace(task, metadata={})
            return task, Record(unchecked, Redactor(known_secrets(task, None)), self._listeners)

    async def _to_result(self) -> AgentResult[Any]:
        try:
            result = self._record.close(await self._in_turn())
        finally:
            self._stop.advance(Phase.STOPPING)  # It takes no steering from here on.
            await in_thread(self._checkpoint.finish, self._record.so_far)
        return self._checkpoint.as_asked(result)

    async def _in_turn(self) -> Ending | None:
        """Return the ending, if it is not that of the last attempt that ran."""
        record, unavailable = self._record, []
        for runtime in self._chain.runtimes:
            if ending := self._stop.ending or self._limit_reached():
                return ending
            record.begin_attempt(str(runtime.kind))
            try:
                result = await self._try(runtime)
            except Ended as ended:
                return ended.ending
            except AgentRuntimeUnavailableError as error:
                unavailable.append(error)
                record.skip_attempt("unavailable", error.message)
            except Exception as error:
                if not record.has_results:  # After that, an error must not hide the work.
                    raise
                refused = isinstance(error, UnsupportedTaskInputError)
                cause = str(error) if refused else unexpected(error).error
                record.skip_attempt("refused" if refused else "failed", cause or "")
            else:
                record.end_attempt(result)
                self._note.end_attempt(result.tool_calls)
                if result.is_success or result.error_kind not in _HANDED_ON:
                    break
        if not record.has_results:
            raise none_available(unavailable)
        return self._in_terms_of_the_whole()

    async def _try(self, runtime: AgentRuntime) -> AgentResult[Any]:
        attempt = await self._prepare(runtime, self._rest_of_task())
        self._stop.raise_if_requested()
        attempt.admitted.add_done_callback(self._pass_on_admission)
        for text in self._steering:
            await attempt.steer(text)
        self._attempt = attempt
        self._moved_on.set()
        self._moved_on.clear()
        try:
            return await attempt.run()
        finally:
            if self.deadline is None and attempt.deadline:
                self.deadline = attempt.deadline
                self._guards.start(self._time_out_at(attempt.deadline))

    async def _prepare(self, runtime: AgentRuntime, task: AgentTask[Any]) -> AnyExecution:
        if isinstance(runtime, StreamingRuntime):
            run = await in_thread(runtime.stream, task)  # A subclass's code may run there.
            with sharing_checkpoint(task.task_id, self._checkpoint.id):
                return execution_of(run, self._caller, self._hear, self.depth)
        return ForeignExecution(runtime, task, self._caller, self._hear, self._checkpoint.id)

    def _rest_of_task(self) -> AgentTask[Any]:
        task, record = self._task, self._record
        changed: dict[str, Any] = {"event_sink": None, "checkpoint": self._checkpoint.is_stored}
        if self.deadline:
            changed["timeout"] = max(self.deadline - time.monotonic(), _MOMENT)
        if record.has_results:
            changed["goal"] = task.goal + self._note.text(MAX_GOAL_BYTES - len(task.goal.encode()))
            if approve := task.approve:
                changed["approve"] = lambda call: approve(record.unique(call))
            if verify := task.verify:
                changed["verify"] = lambda result: verify(record.joined(result))
        task = with_rest(task, record.so_far.usage, record.so_far.rounds)
        return dataclasses.replace(task, **changed)

    def _hear(self, event: AgentEvent) -> None:
        self._note.add(event)
        self._record.add(event)

    def _limit_reached(self) -> Ending | None:
        if self.deadline and time.monotonic() >= self.deadline:
            return self._timed_out(self._record.so_far.error_kind)
        return used_up(self._task, self._record.so_far.usage, self._record.so_far.rounds)

    def _in_terms_of_the_whole(self) -> Ending | None:
        """A later attempt knows only the rest of each limit, and not why it was cancelled."""
        so_far = self._record.so_far
        if so_far.finish_reason in (FinishReason.INTERRUPTED, FinishReason.TIMED_OUT):
            return self._stop.ending
        if so_far.finish_reason in _AT_A_LIMIT and self._record.handed_on:
            return used_up(self._task, so_far.usage, so_far.rounds)
        return None

    async def _time_out_at(self, deadline: float) -> None:
        """A later attempt's own clock would not count its wait in the queue."""
        await asyncio.sleep(deadline - time.monotonic())
        self._stop.request(self._timed_out(self._record.retrying))

    def _timed_out(self, kind: ErrorKind | None) -> Ending:
        message = f"The run reached its timeout of {self._task.timeout:g} seconds."
        return Ending(FinishReason.TIMED_OUT, kind, message)

    async def _pass_on_a_stop(self) -> None:
        await self._stop.reached(Phase.STOPPING)
        if self._attempt and not self._attempt.finished:
            await self._attempt.cancel()

    def _pass_on_admission(self, admitted: Future[bool]) -> None:
        if admitted.result() and not self.admitted.done():
            self.admitted.set_result(True)
