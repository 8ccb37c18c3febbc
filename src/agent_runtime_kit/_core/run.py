"""A run as the caller holds it: starts an `Execution` on the engine, and hands on its events."""

import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self

import anyio

from .._concurrency.engine import engine
from .._values.errors import AgentRuntimeError, FieldError, UnsupportedTaskInputError
from .._values.events import AgentEvent
from .._values.result import AgentResult, FinishReason, OutputT
from .._values.sizes import MAX_GOAL_BYTES
from .._values.task import AgentTask
from .accounting.ledger import Listener
from .admission.prompt import check_text
from .bridge.caller import Caller, on_engine
from .bridge.delivery import Delivery
from .bridge.mailbox import Mailbox


class AnyExecution(Protocol):
    """A run on the engine: an `Execution`, or several in turn."""

    depth: int
    admitted: Future[bool]

    @property
    def finished(self) -> bool: ...

    @property
    def deadline(self) -> float | None: ...

    async def run(self) -> AgentResult[Any]: ...

    async def steer(self, text: str) -> None: ...

    async def cancel(self) -> None: ...


@dataclass(frozen=True)
class Executor:
    """What a run needs of its runtime."""

    kind: str
    steering: bool
    execution: Callable[[AgentTask[Any], Caller, Sequence[Listener], int], AnyExecution]


# The runs whose tools, callbacks or sinks the current code runs inside.
_enclosing: ContextVar[tuple[AnyExecution, ...]] = ContextVar("enclosing", default=())
# Seconds that sinks and callbacks get once a run has been stopped.
_PARTING = 0.25
_NOT_ENTERED = "Enter the run first: async with runtime.stream(task) as run."


class AgentRun(Generic[OutputT]):
    """A run whose events you read as they happen. A runtime's `stream` returns it.

    Enter it with `async with`, which raises if the task is refused, and iterate over it with `async
    for`. Leaving the block early stops the run.
    """

    def __init__(self, executor: Executor, task: AgentTask[OutputT]) -> None:
        if not isinstance(task, AgentTask):
            raise TypeError(f"Pass an AgentTask, not {type(task).__name__}: AgentTask('the goal').")
        self._executor = executor
        self._task = task
        self._outcome: Future[AgentResult[Any]] | None = None
        self._events: Mailbox[AgentEvent] | None = None
        self._read_to_the_end = False

    @property
    def result(self) -> AgentResult[OutputT]:
        """The result, once the run has ended. Before that it raises `AgentRuntimeError`."""
        if self._outcome is None or not self._outcome.done():
            raise AgentRuntimeError(
                "The run has no result yet. Read its events to the end, "
                "or ask for the result after the async with block."
            )
        return self._outcome.result()

    async def without_events(self) -> AgentResult[OutputT]:
        """Run to the end with no stream, in place of entering. This is `runtime.run`."""
        outcome = self._start(streaming=False)
        try:
            await self._caller.wait(outcome)
        finally:
            await self._finish(outcome, hurry=not outcome.done())
        return outcome.result()

    async def __aenter__(self) -> Self:
        outcome = self._start(streaming=True)
        try:
            if not await self._caller.wait(self._execution.admitted):
                await self._caller.wait(outcome)  # It raises the refusal.
        except BaseException:
            await self._finish(outcome, hurry=True)
            raise
        return self

    async def __aexit__(self, error_type: object, *_: object) -> None:
        assert self._outcome
        await self._finish(self._outcome, hurry=error_type is not None or not self._outcome.done())
        if error_type is None and not self._read_to_the_end:
            self._outcome.result()

    def __aiter__(self) -> AsyncIterator[AgentEvent]:
        return self

    async def __anext__(self) -> AgentEvent:
        if self._events is None or self._outcome is None:
            raise AgentRuntimeError(_NOT_ENTERED)
        try:
            return await self._events.__anext__()
        except StopAsyncIteration:
            self._read_to_the_end = True
            await self._caller.wait(self._outcome)
            raise

    async def steer(self, text: str) -> None:
        """Send the agent more text. A run that succeeds has always shown it to the model.

        Raises `AgentRuntimeError` if the run has ended, and `UnsupportedTaskInputError` if the text
        is blank or the runtime cannot be steered.
        """
        kind = self._executor.kind
        if not self._executor.steering:
            raise UnsupportedTaskInputError(
                kind,
                "steer",
                "this runtime cannot take text during a run. "
                "Send it as a new task once the run has ended.",
            )
        try:
            if not check_text("steer", text.strip(), MAX_GOAL_BYTES):
                raise FieldError("steer", "the text is blank. Pass what the agent should be told.")
        except FieldError as problem:
            raise problem.for_runtime(kind) from None
        if self._outcome is None:
            raise AgentRuntimeError(_NOT_ENTERED)
        await on_engine(self._execution.steer(text), cancellable=False)

    async def cancel(self) -> None:
        """Stop the agent, and return once it has stopped. The result is then `interrupted`."""
        if self._outcome and not self._outcome.done():
            await on_engine(self._execution.cancel(), cancellable=False)

    def _start(self, *, streaming: bool) -> Future[AgentResult[Any]]:
        if self._outcome:
            raise AgentRuntimeError(
                "This run has been started already. For another, call runtime.stream again."
            )
        caller = self._caller = Caller()
        self._deliveries = [Delivery(sink, caller) for sink in self._task.sinks]
        mailboxes = [delivery.mailbox for delivery in self._deliveries]
        if streaming:
            self._events = Mailbox(caller)
            mailboxes.append(self._events)
        enclosing = tuple(outer for outer in _enclosing.get() if not outer.finished)
        depth = enclosing[-1].depth + 1 if enclosing else 0
        listeners = [mailbox.put for mailbox in mailboxes]
        self._execution = self._executor.execution(self._task, caller, listeners, depth)
        caller.set_variable(_enclosing, (*enclosing, self._execution))
        for delivery in self._deliveries:
            delivery.start()
        self._outcome = engine().submit(self._execution.run())
        for mailbox in mailboxes:
            self._outcome.add_done_callback(mailbox.close)
        return self._outcome

    async def _finish(self, outcome: Future[AgentResult[Any]], *, hurry: bool) -> None:
        """Stop the run if it is still going, and give sinks and callbacks time to end."""
        try:
            if not outcome.done():
                with anyio.CancelScope(shield=True):
                    await self.cancel()
                    await self._caller.settled(outcome)
            await self._caller.callbacks_unwound(_PARTING)
            if self._deliveries:
                with anyio.move_on_after(self._time_for_sinks(outcome, hurry), shield=hurry):
                    for delivery in self._deliveries:
                        await delivery.drain()
        finally:
            for delivery in self._deliveries:
                delivery.abandon()

    def _time_for_sinks(self, outcome: Future[AgentResult[Any]], hurry: bool) -> float | None:
        if hurry or outcome.exception():
            return _PARTING
        if outcome.result().finish_reason is FinishReason.INTERRUPTED:
            return _PARTING
        deadline = self._execution.deadline
        return None if deadline is None else max(deadline - time.monotonic(), _PARTING)


def execution_of(
    run: AgentRun[Any], caller: Caller, listener: Listener, depth: int
) -> AnyExecution:
    """Take a run that nobody has entered, to make it a part of another."""
    return run._executor.execution(run._task, caller, [listener], depth)
