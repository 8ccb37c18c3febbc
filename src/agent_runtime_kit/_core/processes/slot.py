"""One vendor process, and the task that owns it from its launch to its end."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any

from ..._concurrency.blocking import in_thread
from ..._concurrency.states import Progress
from ..._concurrency.tasks import TaskOwner, contained
from ..._interface.job import Plan
from ..._interface.machine import Machine
from ..._interface.protocols import Adapter, Process
from ..._sandbox.layout import SandboxError
from ..._sandbox.scratch import Scratch
from ..._values.errors import AgentRuntimeError, AgentRuntimeUnavailableError
from ..._values.updates import VendorError
from .context import Context, ContextState
from .equipment import equip
from .own_loop import launch_on_own_loop

logger = logging.getLogger("agent_runtime_kit")

ORDERLY = 5.0  # Seconds for a vendor to close a context or to exit. After that it is killed.
_UNWINDING = 0.4  # Seconds for the adapter's code to end, once it is cancelled.


@dataclass(frozen=True)
class Launcher:
    adapter: Adapter[Any]
    machine: Machine
    load_sdk: Callable[[], Awaitable[None]]

    def launch(self, plan: Plan, scratch: Scratch) -> AbstractAsyncContextManager[Process[Any]]:
        if self.adapter.profile.blocks_loop:
            return launch_on_own_loop(self.adapter, plan, scratch)
        return self.adapter.launch(plan, scratch)


class SlotState(IntEnum):
    STARTING = auto()
    RUNNING = auto()
    ENDING = auto()
    ENDED = auto()


class Slot(Progress[SlotState]):
    """Opens one context after another in its process, for as long as the process allows that."""

    def __init__(
        self,
        launcher: Launcher,
        plan: Plan,
        *,
        replaces: "Slot | None",
        on_end: Callable[["Slot"], None],
    ) -> None:
        super().__init__(SlotState.STARTING)
        self.context: Context | None = None
        """The one that is ordered or open."""
        self._launcher = launcher
        self._process_key = plan.process_key
        self._equipped_key: object = None
        self._on_end = on_end
        self._process: Process[Any] | None = None
        self._scratch: Scratch | None = None
        self._contexts: deque[Context] = deque()  # Those that are not closed, oldest first.
        self._orders = asyncio.Semaphore(0)
        self._error: Exception | None = None
        self._tasks = TaskOwner()
        self._life = self._tasks.start(self._live(replaces))
        self._life.add_done_callback(lambda _: self._end())

    @property
    def reusable(self) -> bool:
        return self.state is SlotState.RUNNING and bool(self._process and self._process.reusable)

    def serves(self, plan: Plan) -> bool:
        """Tell whether this plan would find its process running."""
        return self.reusable and self.was_launched_for(plan)

    def was_launched_for(self, plan: Plan) -> bool:
        return self.state is SlotState.RUNNING and self._process_key == plan.process_key

    def order(self, plan: Plan) -> Context:
        self.release()
        self.context = Context(plan)
        self._contexts.append(self.context)
        self._orders.release()
        return self.context

    def release(self) -> None:
        context, self.context = self.context, None
        if context and context.state < ContextState.RELEASED:
            context.advance(ContextState.RELEASED)
            context.when_closed(self._force_after(ORDERLY).cancel)

    def close(self, grace: float) -> None:
        """Begin to end: in good order for `grace` seconds, and then by force."""
        if self.context and self.context.state is ContextState.ORDERED:
            self._life.cancel()
            grace = min(grace, _UNWINDING)
        self.release()
        self._must_end_within(grace)
        self._orders.release()

    async def _live(self, replaces: "Slot | None") -> None:
        try:
            if replaces:
                await replaces.reached(SlotState.ENDED)
                del replaces  # Or each slot would hold all before it.
            await self._launcher.load_sdk()
            async with self._launcher.machine.scratch() as self._scratch:
                await contained(self._run_process(self._scratch))
        except Exception as error:
            logger.debug("A vendor process failed.", exc_info=True)
            self._error = self._explained(error)

    async def _run_process(self, scratch: Scratch) -> None:
        async with AsyncExitStack() as launched:
            try:
                while await self._orders.acquire() and self.state < SlotState.ENDING:
                    if self._contexts[0].state is ContextState.ORDERED:
                        await self._serve(self._contexts[0], scratch, launched)
                    if self._contexts[0].state is ContextState.ORDERED:
                        break  # It needs another process. Its lease sees this one end.
                    self._contexts.popleft().closed()
                    if self._process and not self._process.reusable:
                        break
            finally:
                self._must_end_within(ORDERLY)

    async def _serve(self, context: Context, scratch: Scratch, launched: AsyncExitStack) -> None:
        temp = scratch.child("task-")
        # The first context starts the process, since a vendor may need to know its MCP tools.
        async with equip(self._launcher.adapter, context.plan, scratch, temp) as equipment:
            plan = equipment.plan
            if self._process is None:
                self._process = await launched.enter_async_context(
                    self._launcher.launch(plan, scratch)
                )
                self._equipped_key = plan.process_key
                self.advance(SlotState.RUNNING)
            if plan.process_key == self._equipped_key:  # A server's tools may have changed.
                async with self._process.open(plan, temp) as connection:
                    context.opened(connection, equipment, scratch, temp)
                    await context.reached(ContextState.RELEASED)
        if context.started_processes:
            await in_thread(temp.end_processes)
            await in_thread(temp.remove)
        else:
            temp.remove()

    def _must_end_within(self, seconds: float) -> None:
        self.advance(SlotState.ENDING)
        if self.state is SlotState.ENDING:
            timer = self._force_after(seconds)
            self._life.add_done_callback(lambda _: timer.cancel())

    def _force_after(self, seconds: float) -> asyncio.TimerHandle:
        loop = asyncio.get_running_loop()
        return loop.call_later(seconds, lambda: self._tasks.start(self._force()))

    async def _force(self) -> None:
        """Kill the processes. If the adapter's code hangs even then, go on without it."""
        self.advance(SlotState.ENDING)
        self._life.cancel()
        if self._scratch:
            await in_thread(self._scratch.end_processes)
        await asyncio.wait([self._life], timeout=_UNWINDING)
        self._life.cancel()
        self._end()

    def _end(self) -> None:
        self.advance(SlotState.ENDED)
        self._process = None
        while self._contexts:
            self._contexts.popleft().closed(self._error)
        self._on_end(self)

    def _explained(self, error: Exception) -> Exception:
        if isinstance(error, AgentRuntimeError | VendorError | SandboxError):
            return error
        unavailable = AgentRuntimeUnavailableError(
            self._launcher.adapter.profile.kind,
            f"it did not start ({type(error).__name__}: {error}). Run `agent-runtime doctor`.",
        )
        unavailable.__cause__ = error
        return unavailable
