"""What all runs of one runtime share, within one program."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from .._concurrency.loading import load_in_thread
from .._concurrency.tasks import Once
from .._interface.machine import Machine
from .._interface.protocols import Adapter
from .._values.ending import CANCELLED
from .accounting.pricing import PriceList
from .admission.admit import Admission
from .options import Settings
from .processes.pool import Pool
from .processes.slot import Launcher
from .stopping import Phase, Stop


class Resources:
    """`admission`, `enter` and `leave` are for any thread. The rest is used on the engine."""

    def __init__(self, adapter: Adapter[Any], settings: Settings, machine: Machine) -> None:
        self.profile = adapter.profile
        self.settings = settings
        self.machine = machine
        self.admission = Admission(adapter, settings, machine)
        self._sdk = Once(partial(load_in_thread, adapter.load))
        self._price_tables: dict[str | None, Once[None]] = {}
        self.pool = Pool(Launcher(adapter, machine, self._sdk.done), settings, self.keeps_processes)
        self.answered: set[str] = set()
        """The endpoints that have ever sent a reply, and so are worth waiting for."""
        self._active: dict[Stop, str | None] = {}
        self._users = 0
        self._counting = threading.Lock()

    def enter(self) -> None:
        with self._counting:
            self._users += 1

    def leave(self) -> bool:
        """Tell whether this was the last `async with` block."""
        with self._counting:
            self._users = max(0, self._users - 1)
            return self._users == 0

    def keeps_processes(self) -> bool:
        reuse = self.settings.reuse_process
        return self._users > 0 if reuse is None else reuse

    def price_table(self, prices: PriceList, provider: str | None, model: str | None) -> Once[None]:
        """Start loading the prices: after the SDK, so while its binary starts."""

        async def load() -> None:
            await self._sdk.done()
            await load_in_thread(prices.load, model)

        table = self._price_tables.setdefault(provider, Once(load))
        table.start()
        return table

    @contextmanager
    def active(self, stop: Stop, task_id: str | None = None) -> Iterator[None]:
        """List some work, so that `cancel` and `close` find it."""
        self._active[stop] = task_id
        try:
            yield
        finally:
            del self._active[stop]
            stop.advance(Phase.FINISHED)

    async def cancel(self, task_id: str) -> bool:
        stops = [stop for stop, name in self._active.items() if name and name == task_id]
        await cancel_and_wait(*stops)
        return bool(stops)

    async def close(self) -> None:
        await cancel_and_wait(*self._active)
        await self.pool.close_idle()


async def cancel_and_wait(*stops: Stop) -> None:
    for stop in stops:
        stop.request(CANCELLED)
    for stop in stops:
        await stop.reached(Phase.FINISHED)
