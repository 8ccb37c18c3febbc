"""One run on the engine, from the task to its result. Each step wraps the one below it."""

from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, ExitStack
from typing import Any

from .._concurrency.blocking import in_thread
from .._values.ending import Ending, unexpected
from .._values.errors import AgentRuntimeError, AgentRuntimeUnavailableError
from .._values.result import AgentResult, FinishReason
from .._values.task import AgentTask
from .._values.updates import VendorError
from .accounting.ledger import Ledger, Listener
from .accounting.loops import LoopGuard
from .accounting.meter import Meter
from .accounting.redaction import Redactor, known_secrets
from .active import cancel_and_wait
from .admission.admit import Admitted
from .aftermath import Aftermath
from .bridge.caller import Caller
from .conversation import Conversation
from .processes.pool import Lease, Outcome
from .processes.sessions import SessionLock
from .readiness import connect
from .resources import Resources
from .run_state import RunState
from .stopping import Ended, Phase, Stop
from .watchdog import Watchdog


class Execution:
    """Made on the caller's thread. Its coroutines run on the engine."""

    def __init__(
        self,
        resources: Resources,
        task: AgentTask[Any],
        caller: Caller,
        listeners: Sequence[Listener],
        depth: int,
    ) -> None:
        self.depth = depth
        """How many runs enclose this one, through their tools, callbacks or sinks."""
        self.admitted: Future[bool] = Future()
        self._resources = resources
        self._task = task
        self._caller = caller
        self._listeners = listeners
        self._aftermath = Aftermath(task, resources.machine)
        self._stop = Stop()
        self._watchdog: Watchdog | None = None
        self._conversation: Conversation | None = None
        self._early_steering: list[str] = []

    @property
    def finished(self) -> bool:
        return self._stop.state is Phase.FINISHED

    @property
    def deadline(self) -> float | None:
        return self._watchdog.deadline if self._watchdog else None

    async def run(self) -> AgentResult[Any]:
        with self._resources.active(self._stop, self._task.task_id):
            try:
                run = await self._admit()
            except Ended as cancelled:
                ledger = self._ledger(Redactor(known_secrets(self._task, None)), {})
                return await _report(
                    ledger, self._aftermath.complete(ledger.close(cancelled.ending))
                )
            async with self._aftermath as aftermath:
                aftermath.watch(run.admitted.plan.job.boundary)
                ending = await self._to_ending(run)
                ending = await aftermath.inspect(ending)
            return await _report(run.ledger, aftermath.complete(run.ledger.close(ending)))

    async def _admit(self) -> RunState:
        """Refuse the task or map it: on a thread, as that reads files and runs user code."""
        admitted: Admitted | None = None
        admit, copy = self._resources.admission.admit, self._aftermath.place_for_copy
        try:
            async with self._stop.interruptible():
                admitted = await in_thread(lambda: admit(self._task, copy()))
        finally:
            self.admitted.set_result(admitted is not None)
        ledger = self._ledger(admitted.redactor, admitted.safe_metadata)
        self._watchdog = Watchdog(self._task, ledger, self._stop)
        return RunState(
            admitted=admitted,
            settings=self._resources.settings,
            caller=self._caller,
            ledger=ledger,
            meter=Meter(self._task, ledger, admitted.prices, self._resources.profile),
            price_table=self._resources.price_table(admitted),
            loops=LoopGuard(self._task.max_repeats),
            answered=self._resources.answered,
            watchdog=self._watchdog,
            stop=self._stop,
            aftermath=self._aftermath,
        )

    async def _to_ending(self, run: RunState) -> Ending:
        """Before the agent starts, a refusal raises. All else becomes the run's ending."""
        try:
            return await self._with_process(run)
        except Ended as ended:
            ending = ended.ending
        except VendorError as error:
            ending = Ending.of(error)
        except AgentRuntimeUnavailableError as error:
            message = run.admitted.redactor.text(error.message)
            raise AgentRuntimeUnavailableError(
                error.kind, message, error.reason
            ) from error.__cause__
        except AgentRuntimeError:
            raise
        except Exception as error:
            ending = unexpected(error)
        return self._stop.settle(ending)

    async def _with_process(self, run: RunState) -> Ending:
        """Lock the session, wait in the queue, lease a process, and give it all back."""
        task, plan, pool = self._task, run.admitted.plan, self._resources.pool
        lock = SessionLock(plan.job.login.data_dir)
        async with AsyncExitStack() as held:
            before_lease = held.enter_context(ExitStack())
            before_lease.callback(lock.release)
            async with self._stop.interruptible():
                run.check_limits()
                if task.session_id:
                    await lock.take(task.session_id, to_fork=task.fork_session)
                await held.enter_async_context(pool.queue(self.depth))
                await run.aftermath.before_process()
            run.check_limits()  # Others may have spent a shared budget meanwhile.
            lease = await held.enter_async_context(pool.lease(plan))
            # The vendor writes to the session until it has closed the context.
            held.callback(lambda: lease.context.when_closed(lock.release))
            before_lease.pop_all()
            pool.look_ahead(lease)
            with run.watchdog.timing():
                async with self._stop.interruptible():
                    await connect(self._resources, run.admitted, lease)
                    asks_first = "approve" in self._resources.profile.fields
                    await run.aftermath.before_agent(asks_first=asks_first)
                return await self._converse(run, lease, lock)

    async def _converse(self, run: RunState, lease: Lease, lock: SessionLock) -> Ending:
        context, machine = lease.context, self._resources.machine
        self._conversation = Conversation(run, context, machine, lock, self._early_steering)
        ending = await self._conversation.hold()
        if run.may_have_run_commands:
            context.note_processes()
        if ending.reason is FinishReason.DONE:
            lease.end_with(Outcome.DONE)
        return ending

    async def steer(self, text: str) -> None:
        if self._stop.state is not Phase.WORKING:
            raise AgentRuntimeError(
                "The run has ended, so it cannot be steered. Resume its session."
            )
        if self._conversation:
            await self._conversation.steer(text)
        else:
            self._early_steering.append(text)

    async def cancel(self) -> None:
        await cancel_and_wait(self._stop)

    def _ledger(self, redactor: Redactor, safe_metadata: dict[str, Any]) -> Ledger:
        kind = self._resources.profile.kind
        return Ledger(kind, self._task, redactor, self._listeners, safe_metadata)


async def _report(ledger: Ledger, result: AgentResult[Any]) -> AgentResult[Any]:
    if ledger.has_listeners:
        # Masking a large answer or diff takes long enough to delay other runs.
        ledger.announce(await in_thread(ledger.redactor.result, result))
    return result
