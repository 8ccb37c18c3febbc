"""The runtime that an adapter becomes. Its methods work on asyncio and trio, from any thread."""

import os
from functools import partial
from typing import Any, ClassVar, Self, Unpack

import anyio

from .._concurrency.engine import engine
from .._interface.machine import Machine
from .._interface.profile import CORE_FIELDS
from .._interface.protocols import Adapter
from .._values.availability import AgentCapabilities, RuntimeAvailability
from .._values.errors import UnsupportedTaskInputError
from .._values.kinds import AgentRuntimeKind
from .._values.result import OutputT
from .._values.task import AgentTask
from . import readiness
from .bridge.caller import on_engine
from .execution import Execution
from .options import RuntimeOptions, Settings
from .resources import Resources
from .run import AgentRun, Executor
from .streaming import StreamingRuntime


class AdapterRuntime(StreamingRuntime):
    """Runs tasks on one agent. `get_runtime` returns one, and so can your own adapter.

    Its async methods work on asyncio and trio, from any thread, and many tasks can run at once.
    Inside `async with`, the vendor's processes stay warm between tasks.
    """

    machine_type: ClassVar[type[Machine]] = Machine
    """What the runs use of this computer."""

    def __init__(self, adapter: Adapter[Any], **options: Unpack[RuntimeOptions]) -> None:
        self.adapter = adapter
        """The part that speaks to the vendor. Programs that only run tasks do not need it."""
        self._settings = Settings(**options)
        # By process id: a forked child must neither use nor close its parent's processes.
        self._by_program: dict[int, Resources] = {}

    @property
    def kind(self) -> AgentRuntimeKind | str:
        """The runtime's full name, such as `claude-agent-sdk`, as events and errors give it."""
        return AgentRuntimeKind.coerce(self.adapter.profile.kind)

    @property
    def capabilities(self) -> AgentCapabilities:
        """The task fields that this runtime supports. It needs neither the SDK nor a login."""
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

    def stream(self, task: AgentTask[OutputT]) -> AgentRun[OutputT]:
        """Return a run of the task, to enter with `async with` and to read the events of."""
        profile, execution = self.adapter.profile, partial(Execution, self._resources)
        return AgentRun(Executor(profile.kind, profile.steering, execution), task)

    async def cancel(self, task_id: str) -> bool:
        """Stop the runs of a task, queued ones too, and tell whether there were any."""
        return await on_engine(self._resources.cancel(task_id))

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
