"""One attempt at a task: it goes on from the attempts before it, and reports how far it is."""

import asyncio
import dataclasses
from contextlib import AbstractAsyncContextManager
from datetime import timedelta
from typing import Any

from temporalio import activity

from .._concurrency.tasks import TaskOwner
from .._core.protocol import AgentRuntime
from .._values.events import AgentEvent, SessionOpened, UsageUpdated
from .._values.result import AgentResult, ErrorKind, FinishReason
from .._values.task import AgentTask
from .._values.usage import add_dollars
from .messages import Progress
from .sessions import SessionRecord

# A cancellation arrives as the answer to a heartbeat, so this bounds how long one takes.
PULSE = timedelta(seconds=2)
_AGAIN = (
    "An earlier attempt at this task was cut short, and may have done part of it. "
    "Check the state of the workspace, then finish the task.\n\n"
)


class Attempt:
    def __init__(self, runtime: AgentRuntime, sessions: SessionRecord) -> None:
        self._runtime = runtime
        self._sessions = sessions
        self._info = activity.info()
        self._earlier = self._progress = Progress.of(self._info.heartbeat_details)

    async def run(self, prepared: AbstractAsyncContextManager[AgentTask[Any]]) -> AgentResult[Any]:
        """Run the task that `prepared` gives. Heartbeats go out while it waits, too."""
        pulse = TaskOwner()
        pulse.start(self._pulse())
        try:
            async with prepared as task:
                result = await self._go_on(task)
        except asyncio.CancelledError:
            cause = activity.cancellation_details()
            if not (cause and cause.worker_shutdown):
                raise
            stopped = "The worker shut down. The workspace may hold its edits."
            result = self._progress.ending(FinishReason.FAILED, stopped, lost=True)
        finally:
            pulse.cancel()
            self._beat()
        metadata = {**result.metadata, "attempt": self._info.attempt}
        return dataclasses.replace(result, metadata=metadata)

    async def _go_on(self, task: AgentTask[Any]) -> AgentResult[Any]:
        earlier, limits = self._earlier, self._limits_left(task)
        for name, left in limits.items():
            if left <= 0:
                reason = FinishReason.MAX_TURNS if name == "max_turns" else None
                spent = f"{name} is {getattr(task, name):g}, and earlier attempts used it up."
                return earlier.ending(reason or FinishReason.BUDGET_EXCEEDED, spent)
        task = dataclasses.replace(task, **limits)
        if self._info.attempt > 1:
            task = dataclasses.replace(task, goal=_AGAIN + task.goal)
        if (session := earlier.session_id) and self._sessions.reaches(session):
            resumed = dataclasses.replace(task, session_id=session, fork_session=False)
            result = await self._run(resumed)
            # A vendor names a session before it has saved any of it.
            if result.error_kind is not ErrorKind.SESSION_NOT_FOUND:
                return result
        return await self._run(task)

    def _limits_left(self, task: AgentTask[Any]) -> dict[str, Any]:
        usage = self._earlier.usage
        left = {
            "budget_usd": task.budget_usd and add_dollars(task.budget_usd, -(usage.cost_usd or 0)),
            "budget_tokens": task.budget_tokens and task.budget_tokens - (usage.total_tokens or 0),
            "max_turns": task.max_turns and task.max_turns - self._earlier.rounds,
        }
        return {name: value for name, value in left.items() if value is not None}

    async def _run(self, task: AgentTask[Any]) -> AgentResult[Any]:
        before = self._progress

        def follow(event: AgentEvent) -> None:
            now = self._progress
            if isinstance(event, SessionOpened) and task.working_directory:
                self._sessions.add(event.session_id, task.working_directory)
                self._progress = dataclasses.replace(now, session_id=event.session_id)
            elif isinstance(event, UsageUpdated):
                self._progress = Progress(
                    now.session_id, before.usage + event.total, now.rounds + 1
                )
            else:
                return
            self._beat()

        result = await self._runtime.run(
            dataclasses.replace(task, event_sink=(follow, *task.sinks))
        )
        now = self._progress = Progress(
            result.session_id or before.session_id,
            before.usage + result.usage,
            before.rounds + result.rounds,
        )
        return dataclasses.replace(result, usage=now.usage, rounds=now.rounds)

    async def _pulse(self) -> None:
        timeout = self._info.heartbeat_timeout
        while True:
            self._beat()
            await asyncio.sleep((min(PULSE, timeout / 3) if timeout else PULSE).total_seconds())

    def _beat(self) -> None:
        activity.heartbeat(dataclasses.asdict(self._progress))
