"""What a runtime says about itself: whether it can run, and what it can keep."""

from enum import StrEnum

from pydantic.dataclasses import dataclass

from .base import EMPTY, OUTPUT, Data


class AvailabilityReason(StrEnum):
    """Why a runtime can or cannot run. The message that comes with it says what to do."""

    AVAILABLE = "available"
    """Nothing is known to be wrong. Only a model call shows whether the vendor accepts the key."""
    MISSING_PACKAGE = "missing-package"
    """The vendor's SDK or the agent's program is not installed."""
    MISSING_CREDENTIALS = "missing-credentials"
    """No key or login was found, or the one that was found is unusable."""
    UNSUPPORTED_VERSION = "unsupported-version"
    """The installed SDK or program is outside the range that the kit was tested with."""
    SETUP_FAILED = "setup-failed"
    """Something else that a run needs does not work, such as the sandbox or the data folder."""
    UNKNOWN = "unknown"
    """The runtime gave no reason."""


@dataclass(frozen=True, config=OUTPUT)
class RuntimeAvailability:
    """Whether a runtime can run on this computer, as `availability` and `check` report it."""

    kind: str
    """The runtime's full name, such as `claude-agent-sdk`."""
    available: bool
    """If false, a run raises `AgentRuntimeUnavailableError`."""
    reason: AvailabilityReason = AvailabilityReason.UNKNOWN
    """The cause, for programs to match on."""
    message: str = ""
    """The cause and its fix, for people. The wording may change between releases."""
    package: str | None = None
    """The name under which the runtime's SDK is installed, or None if it needs none."""
    version: str | None = None
    """The installed version of `package`, or None if it is missing."""
    metadata: Data = EMPTY
    """Details, as far as they are known.

    `auth_source` names the login, and never holds its value. `check` adds `model` and `sandbox`.
    """


@dataclass(frozen=True, config=OUTPUT)
class AgentCapabilities:
    """What a runtime supports. To ask about one particular task, use the runtime's `validate`."""

    fields: frozenset[str] = frozenset()
    """The `AgentTask` fields that the runtime supports. A task that sets any other is refused."""
    reasoning_efforts: tuple[str, ...] = ()
    """The values that `AgentTask.reasoning_effort` may have on this runtime."""
    tools: Data = EMPTY
    """The vendor's own tool names, each with its `ToolKind`. Tool lists may use these names."""
    steering: bool = False
    """Whether `AgentRun.steer` can send the agent text while it works."""
    limitations: tuple[str, ...] = ()
    """Cases of a supported field that this runtime refuses or narrows, one sentence each."""
    subagents: bool = False
    """The agent can delegate, within the task's sandbox, lists, `approve` and budget."""

    def supports(self, field: str) -> bool:
        """Tell whether a task may set the `AgentTask` field of this name, such as `images`."""
        return field in self.fields
