"""Every asyncio task of the kit has an owner, which sees its failure."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Generic, TypeVar

import anyio

T = TypeVar("T")

logger = logging.getLogger("agent_runtime_kit")

# asyncio holds tasks weakly, and one that ignores its cancellation outlives its owner.
_unfinished: set[asyncio.Task[Any]] = set()
_CLEANING_UP = 1.0


def _log(error: BaseException) -> None:
    logger.error("A background task failed.", exc_info=error)


class TaskOwner:
    """Starts tasks and passes each failure to `on_failure`, which by default logs it.

    Unlike a task group, it lets the other tasks go on, and waits for none without a limit.
    """

    def __init__(self, on_failure: Callable[[BaseException], None] = _log) -> None:
        self._on_failure = on_failure
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run a coroutine in the background on the current loop, and return its task."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        _unfinished.add(task)
        task.add_done_callback(self._finished)
        return task

    def cancel(self) -> None:
        """Cancel every task that is still running. Use `wait` to let them end."""
        for task in self._tasks:
            task.cancel()

    async def wait(self, timeout: float) -> None:
        """Return when the present tasks have ended, or after `timeout` seconds."""
        if pending := [task for task in self._tasks if not task.done()]:
            await asyncio.wait(pending, timeout=timeout)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        _unfinished.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._on_failure(error)


class Once(Generic[T]):
    """Work that many wait for, done once. After a failure, the next to ask starts it again."""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, T]]) -> None:
        self._work = work
        self._task: asyncio.Task[T] | None = None
        self._owner = TaskOwner(self._forget)

    def start(self) -> asyncio.Task[T]:
        self._task = self._task or self._owner.start(self._work())
        return self._task

    async def done(self) -> T:
        return await asyncio.shield(self.start())

    def _forget(self, error: BaseException) -> None:
        logger.debug("Shared work failed. Those who wait for it get the error.", exc_info=error)
        self._task = None


async def in_cancel_scope(work: Coroutine[Any, Any, T]) -> T:
    """Await work that is cancelled in anyio's way, so that its clean-up runs to the end.

    The HTTP client shields the closing of connections, but not from asyncio's own cancellation.
    """
    scope, owner = anyio.CancelScope(), TaskOwner(lambda error: None)  # We await its result.

    async def scoped() -> T:
        with scope:
            return await work
        raise asyncio.CancelledError

    try:
        return await asyncio.shield(owner.start(scoped()))
    finally:
        scope.cancel()
        await owner.wait(_CLEANING_UP)


async def contained(work: Awaitable[T]) -> T:
    """Await an adapter's code. Its SystemExit, or a cancellation of its own making, is an error."""
    try:
        return await work
    except (asyncio.CancelledError, SystemExit, KeyboardInterrupt) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        raise as_plain_error(error) from error


def as_plain_error(error: BaseException) -> Exception:
    """SystemExit, StopIteration and the like would break the loop that awaits them."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    return RuntimeError(repr(error))
