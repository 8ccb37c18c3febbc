"""The runtime that hands a task on when the one before cannot serve it."""

import os
from collections.abc import Iterable
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, Self

import anyio

from ..._values.availability import AgentCapabilities, RuntimeAvailability
from ..._values.errors import AgentRuntimeUnavailableError, UnsupportedTaskInputError
from ..._values.result import OutputT
from ..._values.task import AgentTask
from ..active import ActiveWork
from ..bridge.caller import on_engine
from ..protocol import AgentRuntime
from ..run import AgentRun, Executor
from ..runtime import AdapterRuntime
from ..streaming import StreamingRuntime, block_on
from .chain import KIND, Chain, none_available, overall
from .execution import FallbackExecution


class FallbackRuntime(StreamingRuntime):
    """Runs a task on the first runtime, and hands it to the next if that one cannot serve it.

    That is when it is unavailable, or fails with `quota`, `rate_limit`, `server`, `connection` or
    `authentication`. There is one budget, one timeout, one event stream and one result.
    """

    def __init__(self, runtimes: Iterable[AgentRuntime]) -> None:
        given = list(runtimes) if isinstance(runtimes, Iterable) else []
        if not given or not all(isinstance(runtime, AgentRuntime) for runtime in given):
            raise (TypeError if given or isinstance(runtimes, AgentRuntime) else ValueError)(
                "Give FallbackRuntime a list of runtimes, in order: "
                "FallbackRuntime([get_runtime('first'), get_runtime('second')])."
            )
        nested = (r.runtimes if isinstance(r, FallbackRuntime) else [r] for r in given)
        self._chain = Chain(tuple(runtime for runtimes in nested for runtime in runtimes))
        # By process id: a forked child must not wait for its parent's runs.
        self._by_program: dict[int, ActiveWork] = {}

    @property
    def runtimes(self) -> tuple[AgentRuntime, ...]:
        """The runtimes, in the order in which they are tried."""
        return self._chain.runtimes

    @property
    def kind(self) -> str:
        """Always `fallback`. Events and `metadata["runtime"]` name the runtime at work."""
        return KIND

    @property
    def capabilities(self) -> AgentCapabilities:
        """What every one of the runtimes keeps."""
        return self._chain.capabilities()

    def availability(self) -> RuntimeAvailability:
        """Available if any runtime is. The message names those that are not."""
        return overall([runtime.availability() for runtime in self.runtimes])

    def validate(self, task: AgentTask[Any]) -> list[UnsupportedTaskInputError]:
        """Return the refusals of every runtime, so that none shows only in an outage."""
        return self._chain.refusals(task)

    async def check(self, task: AgentTask[Any] | None = None) -> RuntimeAvailability:
        """Check each runtime as its own `check` does. No model is called."""
        return overall(
            [
                await r.check(task) if isinstance(r, AdapterRuntime) else r.availability()
                for r in self.runtimes
            ]
        )

    async def warm(self, task: AgentTask[Any]) -> None:
        """Prepare a process on the first runtime that is available."""
        problems = []
        for runtime in self.runtimes:
            try:
                return await runtime.warm(task) if isinstance(runtime, AdapterRuntime) else None
            except AgentRuntimeUnavailableError as error:
                problems.append(error)
        raise none_available(problems)

    def stream(self, task: AgentTask[OutputT]) -> AgentRun[OutputT]:
        """Return a run of the task, to enter with `async with` and to read the events of."""
        execution = partial(FallbackExecution, self._chain, self._work)
        return AgentRun(Executor(KIND, self.capabilities.steering, execution), task)

    async def cancel(self, task_id: str) -> bool:
        """Stop the runs of a task, and tell whether there were any. None is handed on."""
        return await on_engine(self._work.cancel(task_id))

    async def aclose(self) -> None:
        """Stop all runs and close every runtime. It can be used again."""
        with anyio.CancelScope(shield=True):
            await on_engine(self._work.close(), cancellable=False)
            async with AsyncExitStack() as closing:
                for runtime in self.runtimes:
                    closing.push_async_callback(runtime.aclose)

    def close(self) -> None:
        """The same as `aclose`, for code that uses `run_sync`."""
        block_on(self.aclose)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as entered:
            for runtime in self.runtimes:
                await entered.enter_async_context(runtime)
            entered.pop_all()
        self._work.enter()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        """A runtime that is also inside a block of its own stays open."""
        with anyio.CancelScope(shield=True):
            if self._work.leave():
                await on_engine(self._work.close(), cancellable=False)
        async with AsyncExitStack() as leaving:
            for runtime in self.runtimes:
                leaving.push_async_callback(runtime.__aexit__, *exc_info)

    @property
    def _work(self) -> ActiveWork:
        return self._by_program.setdefault(os.getpid(), ActiveWork())
