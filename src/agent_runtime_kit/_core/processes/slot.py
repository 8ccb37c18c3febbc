"""A place for one vendor process, and the task that owns it. All of it runs on the engine."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from ..._concurrency.blocking import in_thread
from ..._concurrency.tasks import spawn
from ..._interface.job import Plan
from ..._interface.protocols import Adapter, Connection, Process
from ..._sandbox.scratch import Scratch, watched_scratch
from ..._values.errors import AgentRuntimeError, AgentRuntimeUnavailableError
from ..._values.updates import VendorError
from .own_loop import launch_on_thread

logger = logging.getLogger("agent_runtime_kit")

_NOWHERE = Scratch(Path("/nonexistent"))
_LEAVING = 5.0  # A vendor that takes longer to close a context is killed.
_UNWINDING = 0.4


class Context:
    """One clean conversation: ordered, then open, then released, then left."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.connection: Connection | None = None
        self.error: Exception | None = None
        self.temp = _NOWHERE
        self.worked = bool(plan.job.mcp_servers)
        """It may have started processes."""
        self.settled = asyncio.Event()
        self.released = asyncio.Event()
        self.left: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def mark_left(self) -> None:
        self.settled.set()
        if not self.left.done():
            self.left.set_result(None)


@asynccontextmanager
async def private_folder() -> AsyncIterator[Scratch]:
    stack = ExitStack()
    try:
        yield stack.enter_context(watched_scratch())
    finally:
        await asyncio.shield(in_thread(stack.close))


class Slot:
    """Opens one context after another, and replaces its process when the next needs that."""

    def __init__(self, adapter: Adapter[Any], load: Callable[[], asyncio.Future[None]]) -> None:
        self.context: Context | None = None
        """The latest one ordered."""
        self._adapter = adapter
        self._load = load
        self._simulated = adapter.profile.simulated
        self._process: Process[Any] | None = None
        self._process_key: object = None
        self._scratch: Scratch | None = None
        self._next: Context | None = None
        self._closing = self._spoiled = False
        self._ordered = asyncio.Event()
        self.owner = spawn(self._own())

    def serves(self, plan: Plan) -> bool:
        """Tell whether this plan would find a process running."""
        warm = self._process is not None and self._process.reusable and not self._spoiled
        return warm and self._process_key == plan.process_key

    @property
    def vacant(self) -> bool:
        return self.context is None and not (self._process and self._process.reusable)

    def order(self, plan: Plan, *, new_process: bool = False) -> Context:
        self.release()
        self._spoiled |= new_process
        self.context = self._next = Context(plan)
        self._ordered.set()
        return self.context

    def release(self) -> None:
        if self.context:
            self.context.released.set()
        if self._next:
            self._next.mark_left()
        self.context = self._next = None

    async def close(self, grace: float) -> None:
        """Leave in good order if that takes no longer than `grace`, and by force otherwise."""
        starting = self.context is not None and not self.context.settled.is_set()
        self.release()
        self._closing = True
        self._ordered.set()
        if starting:
            self.owner.cancel()
        await asyncio.wait([self.owner], timeout=min(grace, _UNWINDING) if starting else grace)
        if not self.owner.done():
            self.owner.cancel()
            await self._kill()
            await asyncio.wait([self.owner], timeout=_UNWINDING)

    async def _kill(self) -> None:
        if self._scratch:
            await in_thread(self._scratch.end_processes)

    async def _own(self) -> None:
        while await self._has_order():
            context = self._take_order()
            try:
                async with self._launched(context.plan) as process:
                    await self._serve(process, context)
                    while process.reusable and await self._has_order() and self._fits_next():
                        context = self._take_order()
                        await self._serve(process, context)
            except Exception as error:
                logger.debug("A vendor process failed.", exc_info=True)
                if not context.settled.is_set():
                    context.error = self._explained(error)
            finally:
                context.mark_left()

    async def _has_order(self) -> bool:
        while not (self._next or self._closing):
            self._ordered.clear()
            await self._ordered.wait()
        return not self._closing

    def _fits_next(self) -> bool:
        return self._next is not None and self.serves(self._next.plan)

    def _take_order(self) -> Context:
        context, self._next = self._next, None
        assert context
        return context

    @asynccontextmanager
    async def _launched(self, plan: Plan) -> AsyncIterator[Process[Any]]:
        self._spoiled, self._process_key = False, plan.process_key
        try:
            if self._simulated:
                async with self._adapter.launch(plan, _NOWHERE) as self._process:
                    yield self._process
                return
            await asyncio.shield(self._load())
            async with private_folder() as self._scratch:
                if self._adapter.profile.blocks_loop:
                    launch = launch_on_thread(self._adapter, plan, self._scratch)
                else:
                    launch = self._adapter.launch(plan, self._scratch)  # type: ignore[assignment]
                async with launch as self._process:
                    yield self._process
        finally:
            self._process = self._scratch = None

    async def _serve(self, process: Process[Any], context: Context) -> None:
        if self._scratch:
            context.temp = self._scratch.child("task-")
        with ExitStack() as watchdog:
            async with process.open(context.plan, context.temp) as context.connection:
                context.settled.set()
                await context.released.wait()
                if self._scratch:
                    timer = asyncio.get_running_loop().call_later(
                        _LEAVING, lambda: spawn(self._kill())
                    )
                    watchdog.callback(timer.cancel)
        if self._scratch and context.worked:
            await in_thread(context.temp.end_processes)
            await in_thread(context.temp.remove)
        elif self._scratch:
            context.temp.remove()
        context.mark_left()

    def _explained(self, error: Exception) -> Exception:
        if isinstance(error, AgentRuntimeError | VendorError):
            return error
        unavailable = AgentRuntimeUnavailableError(
            self._adapter.profile.kind,
            f"it did not start ({type(error).__name__}: {error}). Run `agent-runtime doctor`.",
        )
        unavailable.__cause__ = error
        return unavailable
