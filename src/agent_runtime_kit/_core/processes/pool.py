"""Leases on vendor processes: exclusive, capped, prepared ahead and expired when idle."""

import asyncio
from collections import deque
from dataclasses import dataclass
from typing import Any

from ..._concurrency.loading import load_in_thread
from ..._concurrency.tasks import spawn
from ..._interface.job import Plan
from ..._interface.protocols import Adapter, Connection
from ..options import Settings
from .slot import Context, Slot

ORDERLY = 5.0  # Seconds for a process to end by itself: after a run, and after a stop.
HURRIED = 0.3
# A spare starts once the task that prompted it is waiting for its model, not competing with it.
_SPARE_DELAY = 0.06


@dataclass
class Lease:
    slot: Slot
    context: Context
    prepared_ahead: bool
    counted: bool

    async def connect(self) -> Connection:
        await self.context.settled.wait()
        if self.prepared_ahead and not (self.context.connection and self.context.connection.alive):
            self.context = self.slot.order(self.context.plan, new_process=True)
            await self.context.settled.wait()
        if not self.context.connection:
            raise self.context.error or RuntimeError("The process was closed while it started.")
        return self.context.connection


class Pool:
    """Used on the engine only."""

    def __init__(self, adapter: Adapter[Any], settings: Settings) -> None:
        self._adapter = adapter
        self._settings = settings
        self._free = asyncio.Semaphore(settings.max_processes)
        self._slots: set[Slot] = set()
        self._idle: dict[Slot, asyncio.TimerHandle] = {}  # Longest idle first, with its expiry.
        self._promised: set[Slot] = set()  # Prepared by warm().
        self._recent: deque[Plan] = deque(maxlen=32)
        self._spare_timers: set[asyncio.TimerHandle] = set()
        self._closing: set[asyncio.Task[None]] = set()
        self._loading: asyncio.Future[None] | None = None

    async def acquire(self, plan: Plan, *, warm: bool, nested: bool = False) -> Lease:
        """Wait for a slot. A run inside another's tool does not: the other may hold the last."""
        if not nested:
            await self._free.acquire()
        slot = self._prepared(plan)
        lease = self._lease(
            slot or self._slot_for(plan), plan, ahead=bool(slot), counted=not nested
        )
        if warm and _can_prepare(plan) and not self._adapter.profile.simulated:
            # Only a job that has come twice is worth a spare.
            if plan in self._recent:
                self._schedule_spare(plan)
            else:
                self._recent.append(plan)
        return lease

    async def release(self, lease: Lease, *, keep: bool, grace: float = ORDERLY) -> None:
        """Return once nothing that the task started is left."""
        try:
            if keep and len(self._slots) <= self._settings.max_processes:
                lease.slot.release()
                if lease.context.worked:
                    await asyncio.wait([lease.context.left])
                self._rest(lease.slot)
            else:
                await self._close(lease.slot, grace)
        finally:
            if lease.counted:
                self._free.release()

    async def prepare(self, plan: Plan) -> None:
        """Open a context for a task that is to come."""
        await self._free.acquire()
        lease = self._lease(self._slot_for(plan), plan, ahead=False, counted=True)
        try:
            await lease.connect()
        except BaseException:
            await self.release(lease, keep=False, grace=HURRIED)
            raise
        self._promised.add(lease.slot)
        self._rest(lease.slot)
        self._free.release()

    async def close_idle(self) -> None:
        """End the idle processes, and wait for those that are ending already."""
        while self._spare_timers:
            self._spare_timers.pop().cancel()
        self._recent.clear()
        await asyncio.gather(*(self._close(self._wake(slot), ORDERLY) for slot in [*self._idle]))
        if self._closing:
            await asyncio.wait(self._closing, timeout=ORDERLY)

    def _lease(self, slot: Slot, plan: Plan, *, ahead: bool, counted: bool) -> Lease:
        self._wake(slot)
        context = slot.context if ahead and slot.context else slot.order(plan)
        return Lease(slot, context, ahead or slot.serves(plan), counted)

    def _prepared(self, plan: Plan) -> Slot | None:
        spares = [s for s in self._idle if s.context and s.context.plan == plan]
        return max(spares, key=lambda s: bool(s.context and s.context.connection), default=None)

    def _slot_for(self, plan: Plan) -> Slot:
        """Prefer a running process, then an empty place, and last take one from another job."""
        unpromised = [slot for slot in self._idle if slot not in self._promised]
        running = [slot for slot in unpromised if slot.serves(plan)]
        if running:
            return min(running, key=lambda slot: slot.context is not None)
        if len(self._slots) >= self._settings.max_processes and self._idle:
            return next((slot for slot in unpromised if slot.vacant), [*unpromised, *self._idle][0])
        slot = Slot(self._adapter, self._load)
        self._slots.add(slot)
        return slot

    def _schedule_spare(self, plan: Plan) -> None:
        def prepare() -> None:
            self._spare_timers.discard(timer)
            empty = [slot for slot in self._idle if slot.context is None]
            slot = next((slot for slot in empty if slot.serves(plan)), None)
            if slot is None and not self._prepared(plan):
                slot = next((slot for slot in empty if slot.vacant), None)
                if slot is None and len(self._slots) < self._settings.max_processes:
                    slot = Slot(self._adapter, self._load)
                    self._slots.add(slot)
            if slot:
                self._wake(slot).order(plan)
                self._rest(slot)

        timer = asyncio.get_running_loop().call_later(_SPARE_DELAY, prepare)
        self._spare_timers.add(timer)

    def _rest(self, slot: Slot) -> None:
        def expire() -> None:
            closing = spawn(self._close(self._wake(slot), ORDERLY))
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)

        loop = asyncio.get_running_loop()
        self._idle[slot] = loop.call_later(self._settings.idle_timeout, expire)

    def _wake(self, slot: Slot) -> Slot:
        if expiry := self._idle.pop(slot, None):
            expiry.cancel()
        self._promised.discard(slot)
        return slot

    async def _close(self, slot: Slot, grace: float) -> None:
        try:
            await slot.close(grace)
        finally:
            self._slots.discard(slot)

    def _load(self) -> asyncio.Future[None]:
        if self._loading is None or (self._loading.done() and self._loading.exception()):
            self._loading = spawn(load_in_thread(self._adapter.load))
        return self._loading


def _can_prepare(plan: Plan) -> bool:
    """A session may change meanwhile, and an MCP server must not start for no task."""
    return plan.job.session_id is None and not plan.job.mcp_servers
