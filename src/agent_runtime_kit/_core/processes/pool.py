"""Leases on vendor processes: exclusive, capped, prepared ahead and expired when idle."""

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto

from ..._concurrency.tasks import TaskOwner
from ..._interface.job import Plan
from ..._values.result import ErrorKind
from ..._values.updates import VendorError
from ..options import Settings
from .context import Context, ContextState
from .slot import ORDERLY, Launcher, Slot, SlotState

_HURRIED = 0.3  # Seconds for a process to end by itself after a stop.
# A spare starts once the task that prompted it is waiting for its model, not competing with it.
_SPARE_DELAY = 0.06


class Outcome(Enum):
    """What a lease's holder leaves behind."""

    UNKNOWN = auto()
    """A stop or a failure. The process may be in any state, so it ends."""
    DONE = auto()
    """The task ended well. The process can serve another."""
    PREPARED = auto()
    """The context is unused, and waits for its task."""


class Lease:
    def __init__(self, slot: Slot, plan: Plan, replace: Callable[[Slot, Plan], Slot]) -> None:
        self.slot = slot
        self.outcome = Outcome.UNKNOWN
        self.is_repeat = False
        """The same job has come before, so it may well come again."""
        self._was_waiting = slot.context is not None or slot.state is not SlotState.STARTING
        self.context: Context = slot.context or slot.order(plan)
        self._replace = replace

    async def connect(self, patience: float) -> None:
        """Wait until `context` is open. A process that broke while it was idle is replaced."""
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await self.context.reached(ContextState.OPEN)
                if self._was_waiting and not self.context.usable:
                    self.slot = self._replace(self.slot, self.context.plan)
                    self.context = self.slot.order(self.context.plan)
                    await self.context.reached(ContextState.OPEN)
        if self.context.state is not ContextState.OPEN:
            raise self.context.error or VendorError(
                ErrorKind.PROCESS,
                f"The agent's process did not start within {patience:g} seconds. Run "
                "`agent-runtime doctor`.",
            )

    def end_with(self, outcome: Outcome) -> None:
        self.outcome = outcome


@dataclass(frozen=True)
class _Idle:
    expiry: asyncio.TimerHandle
    promised: bool
    """It was prepared on request, so another job takes it only as a last resort."""


