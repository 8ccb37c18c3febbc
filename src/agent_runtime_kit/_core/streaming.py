"""The ways to run a task that a runtime has once it can stream one."""

import asyncio
import dataclasses
import uuid
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import anyio
import anyio.from_thread
import anyio.lowlevel

from .._values.errors import UnsupportedTaskInputError
from .._values.result import AgentResult, OutputT
from .._values.task import AgentTask
from .run import AgentRun

T = TypeVar("T")


class StreamingRuntime(ABC):
    @abstractmethod
    def stream(self, task: AgentTask[OutputT]) -> AgentRun[OutputT]:
        """Return a run of the task, to enter with `async with` and to read the events of."""

    @abstractmethod
    def validate(self, task: AgentTask[Any]) -> list[UnsupportedTaskInputError]:
        """Return every refusal of this task that needs no process."""

    async def run(self, task: AgentTask[OutputT]) -> AgentResult[OutputT]:
        """Run a task to its end. Any failure after the agent has started is in the result.

        Before that, it raises `UnsupportedTaskInputError` or `AgentRuntimeUnavailableError`.
        """
        return await self.stream(task).without_events()

    def run_sync(self, task: AgentTask[OutputT]) -> AgentResult[OutputT]:
        """Do what `run` does from plain code, or from a notebook, whose loop waits meanwhile."""
        return block_on(lambda: self.run(task))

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


def block_on(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    try:
        anyio.lowlevel.current_token()
    except RuntimeError:
        pass
    else:
        with anyio.from_thread.start_blocking_portal() as portal:
            value: T = portal.call(work)
            return value
    # With a factory, the runner leaves the thread's current loop as it is.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(work())
