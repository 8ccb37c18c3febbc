"""A run as the caller holds it."""

import time
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, Generic, Self

import anyio

from ..._concurrency.engine import engine
from ..._values.errors import AgentRuntimeError, FieldError, UnsupportedTaskInputError
from ..._values.events import AgentEvent
from ..._values.result import AgentResult, FinishReason, OutputT
from ..._values.sizes import MAX_GOAL_BYTES
from ..._values.task import AgentTask
from ..admission.prompt import check_text
from ..execution import CANCELLED, Run
from ..service import Service
from .caller import Caller, Mailbox
from .delivery import Delivery

# The runtimes whose tools and callbacks the current code runs inside.
_inside: ContextVar[tuple[Service, ...]] = ContextVar("inside", default=())
# Seconds that sinks and callbacks get once a run has been stopped.
_PARTING = 0.25


class AgentRun(Generic[OutputT]):
    """Enter it with `async with`, and iterate over its events. Leaving early stops the run."""

    def __init__(self, service: Service, task: AgentTask[OutputT]) -> None:
        if not isinstance(task, AgentTask):
            raise TypeError(f"Pass an AgentTask, not {type(task).__name__}: AgentTask('the goal').")
        self._service = service
        self._task = task
        self._run: Run | None = None
        self._outcome: Future[AgentResult[Any]] | None = None
        self._admitted: Future[None] | None = None
        self._events: Mailbox[AgentEvent] | None = None
        self._raised = False

    @property
    def result(self) -> AgentResult[OutputT]:
        if self._outcome is None or not self._outcome.done():
            raise AgentRuntimeError("The run has not ended. Read its events, or leave the block.")
        return self._outcome.result()

    async def __aenter__(self) -> Self:
        self._admitted = Future()
        outcome = self._start(streaming=True)
        try:
            await self._caller.wait(self._admitted)
            if self._run is None:
                await self._caller.wait(outcome)
        except BaseException:
            await self._finish(hurry=True)
            raise
        return self

    async def __aexit__(self, error_type: object, *_: object) -> None:
        assert self._outcome
        await self._finish(hurry=error_type is not None or not self._outcome.done())
        if error_type is None and not self._raised:
            self._outcome.result()

    def __aiter__(self) -> AsyncIterator[AgentEvent]:
        return self

    async def __anext__(self) -> AgentEvent:
        if self._events is None or self._outcome is None:
            raise AgentRuntimeError("Enter the run first: async with runtime.stream(task) as run.")
        try:
            return await self._events.__anext__()
        except StopAsyncIteration:
            self._raised = True
            await self._caller.wait(self._outcome)
            raise

    async def steer(self, text: str) -> None:
        """Tell the agent something. It reaches the model before the run ends well."""
        kind = self._service.profile.kind
        if not self._service.profile.steering:
            raise UnsupportedTaskInputError(kind, "steer", "this runtime takes no text mid-run.")
        try:
            if not check_text("steer", text.strip(), MAX_GOAL_BYTES):
                raise FieldError("steer", "the text is blank. Say something.")
        except FieldError as problem:
            raise problem.for_runtime(kind) from None
        if self._run is None:
            raise AgentRuntimeError("Enter the run first: async with runtime.stream(task) as run.")
        await Caller().wait(engine().submit(self._run.steer(text)))

    async def cancel(self) -> None:
        """Stop the agent, and return once it has stopped. The result is then `interrupted`."""
        if self._outcome and not self._outcome.done():
            await Caller().wait(engine().submit(self._cancel()))

    async def _complete(self) -> AgentResult[OutputT]:
        """Run to the end, with no stream."""
        outcome = self._start(streaming=False)
        try:
            await self._caller.wait(outcome)
        finally:
            await self._finish(hurry=not outcome.done())
        return outcome.result()

    def _start(self, *, streaming: bool) -> Future[AgentResult[Any]]:
        if self._outcome:
            raise AgentRuntimeError("A run is entered once. Call stream again for another.")
        caller = self._caller = Caller()
        outer = _inside.get()
        caller.context.run(_inside.set, (*outer, self._service))
        self._deliveries = [Delivery(sink, caller) for sink in self._task.sinks]
        mailboxes = [delivery.mailbox for delivery in self._deliveries]
        if streaming:
            self._events = Mailbox(caller)
            mailboxes.append(self._events)
        self._outcome = engine().submit(self._execute(mailboxes, nested=self._service in outer))
        return self._outcome

    async def _execute(
        self, mailboxes: list[Mailbox[AgentEvent]], nested: bool
    ) -> AgentResult[Any]:
        try:
            try:
                admitted = self._service.admit(self._task)
                listeners = [mailbox.put for mailbox in mailboxes]
                self._run = Run(self._service, admitted, self._caller, listeners, nested=nested)
            finally:
                if self._admitted:
                    self._admitted.set_result(None)
            return await self._run.execute()
        finally:
            for mailbox in mailboxes:
                mailbox.close()

    async def _cancel(self) -> None:
        # The engine takes work in order, so the run exists by now unless it was refused.
        if self._run:
            self._run.stop.request(CANCELLED)
            await self._run.finished.wait()

    async def _finish(self, *, hurry: bool) -> None:
        """Stop the run if it is still going, and let sinks and callbacks have their last word."""
        assert self._outcome
        try:
            if not self._outcome.done():
                with anyio.CancelScope(shield=True):
                    await self.cancel()
                    await self._caller.settled(self._outcome)
            if self._deliveries or self._caller.callbacks:
                patience = self._patience(hurry)
                with anyio.move_on_after(_PARTING, shield=True):
                    for unwound in list(self._caller.callbacks):
                        await unwound.wait()
                with anyio.move_on_after(patience, shield=hurry):
                    for delivery in self._deliveries:
                        await delivery.drain()
        finally:
            for delivery in self._deliveries:
                delivery.abandon()

    def _patience(self, hurry: bool) -> float | None:
        assert self._outcome
        if self._run is None or self._outcome.exception():
            return _PARTING
        if hurry or self._outcome.result().finish_reason is FinishReason.INTERRUPTED:
            return _PARTING
        deadline = self._run.deadline
        return None if deadline is None else max(deadline - time.monotonic(), _PARTING)
