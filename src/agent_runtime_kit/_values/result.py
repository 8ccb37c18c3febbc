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
    """How a run ended. Only `done` is a success."""

    DONE = "done"
    """The agent answered, and the answer passed the task's schema and checks."""
    FAILED = "failed"
    """Something went wrong, and the result's `error_kind` says what."""
    MAX_TURNS = "max_turns"
    """The run used up the task's `max_turns`. Resume its session to go on."""
    MAX_TOKENS = "max_tokens"
    """One reply reached the model's own output limit. Ask for less at a time."""
    BUDGET_EXCEEDED = "budget_exceeded"
    """The run used up `budget_usd`, `budget_tokens` or its `shared_budget`."""
    TIMED_OUT = "timed_out"
    """`timeout` or `stall_timeout` passed. If the run was retrying, `error_kind` has the cause."""
    INTERRUPTED = "interrupted"
    """The run was cancelled, its stream was left early, or its runtime was closed."""


class ErrorKind(StrEnum):
    """Why a run failed, in the same words for every vendor."""

    AUTHENTICATION = "authentication"
    """The API rejected the key or login, as with HTTP 401 or 403. It is never retried."""
    RATE_LIMIT = "rate_limit"
    """The API still answered HTTP 429 when the retries ran out. Retryable."""
    QUOTA = "quota"
    """No credit, a spend cap, or a daily or subscription limit. It is never retried."""
    MODEL_NOT_FOUND = "model_not_found"
    """The API does not know the model, or does not offer it to this account."""
    CONTEXT_OVERFLOW = "context_overflow"
    """The conversation does not fit the model's window. Split the task."""
    SERVER = "server"
    """The API still answered HTTP 5xx when the retries ran out. Retryable."""
    CONNECTION = "connection"
    """The API could not be reached, broke off its reply or fell silent. Retryable."""
    REFUSAL = "refusal"
    """The model, or its vendor's content filter, declined the request."""
    INVALID_OUTPUT = "invalid_output"
    """No answer met `output_type` or `output_schema` within `max_repairs`."""
    VERIFICATION = "verification"
    """No answer passed `verify_command` or `verify` within `max_repairs`."""
    LOOP = "loop"
    """The agent repeated one call with one result, or an empty reply, `max_repeats` times."""
    SESSION_NOT_FOUND = "session_not_found"
    """The runtime's `data_dir` has no session with the task's `session_id`."""
    SESSION_BUSY = "session_busy"
    """Another run is using the session. Retryable."""
    MCP = "mcp"
    """One of the task's MCP servers did not start or could not be reached."""
    PROCESS = "process"
    """The vendor's process died, or did not start in time. Retryable."""
    UNKNOWN = "unknown"
    """Anything else, such as HTTP 400. Read the result's `error`."""


# The kit itself retries these, within a run.
TRANSIENT = frozenset({ErrorKind.RATE_LIMIT, ErrorKind.SERVER, ErrorKind.CONNECTION})
# The same task may well succeed later.
RETRYABLE = TRANSIENT | {ErrorKind.PROCESS, ErrorKind.SESSION_BUSY}


class ToolStatus(StrEnum):
    """How a tool call ended."""

    OK = "ok"
    """The tool ran and reported no error."""
    ERROR = "error"
    """The tool failed, or its command exited with another code than 0. The model was told."""
    DENIED = "denied"
    """The call did not run, because the permissions or `approve` ruled it out."""
    INTERRUPTED = "interrupted"
    """The run ended before the call did, so it may have done a part of its work."""


class FileChange(StrEnum):
    """What happened to a file during a run. A rename is one deletion and one addition."""

    ADDED = "added"
    """The file did not exist when the run began."""
    MODIFIED = "modified"
    """Its content, its executable bit or, for a link, its target changed."""
    DELETED = "deleted"
    """The file existed when the run began, and does not any more."""


@dataclass(frozen=True, config=OUTPUT)
class ToolCallAudit:
    """The record of one tool call that has ended, with secrets redacted."""

    call_id: str
    """Unique within the run, and the same as in the call's `ToolRequested` event."""
    tool_name: str
    """The vendor's own name for the tool, a function's name, or `server/tool` for MCP."""
    kind: ToolKind
    """What the tool does. Unlike its name, this is the same on every vendor."""
    arguments: Data = EMPTY
    """The arguments in the tool's own format."""
    status: ToolStatus = ToolStatus.OK
    """Whether the call ran, failed, was denied or was cut short."""
    result_preview: str = ""
    """What the tool returned, cut to about 2,000 characters, or the reason for a denial."""
    duration_ms: float | None = None
    """Milliseconds from the request to the end, with any wait for `approve`."""
    agent_id: str | None = None
    """The subagent that made the call, or None for the main agent."""


@dataclass(frozen=True, config=OUTPUT)
class ArtifactRef:
    """One file that changed during a run, as `AgentResult.artifacts` lists it."""

    path: str
    """Relative to the working directory, with forward slashes."""
    change: FileChange
    """Whether the file was added, modified or deleted."""
    diff: str | None = None
    """A patch for `git apply`, whose paths start at the top of the repository.

    Where none can be made, as for a file over 2 MB, the text ends with `No diff:` and the reason,
    and makes `git apply` fail.
    """


