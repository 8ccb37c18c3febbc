"""What every runtime offers, built on an adapter or not."""

from typing import Protocol, Self, runtime_checkable

from .._values.availability import AgentCapabilities, RuntimeAvailability
from .._values.result import AgentResult, OutputT
from .._values.task import AgentTask


@runtime_checkable
class AgentRuntime(Protocol):
    @property
    def kind(self) -> str: ...

    @property
    def capabilities(self) -> AgentCapabilities: ...

    def availability(self) -> RuntimeAvailability: ...

    async def run(self, task: AgentTask[OutputT]) -> AgentResult[OutputT]: ...

    async def cancel(self, task_id: str) -> bool: ...

    async def aclose(self) -> None: ...

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *exc_info: object) -> None: ...
