"""The way back from the engine to the caller's loop, on asyncio or trio."""

import asyncio
import contextvars
import inspect
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import Any, Generic, TypeVar

import anyio
import anyio.lowlevel

from ..._concurrency.blocking import in_thread
from ..._concurrency.tasks import as_plain_error, spawn

T = TypeVar("T")

_ITEMS_PER_CHECKPOINT = 64


class Caller:
    """Made on the caller's loop, and usable from any thread."""

    def __init__(self) -> None:
        self._loop: Any = anyio.lowlevel.current_token().native_token
        self._on_asyncio = isinstance(self._loop, asyncio.AbstractEventLoop)
        self.context = contextvars.copy_context()
        self.callbacks: set[anyio.Event] = set()
        """One for each async callback that is running, set when it has unwound."""

    def post(self, function: Callable[[], object]) -> None:
        schedule = self._loop.call_soon_threadsafe if self._on_asyncio else self._loop.run_sync_soon
        with suppress(RuntimeError):  # The caller's loop has ended.
            schedule(function)

    def start(self, function: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Start a task on the caller's loop, in no task group: it must not hold up a cancel."""
        if self._on_asyncio:
            self.post(lambda: self.context.copy().run(spawn, function()))
        else:
            from trio.lowlevel import spawn_system_task

            self.post(lambda: spawn_system_task(function, context=self.context.copy()))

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
        value = await in_thread(self.context.copy().run, function)
        return await self._call_async(lambda: value) if inspect.isawaitable(value) else value

    async def _call_async(self, function: Callable[[], Awaitable[T]]) -> T:
        future: Future[T] = Future()
        self.start(partial(self._settle, future, function))
        return await asyncio.wrap_future(future)

    async def _settle(self, future: Future[T], function: Callable[[], Awaitable[T]]) -> None:
        if future.cancelled():
            return
        unwound = anyio.Event()
        self.callbacks.add(unwound)
        with anyio.CancelScope() as scope, suppress(InvalidStateError):
            future.add_done_callback(lambda _: self.post(scope.cancel))
            try:
                value = await function()
            except BaseException as error:
                if not future.done():
                    future.set_exception(as_plain_error(error))
                if isinstance(error, KeyboardInterrupt | anyio.get_cancelled_exc_class()):
                    raise
            else:
                future.set_result(value)
            finally:
                self.callbacks.discard(unwound)
                unwound.set()


class Mailbox(Generic[T]):
    """Any thread puts, and one task on the caller's loop takes, until it is closed."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._items: deque[T] = deque()
        self._lock = threading.Lock()
        self._reader: anyio.Event | None = None
        self._closed = False
        self._taken = 0

    def put(self, item: T) -> None:
        if not self._closed:
            self._items.append(item)
            self._wake()

    def close(self) -> None:
        self._closed = True
        self._wake()

    def take_all(self) -> list[T]:
        return [self._items.popleft() for _ in range(len(self._items))]

    def _wake(self) -> None:
        with self._lock:
            reader, self._reader = self._reader, None
        if reader:
            self._caller.post(reader.set)

    def __aiter__(self) -> "Mailbox[T]":
        return self

    async def __anext__(self) -> T:
        self._taken += 1
        if self._taken % _ITEMS_PER_CHECKPOINT == 0:
            await anyio.lowlevel.checkpoint()
        while not self._items:
            with self._lock:
                closed = self._closed
                if self._items:
                    break
                if closed:
                    raise StopAsyncIteration
                reader = self._reader = anyio.Event()
            await reader.wait()
        return self._items.popleft()
