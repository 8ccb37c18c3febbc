"""Gives each process of an adapter whose SDK blocks a thread and a loop of its own."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, TypeVar

from ..._concurrency.engine import LoopThread, engine
from ..._concurrency.tasks import contained
from ..._interface.job import Plan, Prompt
from ..._interface.protocols import Adapter, Connection, Host, Process, Session
from ..._interface.tools import ToolOutput
from ..._sandbox.scratch import Scratch
from ..._values.permissions import ToolCall
from ..._values.updates import Answer, Update

T = TypeVar("T")
_Step = tuple[Callable[[], Awaitable[Any]], Future[Any]]


@asynccontextmanager
async def launch_on_own_loop(
    adapter: Adapter[Any], plan: Plan, scratch: Scratch
) -> AsyncIterator[Process[Any]]:
    owner = _Owner()
    try:
        async with owner.enter(adapter.launch(plan, scratch)) as process:
            yield _Process(owner, process)
    finally:
        owner.close()


class _Owner:
    """One task on the thread's loop, which enters and leaves the adapter's contexts."""

    def __init__(self) -> None:
        self.thread = LoopThread("agent-runtime-vendor")
        self._steps: asyncio.Queue[_Step] = asyncio.Queue()
        self._serving = self.thread.submit(self._serve())

    def close(self) -> None:
        self._serving.cancel()
        self.thread.stop()

    async def _serve(self) -> None:
        while True:
            step, future = await self._steps.get()
            try:
                future.set_result(await contained(step()))
            except Exception as error:
                future.set_exception(error)

    def _do(self, step: Callable[[], Awaitable[T]]) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        self.thread.loop.call_soon_threadsafe(self._steps.put_nowait, (step, future))
        return future

    @asynccontextmanager
    async def enter(self, context: AbstractAsyncContextManager[T]) -> AsyncIterator[T]:
        # Entering is never cancelled, since an SDK may then leak the process that it was starting.
        entered = self._do(context.__aenter__)

        async def leave() -> None:
            if not entered.exception():
                await context.__aexit__(None, None, None)

        try:
            yield await asyncio.wrap_future(entered)
        except BaseException:
            with suppress(Exception):
                await asyncio.wrap_future(self._do(leave))
            raise
        await asyncio.wrap_future(self._do(leave))


class _Process:
    def __init__(self, owner: _Owner, inner: Process[Any]) -> None:
        self._owner = owner
        self._inner = inner

    @property
    def reusable(self) -> bool:
        return self._inner.reusable

    @asynccontextmanager
    async def open(self, plan: Plan, temp: Scratch) -> AsyncIterator[Connection]:
        async with self._owner.enter(self._inner.open(plan, temp)) as connection:
            yield _Connection(self._owner.thread, connection)


class _Connection:
    def __init__(self, thread: LoopThread, inner: Connection) -> None:
        self._thread = thread
        self._inner = inner

    @property
    def session(self) -> Session:
        return self._inner.session

    @property
    def alive(self) -> bool:
        return self._inner.alive

    async def turn(self, prompt: Prompt, host: Host) -> Answer:
        return await self._thread.call(contained(self._inner.turn(prompt, _Host(host))))

    async def steer(self, text: str) -> bool:
        return await self._thread.call(contained(self._inner.steer(text)))

    async def interrupt(self) -> None:
        await self._thread.call(contained(self._inner.interrupt()))


class _Host:
    def __init__(self, inner: Host) -> None:
        self._engine = engine()
        self._inner = inner

    def report(self, update: Update) -> None:
        self._engine.loop.call_soon_threadsafe(self._inner.report, update)

    async def permit(self, call: ToolCall) -> str | None:
        return await self._engine.call(self._inner.permit(call))

    async def call_tool(self, call: ToolCall) -> ToolOutput:
        return await self._engine.call(self._inner.call_tool(call))

    async def may_continue(self) -> bool:
        return await self._engine.call(self._inner.may_continue())
