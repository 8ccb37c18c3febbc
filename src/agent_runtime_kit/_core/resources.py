"""What all runs of one runtime share, within one program."""

import asyncio
from functools import partial
from typing import Any

from .._concurrency.loading import load_in_thread
from .._concurrency.tasks import Once
from .._interface.machine import Machine
from .._interface.protocols import Adapter
from .active import ActiveWork
from .admission.admit import Admission, Admitted
from .options import Settings
from .processes.pool import Pool
from .processes.slot import Launcher

# Seconds. Beside an import, each system call that starts a binary or a request waits for the GIL.
_HEAD_START = 0.03


class Resources(ActiveWork):
    """`admission`, `enter` and `leave` are for any thread. The rest is used on the engine."""

    def __init__(self, adapter: Adapter[Any], settings: Settings, machine: Machine) -> None:
        super().__init__()
        self.profile = adapter.profile
        self.settings = settings
        self.machine = machine
        self.admission = Admission(adapter, settings, machine)
        self._sdk = Once(partial(load_in_thread, adapter.load))
        self._price_tables: dict[str | None, Once[None]] = {}
        self.pool = Pool(Launcher(adapter, machine, self._sdk.done), settings, self.keeps_processes)
        self.answered: set[str] = set()
        """The endpoints that have ever sent a reply, and so are worth waiting for."""

    def keeps_processes(self) -> bool:
        reuse = self.settings.reuse_process
        return self._users > 0 if reuse is None else reuse

    def price_table(self, admitted: Admitted) -> Once[None]:
        """Return the work of loading a task's prices, which the first to need them starts."""
        prices, provider, model = admitted.prices, admitted.provider, admitted.plan.job.model

        async def load() -> None:
            await self._sdk.done()
            await asyncio.sleep(_HEAD_START if provider else 0)
            await load_in_thread(prices.load, model)

        return self._price_tables.setdefault(provider, Once(load))

    async def close(self) -> None:
        await super().close()
        await self.pool.close_idle()
