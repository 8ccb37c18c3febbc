"""Who is using a runtime: its `async with` blocks, and the work that `cancel` and `close` stop."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .._values.ending import CANCELLED
from .stopping import Phase, Stop


class ActiveWork:
    """`enter` and `leave` are for any thread. The rest is used on the engine."""

    def __init__(self) -> None:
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


async def cancel_and_wait(*stops: Stop) -> None:
    for stop in stops:
        stop.request(CANCELLED)
    for stop in stops:
        await stop.reached(Phase.FINISHED)
