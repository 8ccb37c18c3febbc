"""What every runtime offers, built on an adapter or not."""

from typing import Protocol, Self, runtime_checkable

from .._values.availability import AgentCapabilities, RuntimeAvailability
from .._values.result import AgentResult, OutputT
from .._values.task import AgentTask


@runtime_checkable
class AgentRuntime(Protocol):
    """The least that every runtime offers. Annotate your code with it to accept any of them.

    The built-in runtimes also have `run_sync`, `stream`, `validate` and `check`: see
    `AdapterRuntime`.
    """

    @property
    def kind(self) -> str:
        """The runtime's full name, such as `claude-agent-sdk`, as events and errors give it."""

    @property
    def capabilities(self) -> AgentCapabilities:
        """The task fields that this runtime supports. A task that sets another is refused."""

    def availability(self) -> RuntimeAvailability:
        """Tell whether the SDK and a login are there, without starting a process."""

    async def run(self, task: AgentTask[OutputT]) -> AgentResult[OutputT]:
        """Run a task to its end. Any failure after the agent has started is in the result.

        Before that, it raises `UnsupportedTaskInputError` or `AgentRuntimeUnavailableError`.
        """

    async def cancel(self, task_id: str) -> bool:
        """Stop the runs of the task with this `task_id`, and tell whether there were any."""

    async def aclose(self) -> None:
        """Stop all runs and end the vendor's processes, as leaving `async with` does."""

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *exc_info: object) -> None: ...
