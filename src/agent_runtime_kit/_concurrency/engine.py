"""The engine: one asyncio loop on a thread of the kit's, which drives every run."""

import asyncio
import contextvars
import os
import sys
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


class LoopThread:
    """An asyncio loop on a daemon thread."""

    def __init__(self, name: str) -> None:
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop):
            self.loop.run_forever()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Start work from any thread. Whoever holds the future owns it."""
        # A fresh context, or the caller's (its async library, its trace) would leak in.
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, self.loop)

    async def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Await work on this loop from another asyncio loop."""
        return await asyncio.wrap_future(self.submit(work))

    def stop(self) -> None:
        self.loop.call_soon_threadsafe(self.loop.stop)


# By process id: a forked child has none of its parent's threads.
_engines: dict[int, LoopThread] = {}
_starting = threading.Lock()


def engine() -> LoopThread:
    with _starting:
        if (pid := os.getpid()) not in _engines:
            _engines[pid] = LoopThread("agent-runtime")
        return _engines[pid]


if sys.platform != "win32":
    os.register_at_fork(
        before=_starting.acquire,
        after_in_parent=_starting.release,
        after_in_child=_starting.release,
    )
