"""The errors. What is known before the agent starts raises; the rest is in the result.

AgentRuntimeError
├── UnsupportedTaskInputError      this runtime cannot keep a field of the task
├── AgentRuntimeUnavailableError   the SDK, the login or the sandbox is missing
├── RuntimeNotRegisteredError      no runtime has this name
├── CheckpointError                an undo or an apply cannot be done, and has changed nothing
│   └── WorkspaceConflictError     it would overwrite a later change
└── AgentRunError                  raised on request, for a result that is no success
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .availability import AvailabilityReason

if TYPE_CHECKING:
    from .result import AgentResult

_MAX_NAMED = 20


class AgentRuntimeError(Exception):
    """The base of every error of this package."""


class UnsupportedTaskInputError(AgentRuntimeError, ValueError):
    """The runtime cannot do what a field of the task asks for, so it refused the task.

    No model was called and no event was emitted. A runtime's `validate` returns these errors
    without raising them.
    """

    def __init__(self, kind: str, field: str, reason: str) -> None:
        super().__init__(kind, field, reason)
        self.kind = kind
        """The full name of the runtime that refused."""
        self.field = field
        """The `AgentTask` field to change, such as `budget_usd`, or `steer` for steering text."""
        self.reason = reason
        """What is wrong with the field, and what to do instead."""

    def __str__(self) -> str:
        return f"{self.kind} cannot honor {self.field}: {self.reason}"


class AgentRuntimeUnavailableError(AgentRuntimeError):
    """The runtime's SDK, login, sandbox or data folder is missing or unusable, so nothing ran."""

    def __init__(
        self, kind: str, message: str, reason: AvailabilityReason = AvailabilityReason.SETUP_FAILED
    ) -> None:
        super().__init__(kind, message, reason)
        self.kind = kind
        """The full name of the runtime that cannot run."""
        self.message = message
        """The cause and its fix, for people."""
        self.reason = reason
        """The cause, for programs to match on."""

    def __str__(self) -> str:
        return f"{self.kind} is unavailable: {self.message}"


class RuntimeNotRegisteredError(AgentRuntimeError, LookupError):
    """No built-in runtime, entry point or registered factory has the name that was asked for."""

    def __init__(self, kind: str, known: Sequence[str] = ()) -> None:
        super().__init__(kind, known)
        self.kind = kind
        """The name that was asked for."""
        self.known = tuple(known)
        """The names that the registry does have."""

    def __str__(self) -> str:
        fix = f"Use one of: {', '.join(self.known)}." if self.known else "Register it first."
        return f"No runtime is registered as {self.kind!r}. {fix}"


class AgentRunError(AgentRuntimeError):
    """A run did not succeed. It comes from `unwrap` and `raise_for_failure`, never from `run`."""

    def __init__(self, result: "AgentResult[Any]") -> None:
        super().__init__(result)
        self.result = result
        """The whole result, with the usage, the tool calls and the session's id."""

    def __str__(self) -> str:
        cause = f" ({self.result.error_kind})" if self.result.error_kind else ""
        return f"The run ended as {self.result.finish_reason}{cause}: {self.result.error}"


class CheckpointError(AgentRuntimeError):
    """An undo or an apply cannot be done. It has changed nothing."""


class WorkspaceConflictError(CheckpointError):
    """An undo or an apply would overwrite what someone else has changed."""

    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__(paths)
        self.paths = tuple(paths)
        """Files relative to the working directory, refs by name, and `index: FILE`."""

    def __str__(self) -> str:
        named, more = ", ".join(self.paths[:_MAX_NAMED]), len(self.paths) - _MAX_NAMED
        rest = f" and {more:,} more" if more > 0 else ""
        return (
            f"Nothing was done, because these have changed in the meantime: {named}{rest}. "
            "Put them back, or overwrite them with force."
        )


class FieldError(ValueError):
    """A refusal from code that does not know the runtime. The core adds its kind."""

    def __init__(self, field: str, reason: str) -> None:
        super().__init__(field, reason)
        self.field = field
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.field}: {self.reason}"

    def for_runtime(self, kind: str) -> UnsupportedTaskInputError:
        return UnsupportedTaskInputError(kind, self.field, self.reason)
