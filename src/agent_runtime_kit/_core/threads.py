"""The kit's own threads. Every run is driven on one loop, the engine, away from the caller's."""

import asyncio
import contextvars
import os
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_background: set[asyncio.Task[Any]] = set()


class Worker:
    """An asyncio loop on a daemon thread."""

    def __init__(self, name: str) -> None:
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop):
            self.loop.run_forever()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        # A fresh context, or the caller's (its async library, its trace) would leak in.
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, self.loop)

    def stop(self) -> None:
        self.loop.call_soon_threadsafe(self.loop.stop)


_engines: dict[int, Worker] = {}  # By process id: a forked child has none of its parent's threads.
_starting = threading.Lock()


def engine() -> Worker:
    with _starting:
        if (pid := os.getpid()) not in _engines:
            _engines[pid] = Worker("agent-runtime")
        return _engines[pid]


if sys.platform != "win32":
    os.register_at_fork(
        before=_starting.acquire,
        after_in_parent=_starting.release,
        after_in_child=_starting.release,
    )


def in_thread(function: Callable[..., T], *args: Any) -> asyncio.Future[T]:
    """Run blocking code on a thread of its own, which neither a cancel nor exit waits for."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(as_plain_error(error))

    threading.Thread(target=work, name="agent-runtime-call", daemon=True).start()
    return asyncio.wrap_future(future)


def as_plain_error(error: BaseException) -> Exception:
    """SystemExit, StopIteration and the like would break the loop that awaits them."""
    plain = isinstance(error, Exception) and not isinstance(error, StopIteration)
    return error if plain and isinstance(error, Exception) else RuntimeError(repr(error))


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start a task that may be abandoned: it is kept alive, and its failure makes no noise."""
    task = asyncio.create_task(work)
    _background.add(task)
    task.add_done_callback(_background.discard)
    task.add_done_callback(hush)
    return task


def hush(done: asyncio.Future[Any]) -> None:
    """Keep asyncio from logging a failure that nobody awaits."""
    if not done.cancelled():
        done.exception()
