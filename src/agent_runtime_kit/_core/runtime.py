"""The runtime that an adapter becomes. Its methods work on asyncio and trio, from any thread."""

import asyncio
import dataclasses
import os
import uuid
from collections.abc import Awaitable, Callable
from typing import Any, ClassVar, Self, Unpack

import anyio
import anyio.from_thread
import anyio.lowlevel

from .._concurrency.engine import engine
from .._interface.machine import Machine
from .._interface.profile import CORE_FIELDS
from .._interface.protocols import Adapter
from .._values.availability import AgentCapabilities, RuntimeAvailability
from .._values.errors import UnsupportedTaskInputError
from .._values.kinds import AgentRuntimeKind
from .._values.result import AgentResult, OutputT
from .._values.task import AgentTask
from . import readiness
from .bridge.caller import on_engine
from .options import RuntimeOptions, Settings
from .resources import Resources
from .run import AgentRun


class AdapterRuntime:
    """A whole runtime, made of an adapter and the kit's core."""

    machine_type: ClassVar[type[Machine]] = Machine
    """What the runs use of this computer."""

    def __init__(self, adapter: Adapter[Any], **options: Unpack[RuntimeOptions]) -> None:
        self.adapter = adapter
        self._settings = Settings(**options)
        # By process id: a forked child must neither use nor close its parent's processes.
        self._by_program: dict[int, Resources] = {}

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
            subagents=profile.subagents,
        )

    def availability(self) -> RuntimeAvailability:
        """Look at the SDK's version and the login, with no process and no SDK import."""
        return self._resources.admission.availability()

    def validate(self, task: AgentTask[Any]) -> list[UnsupportedTaskInputError]:
        """Return every refusal of this task that needs no process."""
        return self._resources.admission.refusals(task)

    async def check(self, task: AgentTask[Any] | None = None) -> RuntimeAvailability:
        """Start the binary, and try the login and the task's sandbox. No model is called."""
        return await on_engine(readiness.check(self._resources, self.availability, task))

    async def warm(self, task: AgentTask[Any]) -> None:
        """Prepare a process and a clean context for a task like this one, whatever its goal."""
        await on_engine(readiness.warm(self._resources, task))

    async def run(self, task: AgentTask[OutputT]) -> AgentResult[OutputT]:
        """Run a task to its end. A refusal raises, and any later failure is in the result."""
        return await self.stream(task).without_events()

    def stream(self, task: AgentTask[OutputT]) -> AgentRun[OutputT]:
        """Return a run of the task, to enter with `async with` and to read the events of."""
        return AgentRun(self._resources, task)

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
        return await on_engine(self._resources.cancel(task_id))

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
            await on_engine(self._resources.close(), cancellable=False)

    def close(self) -> None:
        """The same as `aclose`, for code that uses `run_sync`."""
        engine().submit(self._resources.close()).result()

    async def __aenter__(self) -> Self:
        self._resources.enter()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        if self._resources.leave():
            await self.aclose()

    @property
    def _resources(self) -> Resources:
        pid = os.getpid()
        return self._by_program.get(pid) or self._by_program.setdefault(
            pid, Resources(self.adapter, self._settings, self.machine_type())
        )
