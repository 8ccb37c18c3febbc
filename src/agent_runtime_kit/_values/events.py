"""What a run reports while it goes: one start, then its events in order, then one ending."""

from collections.abc import Awaitable, Callable
from dataclasses import field
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Protocol, cast, runtime_checkable

from pydantic import Discriminator
from pydantic.dataclasses import dataclass

from .base import EMPTY, OUTPUT, Data, dump_json, load_json
from .permissions import PermissionProfile, ToolCall
from .result import AgentResult, ErrorKind, ToolCallAudit
from .usage import Usage


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class _Event:
    task_id: str
    """The `AgentTask.task_id` of the task that is running."""
    runtime_kind: str
    """The full name of the runtime at work, such as `codex-agent-sdk`."""
    seq: int
    """The event's position in its run, counted from 0."""
    run_id: str = ""
    """A random id that all events of one run share. It tells two runs of one task apart."""
    timestamp: datetime = field(default_factory=lambda: datetime.now(UTC))
    """When the event happened, in UTC. A sink may receive it later."""

    def to_json(self) -> str:
        """Return the event as one line of JSON, which `event_from_json` loads."""
        return dump_json(self)


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class TaskStarted(_Event):
    """The first event of every run. A task that is refused emits no event at all."""

    name: Literal["agent.task.started"] = "agent.task.started"
    """Identifies this class of event in JSON and journals."""
    goal: str
    """The task's goal, with known secrets redacted."""
    permissions: PermissionProfile
    """The profile as the task gave it."""
    metadata: Data = EMPTY
    """A copy of `AgentTask.metadata`, with secrets redacted."""


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class SessionOpened(_Event):
    """The conversation has an id. Store it now to be able to resume after a crash."""

    name: Literal["agent.session.opened"] = "agent.session.opened"
    """Identifies this class of event in JSON and journals."""
    session_id: str
    """The value for `AgentTask.session_id` in a later task."""
    model: str | None = None
    """The model's full id, or None if the runtime does not know it yet."""


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class OutputDelta(_Event):
    """A piece of the main agent's text, as it arrives.

    Every message is streamed, also those between tool calls, so the joined pieces are more than the
    answer. For that, read `AgentResult.output`.
    """

    name: Literal["agent.output.delta"] = "agent.output.delta"
    """Identifies this class of event in JSON and journals."""
    text: str
    """The new text only, with known secrets redacted."""


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class ReasoningDelta(_Event):
    """A piece of the model's reasoning or of its summary, if the model's API sends any."""

    name: Literal["agent.reasoning.delta"] = "agent.reasoning.delta"
    """Identifies this class of event in JSON and journals."""
    text: str
    """The new text only, with known secrets redacted."""


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class ToolRequested(_Event):
    """The agent has asked for a tool. The call may still be denied: `ToolCompleted` tells."""

    name: Literal["agent.tool.requested"] = "agent.tool.requested"
    """Identifies this class of event in JSON and journals."""
    call: ToolCall
    """The call, with secrets redacted from its arguments."""


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class ToolCompleted(_Event):
    """A tool call has ended, whether it ran or not. Each `ToolRequested` gets exactly one."""

    name: Literal["agent.tool.completed"] = "agent.tool.completed"
    """Identifies this class of event in JSON and journals."""
    audit: ToolCallAudit
    """The outcome. Its `call_id` is that of the matching `ToolRequested`."""


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class UsageUpdated(_Event):
    """A model call has been metered. Subagents' calls and those for compaction count too."""

    name: Literal["agent.usage"] = "agent.usage"
    """Identifies this class of event in JSON and journals."""
    usage: Usage
    """The tokens and cost of this one model call."""
    total: Usage
    """The sum over the run so far, this call included."""
    model: str | None = None
    """The model that answered, which for a subagent may not be the task's. None if unknown."""


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class Retrying(_Event):
    """A model call failed and will be sent again. Discard the deltas of the failed attempt."""

    name: Literal["agent.retry"] = "agent.retry"
    """Identifies this class of event in JSON and journals."""
    attempt: int
    """The number of this retry among those in a row, counted from 1."""
    error_kind: ErrorKind
    """The kind of failure: `rate_limit`, `server` or `connection`."""
    error: str
    """The failure's message, with known secrets redacted."""
    main: bool = True
    """False for a call of a subagent, of a web tool or of compaction, which had no deltas."""


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class Compacted(_Event):
    """The agent has replaced its history with a summary, to stay within the model's window."""

    name: Literal["agent.compacted"] = "agent.compacted"
    """Identifies this class of event in JSON and journals."""
    agent_id: str | None = None
    """The subagent whose history it was, or None for the main agent."""


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class Verified(_Event):
    """`verify_command` or `verify` has checked an answer."""

    name: Literal["agent.verified"] = "agent.verified"
    """Identifies this class of event in JSON and journals."""
    passed: bool
    """If false, `output` goes back to the agent while `max_repairs` allows another try."""
    output: str = ""
    """What the command printed, or the text that `verify` returned."""
    command: str | None = None
    """The `verify_command` that ran, or None if the check was the `verify` function."""


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class VendorTurn(_Event):
    """A notice that has no event class of its own, such as a repair or a change of runtime."""

    name: Literal["agent.vendor.turn"] = "agent.vendor.turn"
    """Identifies this class of event in JSON and journals."""
    notice: str
    """`repair`, `fallback`, or a name from the vendor, which may change between releases."""
    payload: Data = EMPTY
    """The notice's data, with secrets redacted."""


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class TaskCompleted(_Event):
    """The last event of a run that succeeded."""

    name: Literal["agent.task.completed"] = "agent.task.completed"
    """Identifies this class of event in JSON and journals."""
    result: AgentResult[Any]
    """A copy of the run's result, with known secrets redacted from the answer and the diffs."""


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class TaskFailed(_Event):
    """The last event of a run that failed, reached a limit or was cancelled."""

    name: Literal["agent.task.failed"] = "agent.task.failed"
    """Identifies this class of event in JSON and journals."""
    result: AgentResult[Any]
    """A redacted copy of the run's result. Its `finish_reason` and `error` say what happened."""


AgentEvent = (
    TaskStarted
    | SessionOpened
    | OutputDelta
    | ReasoningDelta
    | ToolRequested
    | ToolCompleted
    | UsageUpdated
    | Retrying
    | Compacted
    | Verified
    | VendorTurn
    | TaskCompleted
    | TaskFailed
)
"""Any event of a run. Match on its class, and ignore the others: later releases add classes."""
_TaggedEvent = Annotated[AgentEvent, Discriminator("name")]


@runtime_checkable
class EventSink(Protocol):
    """An object that receives a run's events, as `AgentTask.event_sink`. A function works too."""

    async def emit(self, event: AgentEvent) -> None:
        """Take one event. It is called on your event loop, in the order of the events.

        The agent does not wait for it. An exception is logged, and the next event still comes.
        """


Sink = EventSink | Callable[[AgentEvent], Awaitable[object] | object]


def event_from_json(text: str | bytes) -> AgentEvent:
    """Load an event from the text that its `to_json` returned, as the class that it had.

    Raises `ValueError` if the text is not an event, or has a later format version.
    """
    return cast(AgentEvent, load_json(_TaggedEvent, text))