@dataclass(frozen=True, config=OUTPUT)
class Restored:
    """What an undo or an apply did. Paths are relative to the working directory."""

    files: tuple[str, ...] = ()
    """The files and links that were written or removed."""
    refs: tuple[str, ...] = ()
    """The git refs that were moved, by their full names, and `HEAD` and `index` if they were."""
    not_restored: tuple[str, ...] = ()
    """What the run changed and the checkpoint does not hold. It is as the run left it."""
    replaced: Path | None = None
    """A folder with all that was overwritten or removed. It expires with the checkpoint."""


@dataclass(frozen=True, config=OUTPUT)
class AgentResult(Generic[OutputT]):
    """What a run returned. A failed run has one too, so check `is_success` or call `unwrap`."""

    output: str = ""
    """The agent's final answer, which is JSON if the task has a schema. Never an error's text."""
    finish_reason: FinishReason = FinishReason.DONE
    """How the run ended. Only `done` is a success."""
    error: str | None = None
    """What went wrong, for people and with known secrets redacted. None after a success."""
    error_kind: ErrorKind | None = None
    """The cause of a failure, for programs. None after a success, a cancel or most limits."""
    parsed_output: OutputT | None = None
    """The answer as the task's `output_type`, or as JSON data for an `output_schema`."""
    has_parsed_output: bool = False
    """Whether `parsed_output` holds an answer. It tells a valid JSON null from no answer."""
    usage: Usage = dataclasses.field(default_factory=Usage)
    """The tokens and cost of all model calls of this run, and of no earlier run of its session."""
    tool_calls: tuple[ToolCallAudit, ...] = ()
    """One audit for each tool call, in the order in which they ended. Denied ones are here too."""
    artifacts: tuple[ArtifactRef, ...] = ()
    """The files that changed. Empty unless the task set `track_changes` or `isolated`."""
    task_id: str | None = None
    """The `AgentTask.task_id` of the task that ran."""
    session_id: str | None = None
    """Give it to a later task to continue this conversation. None if no session was opened."""
    model: str | None = None
    """The full id of the main agent's model, or None if the run ended before that was known."""
    rounds: int = 0
    """The number of model calls, with those of subagents, repairs and compaction."""
    duration: float = 0.0
    """The seconds that the run took, without its wait for a free process."""
    retryable: bool = False
    """Whether the cause may pass by itself, so that the same task could succeed later.

    The failed run may have edited files. Undo it, or resume its session, before you try again.
    """
    metadata: Data = EMPTY
    """What the kit noted about the run. This is not the task's own `metadata`.

    `permission_mode` is the vendor's word for its settings. `blocked_hosts`, `ignored_config`,
    `kept_refs` and `not_checkpointed` are there when they have something to report.
    """
    retry_after: float | None = None
    """The seconds after which the API said to try again, if it named any."""
    checkpoint_id: str | None = None
    """Names what `undo` and `apply` work from, also in a later program. None if there is none."""
    untouched: bool = False
    """True if there is no checkpoint because nothing ran that could change the workspace."""

    @property
    def is_success(self) -> bool:
        """Whether the run ended as `done`.

        Reaching a limit and being cancelled are not successes.
        """
        return self.finish_reason is FinishReason.DONE and self.error is None

    @property
    def cost_usd(self) -> float | None:
        """The run's estimated cost in US dollars, or None if a model's price is unknown."""
        return self.usage.cost_usd

    def raise_for_failure(self) -> Self:
        """Raise `AgentRunError` unless the run succeeded, and otherwise return this result."""
        if not self.is_success:
            raise AgentRunError(self)
        return self

    def unwrap(self) -> OutputT:
        """Return the typed answer, or the text if the task asked for none.

        Raises `AgentRunError` unless the run succeeded.
        """
        self.raise_for_failure()
        typed = self.has_parsed_output or self.parsed_output is not None
        return cast(OutputT, self.parsed_output if typed else self.output)

    def undo(self, force: bool = False) -> Restored:
        """Put the files, the index and the refs that the run changed back as they were.

        If one of them has changed since, nothing is done and `WorkspaceConflictError` names it.
        `force` overwrites such changes. Any other obstacle, such as a run without a checkpoint,
        raises `CheckpointError`. It blocks, so a server should call it on a thread.
        """
        advice = "Its task was read-only, had checkpoint=False, or worked in the home folder."
        return Restored() if self.untouched else self._checkpoint("undo", advice).undo(force)

    def apply(self, force: bool = False) -> Restored:
        """Bring an isolated run's changes to the real folder, as uncommitted edits.

        `force` and the errors are the same as for `undo`.
        """
        advice = "Only a task with isolated=True leaves changes to apply."
        return Restored() if self.untouched else self._checkpoint("apply", advice).apply(force)

    def _checkpoint(self, verb: str, advice: str) -> "Checkpoint":
        if self.checkpoint_id is None:
            raise CheckpointError(f"This result has no checkpoint to {verb}. {advice}")
        # By its public name, since values depend on no other layer.
        found: Checkpoint = import_module("agent_runtime_kit").Checkpoint.open(self.checkpoint_id)
        return found

    def to_json(self) -> str:
        """Return the result as one line of JSON, which `from_json` loads in any later release."""
        return dump_json(self)

    @classmethod
    def from_json(cls, text: str | bytes, output_type: Any = None) -> "AgentResult[Any]":
        """Load a result. `parsed_output` is plain JSON data unless `output_type` is given.

        Raises `ValueError` if the text is not a result, or has a later format version.
        """
        result: AgentResult[Any] = load_json(cls, text)
        if output_type is None or not result.has_parsed_output:
            return result
        typed = type_adapter(output_type).validate_python(result.parsed_output, by_name=True)
        return dataclasses.replace(result, parsed_output=typed)
