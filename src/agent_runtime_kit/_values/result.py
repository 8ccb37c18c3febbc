"""What a run returns."""

import dataclasses
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, cast

from pydantic.dataclasses import dataclass
from typing_extensions import TypeVar

from .base import EMPTY, OUTPUT, Data, dump_json, load_json, type_adapter
from .errors import AgentRunError, CheckpointError
from .permissions import ToolKind
from .usage import Usage

if TYPE_CHECKING:
    from .._workspace.checkpoints.checkpoint import Checkpoint

OutputT = TypeVar("OutputT", default=Any)


class FinishReason(StrEnum):
    DONE = "done"
    FAILED = "failed"
    MAX_TURNS = "max_turns"
    MAX_TOKENS = "max_tokens"
    BUDGET_EXCEEDED = "budget_exceeded"
    TIMED_OUT = "timed_out"
    INTERRUPTED = "interrupted"


class ErrorKind(StrEnum):
    AUTHENTICATION = "authentication"
    RATE_LIMIT = "rate_limit"
    QUOTA = "quota"
    MODEL_NOT_FOUND = "model_not_found"
    CONTEXT_OVERFLOW = "context_overflow"
    SERVER = "server"
    CONNECTION = "connection"
    REFUSAL = "refusal"
    INVALID_OUTPUT = "invalid_output"
    VERIFICATION = "verification"
    LOOP = "loop"
    SESSION_NOT_FOUND = "session_not_found"
    SESSION_BUSY = "session_busy"
    MCP = "mcp"
    PROCESS = "process"
    UNKNOWN = "unknown"


# The kit itself retries these, within a run.
TRANSIENT = frozenset({ErrorKind.RATE_LIMIT, ErrorKind.SERVER, ErrorKind.CONNECTION})
# The same task may well succeed later.
RETRYABLE = TRANSIENT | {ErrorKind.PROCESS, ErrorKind.SESSION_BUSY}


class ToolStatus(StrEnum):
    OK = "ok"
    ERROR = "error"
    DENIED = "denied"
    INTERRUPTED = "interrupted"


class FileChange(StrEnum):
    ADDED = "added"
    MODIFIED = "modified"
    DELETED = "deleted"


@dataclass(frozen=True, config=OUTPUT)
class ToolCallAudit:
    call_id: str
    tool_name: str
    kind: ToolKind
    arguments: Data = EMPTY
    status: ToolStatus = ToolStatus.OK
    result_preview: str = ""
    duration_ms: float | None = None
    agent_id: str | None = None
    """The subagent that made the call, or None for the main agent."""


@dataclass(frozen=True, config=OUTPUT)
class ArtifactRef:
    path: str
    """Relative to the working directory, with forward slashes."""
    change: FileChange
    diff: str | None = None


@dataclass(frozen=True, config=OUTPUT)
class Restored:
    """What an undo or an apply did. Paths are relative to the working directory."""

    files: tuple[str, ...] = ()
    refs: tuple[str, ...] = ()
    """Full names, `HEAD` and `index`."""
    not_restored: tuple[str, ...] = ()
    """What the run changed and the checkpoint does not hold. It is as the run left it."""
    replaced: Path | None = None
    """A folder with all that was overwritten or removed. It expires with the checkpoint."""


@dataclass(frozen=True, config=OUTPUT)
class AgentResult(Generic[OutputT]):
    output: str = ""
    """The final answer. Never an error's text."""
    finish_reason: FinishReason = FinishReason.DONE
    error: str | None = None
    error_kind: ErrorKind | None = None
    parsed_output: OutputT | None = None
    has_parsed_output: bool = False
    """Tells a valid null from no answer."""
    usage: Usage = dataclasses.field(default_factory=Usage)
    tool_calls: tuple[ToolCallAudit, ...] = ()
    artifacts: tuple[ArtifactRef, ...] = ()
    task_id: str | None = None
    session_id: str | None = None
    model: str | None = None
    rounds: int = 0
    """Model calls."""
    duration: float = 0.0
    """Seconds."""
    retryable: bool = False
    metadata: Data = EMPTY
    retry_after: float | None = None
    """The seconds after which the API said to try again, if it named any."""
    checkpoint_id: str | None = None
    untouched: bool = False
    """There is no checkpoint because nothing ran that could change the workspace."""

    @property
    def is_success(self) -> bool:
        return self.finish_reason is FinishReason.DONE and self.error is None

    @property
    def cost_usd(self) -> float | None:
        return self.usage.cost_usd

    def raise_for_failure(self) -> Self:
        if not self.is_success:
            raise AgentRunError(self)
        return self

    def unwrap(self) -> OutputT:
        """Return the typed answer, or the text if the task asked for none."""
        self.raise_for_failure()
        typed = self.has_parsed_output or self.parsed_output is not None
        return cast(OutputT, self.parsed_output if typed else self.output)

    def undo(self, force: bool = False) -> Restored:
        """Put the files, the index and the refs that the run changed back as they were.

        If one of them has changed since, nothing is done and `WorkspaceConflictError` names it.
        `force` overwrites such changes.
        """
        advice = "Its task was read-only, had checkpoint=False, or worked in the home folder."
        return Restored() if self.untouched else self._checkpoint("undo", advice).undo(force)

    def apply(self, force: bool = False) -> Restored:
        """Bring an isolated run's changes to the real folder, under the same rule as `undo`."""
        advice = "Only a task with isolated=True leaves changes to apply."
        return Restored() if self.untouched else self._checkpoint("apply", advice).apply(force)

    def _checkpoint(self, verb: str, advice: str) -> "Checkpoint":
        if self.checkpoint_id is None:
            raise CheckpointError(f"This result has no checkpoint to {verb}. {advice}")
        # By its public name, since values depend on no other layer.
        found: Checkpoint = import_module("agent_runtime_kit").Checkpoint.open(self.checkpoint_id)
        return found

    def to_json(self) -> str:
        return dump_json(self)

    @classmethod
    def from_json(cls, text: str | bytes, output_type: Any = None) -> "AgentResult[Any]":
        """Load a result. `parsed_output` is plain JSON data unless `output_type` is given."""
        result: AgentResult[Any] = load_json(cls, text)
        if output_type is None or not result.has_parsed_output:
            return result
        typed = type_adapter(output_type).validate_python(result.parsed_output, by_name=True)
        return dataclasses.replace(result, parsed_output=typed)
