"""The runtime that an adapter becomes. Its methods work on asyncio and trio, from any thread."""

import asyncio
import dataclasses
import os
import threading
import uuid
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Self, TypeVar, Unpack

import anyio
import anyio.from_thread
import anyio.lowlevel

from .._concurrency.engine import engine
from .._interface.profile import CORE_FIELDS
from .._interface.protocols import Adapter
from .._values.availability import AgentCapabilities, RuntimeAvailability
from .._values.errors import UnsupportedTaskInputError
from .._values.kinds import AgentRuntimeKind
from .._values.result import AgentResult, OutputT
from .._values.task import AgentTask
from .bridge.agent_run import AgentRun
from .bridge.caller import Caller
from .execution import CANCELLED
from .options import RuntimeOptions, Settings
from .readiness import check, warm
from .service import Service

T = TypeVar("T")


class AdapterRuntime:
    def __init__(self, adapter: Adapter[Any], **options: Unpack[RuntimeOptions]) -> None:
        self.adapter = adapter
        self._settings = Settings(**options)
        # By process id: a forked child must neither use nor close its parent's processes.
        self._services: dict[int, Service] = {}
        self._entries = 0
        self._entering = threading.Lock()

    @property
    def kind(self) -> AgentRuntimeKind | str:
        return AgentRuntimeKind.coerce(self.adapter.profile.kind)

    @property
    def capabilities(self) -> AgentCapabilities:
        profile = self.adapter.profile
        return AgentCapabilities(
            fields=CORE_FIELDS | profile.fields,
            reasoning_efforts=profile.reasoning_efforts,
            tools=profile.tools,
            steering=profile.steering,
            limitations=profile.limitations,
        )

    def availability(self) -> RuntimeAvailability:
        """Look at the SDK's version and the login, with no process and no SDK import."""
        return self._service.diagnose(self.adapter.login())

    def validate(self, task: AgentTask[Any]) -> list[UnsupportedTaskInputError]:
        """Return every refusal of this task that needs no process."""
        return self._service.validate(task)

    async def check(self, task: AgentTask[Any] | None = None) -> RuntimeAvailability:
        """Start the binary, and try the login and the task's sandbox. No model is called."""
        state = await _on_engine(self._availability())
        return await _on_engine(check(self._service, state, task)) if state.available else state

    async def warm(self, task: AgentTask[Any]) -> None:
        """Prepare a process and a clean context for a task like this one, whatever its goal."""
        await _on_engine(warm(self._service, task))

    async def run(self, task: AgentTask[OutputT]) -> AgentResult[OutputT]:
        return await self.stream(task)._complete()

    def stream(self, task: AgentTask[OutputT]) -> AgentRun[OutputT]:
        return AgentRun(self._service, task)

    def run_sync(self, task: AgentTask[OutputT]) -> AgentResult[OutputT]:
        """Run from plain code, or from a notebook, whose own loop waits meanwhile."""
        try:
            anyio.lowlevel.current_token()
        except RuntimeError:
            pass
        else:
            with anyio.from_thread.start_blocking_portal() as portal:
                return portal.call(self.run, task)
        # With a factory, the runner leaves the thread's current loop as it is.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(self.run(task))

    async def cancel(self, task_id: str) -> bool:
        """Stop the runs of a task, queued ones too, and tell whether there were any."""
        return await _on_engine(self._stop_runs(task_id))

    def as_tool(
        self, name: str, description: str, task: AgentTask[Any]
    ) -> Callable[[str], Awaitable[str]]:
        """Return a function tool that runs `task` here, with the goal that another agent gives."""

        async def delegate(goal: str) -> str:
            result = await self.run(dataclasses.replace(task, goal=goal, task_id=uuid.uuid4().hex))
            return result.raise_for_failure().output

        delegate.__name__ = delegate.__qualname__ = name
        delegate.__doc__ = description
        return delegate

    async def aclose(self) -> None:
        """Stop all runs and end all processes. The runtime can be used again."""
        with anyio.CancelScope(shield=True):
            await _on_engine(self._close())

    def close(self) -> None:
        """The same as `aclose`, for code that uses `run_sync`."""
        engine().submit(self._close()).result()

    async def __aenter__(self) -> Self:
        self._count_entry(+1)
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        if self._count_entry(-1) == 0:
            await self.aclose()

    @property
    def _service(self) -> Service:
        pid = os.getpid()
        known = self._services.get(pid)
        return known or self._services.setdefault(pid, Service(self.adapter, self._settings))

    def _count_entry(self, step: int) -> int:
        with self._entering:
            self._entries += step
            if self._settings.reuse_process is None:
                self._service.warm = self._entries > 0
            return self._entries

    async def _availability(self) -> RuntimeAvailability:
        return self.availability()

    async def _stop_runs(self, task_id: str | None) -> bool:
        runs = [run for run in self._service.runs if task_id in (None, run.task.task_id)]
        for run in runs:
            run.stop.request(CANCELLED)
        for run in runs:
            await run.finished.wait()
        return bool(runs)

    async def _close(self) -> None:
        await self._stop_runs(None)
        await self._service.pool.close_idle()


async def _on_engine(work: Coroutine[Any, Any, T]) -> T:
    future = engine().submit(work)
    try:
        return await Caller().wait(future)
    finally:
        future.cancel()
