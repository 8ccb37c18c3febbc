"""One attempt at a task: it goes on from the attempts before it, and reports how far it is."""

import asyncio
import dataclasses
from contextlib import AbstractAsyncContextManager, suppress
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.client import AsyncActivityCancelledError
from temporalio.service import RPCError, RPCStatusCode

from .._concurrency.tasks import TaskOwner
from .._core.aftermath import release_checkpoint, sharing_checkpoint
from .._core.allowance import used_up, with_rest
from .._core.protocol import AgentRuntime
from .._values.events import AgentEvent, SessionOpened, UsageUpdated
from .._values.result import AgentResult, ErrorKind, FinishReason
from .._values.task import AgentTask
from .checkpoints import AttemptCheckpoints
from .freeze_guard import FROZEN, FreezeGuard
from .messages import Progress
from .sessions import SessionRecord

# A cancellation arrives as the answer to a heartbeat, so this bounds how long one takes.
PULSE = timedelta(seconds=2)
THROTTLE = PULSE / 2
"""The longest that a worker holds a heartbeat back."""
# What a call ends with when no server, or only a proxy, answers it.
_NO_ANSWER = (
    *(RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED),
    *(RPCStatusCode.CANCELLED, RPCStatusCode.UNKNOWN),
)
_AGAIN = (
    "An earlier attempt at this task was cut short, and may have done part of it. "
    "Check the state of the workspace, then finish the task.\n\n"
)
_ANEW = (
    "An earlier attempt at this task was cut short, and its changes to the workspace were taken "
    "back. What it did anywhere else may remain. Do the task from its start.\n\n"
)


class Attempt:
    def __init__(self, runtime: AgentRuntime, sessions: SessionRecord) -> None:
        self._runtime = runtime
        self._sessions = sessions
        self._info = activity.info()
        self._checkpoints = AttemptCheckpoints(self._info)
        self._earlier = self._progress = Progress.of(self._info.heartbeat_details)
        timeout = self._info.heartbeat_timeout
        self._interval = (min(PULSE, timeout / 3) if timeout else PULSE).total_seconds()
        # Temporal counts from the last heartbeat that it got, and the guard must act before it.
        patience = timeout and max(timeout - THROTTLE, timeout * 2 / 3)
        self._guard = FreezeGuard(patience.total_seconds() if patience else None)

    async def run(self, prepared: AbstractAsyncContextManager[AgentTask[Any]]) -> AgentResult[Any]:
        """Run the task that `prepared` gives. Heartbeats go out while it waits, too."""
        pulse = TaskOwner()
        pulse.start(self._pulse())
        try:
            async with prepared as task:
                with self._guard.watching():
                    result = await self._go_on(task)
                if self._info.attempt > 1:
                    result = await self._with_earlier_checkpoints(result)
            if self._guard.tripped and result.error_kind is ErrorKind.PROCESS:
                result = dataclasses.replace(result, error=FROZEN)
            with suppress(asyncio.CancelledError):  # The task has ended, so its result counts.
                await self._until_server_answers()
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
        earlier = self._earlier
        if spent := used_up(task, earlier.usage, earlier.rounds):
            return earlier.ending(spent.reason, spent.error or "")
        task = with_rest(task, earlier.usage, earlier.rounds)
        if self._info.attempt == 1:
            return await self._run(task)
        if (session := earlier.session_id) and self._can_resume(task, session):
            result = await self._run(
                dataclasses.replace(
                    task, goal=_AGAIN + task.goal, session_id=session, fork_session=False
                )
            )
            # A vendor names a session before it has saved any of it.
            if result.error_kind is not ErrorKind.SESSION_NOT_FOUND:
                return result
        # The task's own session, too, remembers what the earlier attempts did.
        remembers = task.session_id is not None and not (task.fork_session or task.isolated)
        clean = not remembers and await asyncio.to_thread(self._checkpoints.start_over)
        note = _ANEW if clean or task.isolated else _AGAIN
        return await self._run(dataclasses.replace(task, goal=note + task.goal))

    def _can_resume(self, task: AgentTask[Any], session: str) -> bool:
        """An isolated attempt's copy has ended with it, so its session would tell of lost work."""
        return (
            not task.isolated
            and self._runtime.capabilities.supports("session_id")
            and self._sessions.reaches(session)
        )

    async def _with_earlier_checkpoints(self, result: AgentResult[Any]) -> AgentResult[Any]:
        """The workspace may have changed though this attempt did not touch it."""
        standing = await asyncio.to_thread(self._checkpoints.in_effect)
        earlier = [checkpoint.id for checkpoint in standing]
        if not earlier:
            return result
        ids = [*filter(None, [result.checkpoint_id]), *earlier]
        metadata = {**result.metadata, "checkpoint_ids": ids}
        return dataclasses.replace(result, checkpoint_id=ids[0], untouched=False, metadata=metadata)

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

        followed = dataclasses.replace(task, event_sink=(follow, *task.sinks))
        with sharing_checkpoint(task.task_id, self._checkpoints.own_id) as checkpoint_id:
            try:
                result = await self._runtime.run(followed)
            finally:
                await asyncio.to_thread(release_checkpoint, checkpoint_id)
        now = self._progress = Progress(
            result.session_id or before.session_id,
            before.usage + result.usage,
            before.rounds + result.rounds,
        )
        return dataclasses.replace(result, usage=now.usage, rounds=now.rounds)

    async def _pulse(self) -> None:
        while True:
            self._beat()
            await asyncio.sleep(self._interval)

    async def _until_server_answers(self) -> None:
        """Temporal's worker drops a result that it cannot deliver within about ten seconds."""
        handle = activity.client().get_async_activity_handle(task_token=self._info.task_token)
        with suppress(AsyncActivityCancelledError):
            while True:
                try:
                    await handle.heartbeat(dataclasses.asdict(self._progress), rpc_timeout=PULSE)
                    return
                except RPCError as error:
                    if error.status not in _NO_ANSWER:
                        return
                await asyncio.sleep(self._interval / 4)

    def _beat(self) -> None:
        self._guard.feed()
        activity.heartbeat(dataclasses.asdict(self._progress))
