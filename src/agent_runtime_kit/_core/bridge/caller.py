"""The way between the engine and the caller's loop, on asyncio or trio."""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import anyio
import anyio.lowlevel

from ..._concurrency.blocking import in_thread
from ..._concurrency.engine import engine
from ..._concurrency.tasks import TaskOwner, as_plain_error

T = TypeVar("T")


async def on_engine(work: Coroutine[Any, Any, T], *, cancellable: bool = True) -> T:
    """Await work on the engine, from the caller's loop."""
    future = engine().submit(work)
    try:
        return await Caller().wait(future)
    finally:
        if cancellable:
            future.cancel()


class Caller:
    """Made on the caller's loop, and usable from any thread."""

    def __init__(self) -> None:
        self._loop: Any = anyio.lowlevel.current_token().native_token
        self._on_asyncio = isinstance(self._loop, asyncio.AbstractEventLoop)
        self._context = contextvars.copy_context()
        self._tasks = TaskOwner()
        self._callbacks: set[anyio.Event] = set()  # One for each async callback that is running.

    def set_variable(self, variable: contextvars.ContextVar[T], value: T) -> None:
        """Set a variable for the callbacks and sinks that start from now on."""
        self._context.run(variable.set, value)

    def value_of(self, variable: contextvars.ContextVar[T]) -> T | None:
        """Return what a variable held where the run was started."""
        return self._context.get(variable)

    def post(self, function: Callable[[], object]) -> None:
        schedule = self._loop.call_soon_threadsafe if self._on_asyncio else self._loop.run_sync_soon
        with suppress(RuntimeError):  # The caller's loop has ended.
            schedule(function)

    def start(self, function: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Start a task on the caller's loop, in no task group: it must not hold up a cancel."""
        if self._on_asyncio:
            self.post(lambda: self._context.copy().run(self._tasks.start, function()))
        else:
            from trio.lowlevel import spawn_system_task

            self.post(lambda: spawn_system_task(function, context=self._context.copy()))

    async def wait(self, future: Future[T]) -> T:
        """Await the engine's work from the caller's loop. Cancelling leaves the work running."""
        await self.settled(future)
        return future.result()

    async def settled(self, future: Future[Any]) -> None:
        if not future.done():
            done = anyio.Event()
            future.add_done_callback(lambda _: self.post(done.set))
            await done.wait()

    async def call(self, function: Callable[[], Any], *, is_async: bool = False) -> Any:
        """Run the caller's code from the engine: async on the caller's loop, sync on a thread."""
        if is_async or inspect.iscoroutinefunction(function):
            return await self._call_async(function)
        value = await in_thread(self._context.copy().run, function)
        return await self._call_async(lambda: value) if inspect.isawaitable(value) else value

    async def callbacks_unwound(self, patience: float) -> None:
        if self._callbacks:
            with anyio.move_on_after(patience, shield=True):
                for unwound in list(self._callbacks):
                    await unwound.wait()

    def must_propagate(self, error: BaseException) -> bool:
        """Tell whether an error that left the caller's code is its loop's business.

        Any other would end a task of ours, and on trio the whole program with it.
        """
        if not self._on_asyncio:
            return isinstance(error, GeneratorExit | anyio.get_cancelled_exc_class())
        if isinstance(error, asyncio.CancelledError):
            task = asyncio.current_task()
            return task is None or task.cancelling() > 0
        return isinstance(error, GeneratorExit | KeyboardInterrupt)

    async def _call_async(self, function: Callable[[], Awaitable[T]]) -> T:
        future: Future[T] = Future()
        self.start(partial(self._settle, future, function))
        return await asyncio.wrap_future(future)

    async def _settle(self, future: Future[T], function: Callable[[], Awaitable[T]]) -> None:
        if future.cancelled():
            return
        unwound = anyio.Event()
        self._callbacks.add(unwound)
        with anyio.CancelScope() as scope, suppress(InvalidStateError):
            future.add_done_callback(lambda _: self.post(scope.cancel))
            try:
                value = await function()
            except BaseException as error:
                if not future.done():
                    future.set_exception(as_plain_error(error))
                if self.must_propagate(error):
                    raise
            else:
                future.set_result(value)
            finally:
                self._callbacks.discard(unwound)
                unwound.set()