class Pool:
    """Used on the engine only."""

    def __init__(
        self, launcher: Launcher, settings: Settings, keeps_processes: Callable[[], bool]
    ) -> None:
        self._launcher = launcher
        self._settings = settings
        self._keeps_processes = keeps_processes
        self._queues = defaultdict[int, asyncio.Semaphore](
            lambda: asyncio.Semaphore(settings.max_processes)
        )
        self._slots: set[Slot] = set()  # Without those that another is about to replace.
        self._idle: dict[Slot, _Idle] = {}  # Longest idle first.
        self._recent: deque[Plan] = deque(maxlen=32)
        self._spares = TaskOwner()
        self._closing = TaskOwner()

    def queue(self, depth: int) -> asyncio.Semaphore:
        """Hold this while you hold a lease.

        Each depth of nesting has its own queue, since a run may wait for one that its tool started.
        """
        return self._queues[depth]

    @asynccontextmanager
    async def lease(self, plan: Plan, *, fresh: bool = False) -> AsyncIterator[Lease]:
        """When the block has ended, nothing that the task started is left.

        With `fresh`, a context that was prepared ahead is left for another task.
        """
        slot = (None if fresh else self._prepared(plan)) or self._slot_for(plan)
        self._wake(slot)
        lease = Lease(slot, plan, self._new_slot)
        try:
            yield lease
        finally:
            await self._take_back(lease)

    def look_ahead(self, lease: Lease) -> None:
        """Get ready for the task after this one. A one-off task pays for no spare context."""
        plan = lease.context.plan
        # A session may change meanwhile, and an MCP server must not start for no task.
        if not self._keeps_processes() or plan.job.session_id or plan.job.mcp_servers:
            return
        if plan in self._recent:
            lease.is_repeat = True
            self._spares.start(self._prepare_spare(plan))
            return
        self._recent.append(plan)
        is_new = lease.slot.state is SlotState.STARTING
        if is_new and len(self._recent) > self._settings.max_processes:
            self._spares.start(self._make_room(lease.context))

    async def close_idle(self) -> None:
        """End the idle processes, and wait for those that are ending already."""
        self._spares.cancel()
        self._recent.clear()
        for slot in self._idle:
            self._close(slot)
        await self._closing.wait(2 * ORDERLY)

    async def _take_back(self, lease: Lease) -> None:
        slot, outcome = lease.slot, lease.outcome
        has_room = len(self._slots) <= self._settings.max_processes
        if outcome is Outcome.UNKNOWN or not (has_room and self._keeps_processes()):
            await asyncio.wait(
                [self._close(slot, _HURRIED if outcome is Outcome.UNKNOWN else ORDERLY)]
            )
            return
        if outcome is Outcome.DONE:
            slot.release()
            if lease.context.started_processes:
                await lease.context.reached(ContextState.CLOSED)
            if lease.is_repeat and not slot.reusable:  # Such as one whose sandbox a tool has used.
                self.look_ahead(lease)
        self._rest(slot, promised=outcome is Outcome.PREPARED)

    def _prepared(self, plan: Plan) -> Slot | None:
        spares = {s: s.context.state for s in self._idle if s.context and s.context.plan == plan}
        return max(spares, key=lambda slot: spares[slot] is ContextState.OPEN, default=None)

    def _slot_for(self, plan: Plan) -> Slot:
        """Prefer a running process, then an empty place, and last take one from another job."""
        running = [s for s, idle in self._idle.items() if s.serves(plan) and not idle.promised]
        if running:
            slot = min(running, key=lambda slot: slot.context is not None)
            slot.release()
            return slot
        if len(self._slots) < self._settings.max_processes or not self._idle:
            return self._new_slot(None, plan)
        least_useful = min(self._idle, key=lambda s: (not _is_spent(s), self._idle[s].promised))
        # Some processes can tell that they are reusable only once their last context has closed.
        if least_useful.context is None and least_useful.was_launched_for(plan):
            return least_useful
        return self._new_slot(least_useful, plan)

    def _new_slot(self, replaces: Slot | None, plan: Plan) -> Slot:
        if replaces:
            self._forget(replaces)
            self._close(replaces)
        slot = Slot(self._launcher, plan, replaces=replaces, on_end=self._forget)
        self._slots.add(slot)
        return slot

    async def _prepare_spare(self, plan: Plan) -> None:
        await asyncio.sleep(_SPARE_DELAY)
        slot = next((s for s in self._idle if s.context is None and s.serves(plan)), None)
        if slot is None and not self._prepared(plan):
            spent = next(filter(_is_spent, self._idle), None)
            if spent or len(self._slots) < self._settings.max_processes:
                slot = self._new_slot(spent, plan)
        if slot:
            slot.order(plan)
            self._rest(slot, promised=False)

    async def _make_room(self, context: Context) -> None:
        """If each job needs a process of its own, the next should not wait for an old one's end."""
        await context.reached(ContextState.OPEN)
        await asyncio.sleep(_SPARE_DELAY)
        if len(self._slots) >= self._settings.max_processes and not any(map(_is_spent, self._idle)):
            unclaimed = (s for s, idle in self._idle.items() if not idle.promised and not s.context)
            if longest_idle := next(unclaimed, None):
                self._close(longest_idle)

    def _rest(self, slot: Slot, *, promised: bool) -> None:
        self._wake(slot)
        if slot.state is not SlotState.ENDED:
            # It stays listed while it ends, so that a new process can wait for its place.
            expiry = asyncio.get_running_loop().call_later(
                self._settings.idle_timeout, self._close, slot
            )
            self._idle[slot] = _Idle(expiry, promised)

    def _close(self, slot: Slot, grace: float = ORDERLY) -> asyncio.Task[None]:
        slot.close(grace)
        return self._closing.start(slot.reached(SlotState.ENDED))

    def _wake(self, slot: Slot) -> None:
        if idle := self._idle.pop(slot, None):
            idle.expiry.cancel()

    def _forget(self, slot: Slot) -> None:
        self._wake(slot)
        self._slots.discard(slot)


def _is_spent(slot: Slot) -> bool:
    """Tell whether a slot has nothing more to give, and is only waiting for its end."""
    return slot.context is None and not slot.reusable
