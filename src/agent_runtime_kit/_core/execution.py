"""One run on the engine: lease a process, hold the dialogue, stop if told, clean up, report."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from .._concurrency.blocking import in_thread
from .._concurrency.loading import load_in_thread
from .._concurrency.tasks import spawn
from .._interface.protocols import Connection
from .._sandbox.shell import Sandbox
from .._values.errors import AgentRuntimeError, AgentRuntimeUnavailableError
from .._values.result import AgentResult, ArtifactRef, ErrorKind, FinishReason
from .._values.updates import VendorError
from .accounting.ledger import Ending, Ledger, Listener, failure
from .accounting.meter import Meter
from .accounting.redaction import Redactor, known_secrets
from .admission.admit import Admitted, unpriced
from .bridge.caller import Caller
from .conversation import Dialogue
from .host import RunHost
from .processes.pool import HURRIED, ORDERLY, Lease
from .processes.sessions import SessionLock
from .processes.slot import private_folder
from .service import Service
from .stopping import Stop
from .tools.gate import Gate
from .tools.toolbox import Toolbox

logger = logging.getLogger("agent_runtime_kit")

CANCELLED = Ending(FinishReason.INTERRUPTED, None, "The run was cancelled.")
# Seconds for a stopped vendor to take the interrupt, and then to report its last usage.
_INTERRUPTING = 0.25
_LAST_WORDS = 0.15


class Run:
    def __init__(
        self,
        service: Service,
        admitted: Admitted,
        caller: Caller,
        listeners: Sequence[Listener],
        *,
        nested: bool,
    ) -> None:
        self.task = task = admitted.task
        self.stop = Stop()
        self.finished = asyncio.Event()
        self.deadline: float | None = None
        self._service = service
        self._admitted = admitted
        self._job = admitted.plan.job
        self._caller = caller
        self._nested = nested
        self._redactor = Redactor(known_secrets(task, self._job.login))
        self._ledger = Ledger(service.profile.kind, task, self._redactor, listeners)
        self._meter = Meter(task, self._ledger, simulated=service.profile.simulated)
        self._loop = asyncio.get_running_loop()
        self._cleanup = AsyncExitStack()
        self._work: asyncio.Task[Ending] | None = None
        self._lease: Lease | None = None
        self._dialogue: Dialogue | None = None
        self._locks: list[SessionLock] = []
        self._steers: list[str] = []
        self._list_changes: Callable[[], Sequence[ArtifactRef]] | None = None

    async def execute(self) -> AgentResult[Any]:
        self._service.runs.add(self)
        try:
            async with self._cleanup:
                try:
                    ending = await self._until_stopped()
                except BaseException:
                    await self._let_go(in_order=False)
                    raise
                await self._let_go(in_order=ending.reason is FinishReason.DONE)
                return await self._conclude(ending)
        finally:
            self._service.runs.discard(self)
            self.finished.set()

    async def steer(self, text: str) -> None:
        if self.stop.ending or (self._work and self._work.done()):
            raise AgentRuntimeError(
                "The run has ended, so it cannot be steered. Resume its session."
            )
        if self._dialogue:
            await self._dialogue.steer(text)
        else:
            self._steers.append(text)

    async def _until_stopped(self) -> Ending:
        work = self._work = spawn(self._attempt())
        either: list[asyncio.Future[Any]] = [work, self.stop.requested]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        ending = self.stop.ending
        await self._halt(work)
        return ending or work.result()

    async def _halt(self, work: asyncio.Task[Ending]) -> None:
        """The stop path: interrupt, collect usage briefly, and end whatever is still going."""
        dialogue = self._dialogue
        pending = dialogue.host.cancel_activities() if dialogue else set()
        if dialogue and (turn := dialogue.turn):
            interrupt = spawn(dialogue.connection.interrupt())
            pending |= {interrupt, turn}
            first = asyncio.FIRST_COMPLETED
            await asyncio.wait([interrupt, turn], timeout=_INTERRUPTING, return_when=first)
            self.stop.interrupted.set()
            await asyncio.wait([turn], timeout=_LAST_WORDS)
        self.stop.interrupted.set()
        if pending := {task for task in (work, *pending) if task.cancel()}:
            await asyncio.wait(pending, timeout=_LAST_WORDS)

    async def _attempt(self) -> Ending:
        try:
            if spent := self._meter.limit_reached():
                return spent
            connection, sandbox = await self._connect()
            await self._remember_files()
            self._dialogue = self._begin(connection, sandbox)
            return await self._dialogue.hold()
        except VendorError as error:
            return Ending(error.reason, error.kind, str(error))
        except Exception as error:
            if self._dialogue is None and isinstance(error, AgentRuntimeUnavailableError):
                message = self._redactor.text(error.message)
                raise AgentRuntimeUnavailableError(
                    error.kind, message, error.reason
                ) from error.__cause__
            if self._dialogue is None and isinstance(error, AgentRuntimeError):
                raise
            logger.debug("A run failed.", exc_info=True)
            return failure(ErrorKind.UNKNOWN, f"{type(error).__name__}: {error}")

    async def _connect(self) -> tuple[Connection, Sandbox | None]:
        service, task, data_dir = self._service, self.task, self._job.login.data_dir
        if task.session_id and data_dir:
            lock = await SessionLock.take(data_dir, task.session_id, shared=task.fork_session)
            self._locks.append(lock)
        plan = self._admitted.plan
        self._lease = await service.pool.acquire(plan, warm=service.warm, nested=self._nested)
        self._ledger.began = self._loop.time()
        if task.timeout:
            self.deadline = self._loop.time() + task.timeout
            self._cleanup.callback(self._loop.call_at(self.deadline, self._time_out).cancel)
        sandbox = await service.sandbox_for(self._admitted)
        connection = await self._lease.connect()
        if service.lacks_price(task, connection.session.model):
            raise unpriced(service.profile.kind, task, connection.session.model)
        return connection, sandbox

    async def _remember_files(self) -> None:
        if self.task.track_changes:
            from .._workspace.changes import Snapshot

            folder = await self._cleanup.enter_async_context(private_folder())
            take = partial(Snapshot.take, self._job.boundary, folder.path, env=folder.mark)
            self._list_changes = partial((await in_thread(take)).changes, env=folder.mark)

    def _begin(self, connection: Connection, sandbox: Sandbox | None) -> Dialogue:
        assert self._lease
        service, ledger, session = self._service, self._ledger, connection.session
        temp = self._lease.context.temp
        toolbox = Toolbox(self._job, self._admitted.functions, temp, sandbox, self._caller)
        host = RunHost(
            ledger=ledger,
            meter=self._meter,
            gate=Gate(self._job.lists, toolbox.boundary, self.task.approve, self._caller),
            toolbox=toolbox,
            prices=service.prices,
            stop=self.stop,
            max_retries=service.settings.max_retries,
            on_session=self._open_session,
        )
        ledger.model = session.model
        ledger.metadata = {
            "permission_mode": session.permission_mode,
            "dropped_options": list(session.dropped_options),
        }
        ledger.start()
        if session.session_id:
            self._open_session(session.session_id)
        spawn(load_in_thread(service.prices.load, session.model))
        self._stall_timer = self._loop.call_later(self.task.stall_timeout, self._check_stall)
        self._cleanup.callback(lambda: self._stall_timer.cancel())
        return Dialogue(
            admitted=self._admitted,
            connection=connection,
            host=host,
            ledger=ledger,
            meter=self._meter,
            toolbox=toolbox,
            caller=self._caller,
            stop=self.stop,
            retry_delay=service.settings.retry_delay,
            simulated=service.profile.simulated,
            steers=self._steers,
        )

    def _open_session(self, session_id: str) -> None:
        data_dir = self._job.login.data_dir
        if data_dir and session_id not in (self._ledger.session_id, self.task.session_id):
            # A new session. If it is a fork, the original is free again.
            self._unlock()
            self._locks += filter(None, [SessionLock.try_take(data_dir, session_id)])
        self._ledger.open_session(session_id)

    def _unlock(self, *_: object) -> None:
        while self._locks:
            self._locks.pop().release()

    def _time_out(self) -> None:
        cause = self._dialogue.host.retried if self._dialogue else None
        message = f"The run reached its timeout of {self.task.timeout:g} seconds."
        self.stop.request(Ending(FinishReason.TIMED_OUT, cause, message))

    def _check_stall(self) -> None:
        assert self._dialogue
        limit, waiting = (
            self.task.stall_timeout,
            self._dialogue.turn and not self._ledger.open_calls,
        )
        silence = self._loop.time() - self._dialogue.host.last_heard if waiting else 0
        if silence >= limit:
            message = f"The model sent nothing for {limit:g} seconds (stall_timeout)."
            self.stop.request(Ending(FinishReason.TIMED_OUT, ErrorKind.CONNECTION, message))
        else:
            self._stall_timer = self._loop.call_later(limit - silence, self._check_stall)

    async def _let_go(self, *, in_order: bool) -> None:
        """Give the process back. After a stop or a failure its state is unknown, so it ends."""
        if lease := self._lease:
            calls = self._ledger.audits or self._ledger.open_calls
            lease.context.worked |= bool(calls or self.task.verify_command)
            keep = in_order and self._service.warm
            await self._service.pool.release(
                lease, keep=keep, grace=ORDERLY if in_order else HURRIED
            )
            if keep and self._locks:
                lease.context.left.add_done_callback(self._unlock)
                return
        self._unlock()

    async def _conclude(self, ending: Ending) -> AgentResult[Any]:
        artifacts: Sequence[ArtifactRef] = ()
        problem = None
        if self._dialogue and (
            self._ledger.audits or self._ledger.open_calls or self.task.verify_command
        ):
            problem = self._dialogue.host.tripped()
        if self._list_changes:
            try:
                artifacts = await in_thread(self._list_changes)
            except Exception as error:
                problem = problem or f"The changed files could not be listed: {error}"
        if problem and ending.reason is FinishReason.DONE:
            ending = failure(ErrorKind.UNKNOWN, problem, ending.output)
        return self._ledger.end(ending, artifacts)
