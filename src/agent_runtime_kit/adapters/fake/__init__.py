"""A runtime for tests: the real core, with a script in place of a vendor."""

from typing import Any, TypeVar, Unpack

from agent_runtime_kit import (
    AgentRun,
    AgentRuntimeUnavailableError,
    AgentTask,
    RuntimeAvailability,
    create_default_registry,
)
from agent_runtime_kit.adapter import AdapterRuntime, RuntimeOptions

from .adapter import FakeAdapter
from .machine import IdleMachine
from .steps import ModelRequest, Script

__all__ = ["FakeAgentRuntime"]

OutputT = TypeVar("OutputT")
_UNSET: Any = object()


class FakeAgentRuntime(AdapterRuntime):
    """A runtime for tests: the kit's real core, with a script in place of a vendor.

    It answers every task with `output`, or plays `script` from its start for each run. With neither
    it answers "Done.", or with a minimal value if the task has a schema. It really edits files and
    calls function tools, but runs no command and no MCP server.

    `like="codex"` makes it refuse what that runtime refuses. An `availability` that says
    unavailable makes each run raise.
    """

    machine_type = IdleMachine
    """The fake needs no sandbox and no temp folder, so it runs on any system."""

    def __init__(
        self,
        output: Any = _UNSET,
        *,
        script: Script = (),
        availability: RuntimeAvailability | None = None,
        like: str | None = None,
        **options: Unpack[RuntimeOptions],
    ) -> None:
        vendor = create_default_registry().resolve(like) if like else None
        if vendor is not None and not isinstance(vendor, AdapterRuntime):
            raise ValueError(
                f"like={like!r} is not built on an adapter, so the fake cannot tell what it "
                "refuses. Leave like out."
            )
        self._fake = FakeAdapter(
            script, () if output is _UNSET else (output,), vendor.adapter if vendor else None
        )
        super().__init__(self._fake, **{"max_retries": 3, "retry_delay": 0, **options})  # type: ignore[arg-type]
        self.tasks: list[AgentTask[Any]] = []
        """Every task that was sent, refused ones too."""
        self._availability_given = availability

    @property
    def requests(self) -> list[ModelRequest]:
        """What the script was asked, one for each model call."""
        return self._fake.requests

    def availability(self) -> RuntimeAvailability:
        """Return the `availability` that the fake was given. By default it is available."""
        return self._availability_given or super().availability()

    def stream(self, task: AgentTask[OutputT]) -> AgentRun[OutputT]:
        """Record the task in `tasks`, and return a run of it to enter with `async with`."""
        run = super().stream(task)
        self.tasks.append(task)
        if (state := self._availability_given) and not state.available:
            raise AgentRuntimeUnavailableError(str(self.kind), state.message, state.reason)
        return run
