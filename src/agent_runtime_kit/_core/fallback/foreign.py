"""An attempt on a runtime that has only the bare protocol. Its code runs on the caller's loop."""

import asyncio
import dataclasses
import time
from concurrent.futures import Future
from functools import partial
from typing import Any

from ..._values.ending import CANCELLED
from ..._values.errors import UnsupportedTaskInputError
from ..._values.events import AgentEvent
from ..._values.result import AgentResult
from ..._values.task import AgentTask
from ..accounting.ledger import Listener
from ..aftermath import sharing_checkpoint
from ..bridge.caller import Caller
from ..protocol import AgentRuntime
from ..stopping import Ended, Phase, Stop


class ForeignExecution:
    depth = 0  # It waits in no queue of ours.

    def __init__(
        self,
        runtime: AgentRuntime,
        task: AgentTask[Any],
        caller: Caller,
        listener: Listener,
        checkpoint_id: str,
    ) -> None:
        self.admitted: Future[bool] = Future()
        self.deadline = task.timeout and time.monotonic() + task.timeout
        self._runtime = runtime
        self._task = task
        self._caller = caller
        self._listener = listener
        self._checkpoint_id = checkpoint_id
        self._stop = Stop()

    @property
    def finished(self) -> bool:
        return self._stop.state is Phase.FINISHED

    async def run(self) -> AgentResult[Any]:
        engine, task = asyncio.get_running_loop(), self._task

        async def forward(event: AgentEvent) -> None:
            engine.call_soon_threadsafe(self._listener, event)

        try:
            async with self._stop.interruptible():
                if self._runtime.capabilities.supports("event_sink"):
                    task = dataclasses.replace(task, event_sink=forward)
                self.admitted.set_result(True)
                run = partial(self._run, task)
                result: AgentResult[Any] = await self._caller.call(run, is_async=True)
                return result
        except Ended:
            return AgentResult(finish_reason=CANCELLED.reason, error=CANCELLED.error)
        finally:
            self._stop.advance(Phase.FINISHED)

    async def _run(self, task: AgentTask[Any]) -> AgentResult[Any]:
        with sharing_checkpoint(task.task_id, self._checkpoint_id):  # It may wrap one of ours.
            return await self._runtime.run(task)

    async def steer(self, text: str) -> None:
        reason = "this runtime cannot be steered. Wait for its result, then send another task."
        raise UnsupportedTaskInputError(self._runtime.kind, "steer", reason)

    async def cancel(self) -> None:
        """Its own `cancel` leaves it a result, with its usage."""
        stopped = False
        try:
            cancel = partial(self._runtime.cancel, self._task.task_id)
            stopped = await self._caller.call(cancel, is_async=True)
        finally:
            if not stopped:
                self._stop.request(CANCELLED)
