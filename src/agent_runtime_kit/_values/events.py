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
    runtime_kind: str
    seq: int
    run_id: str = ""
    """Tells two runs of one task apart."""
    timestamp: datetime = field(default_factory=lambda: datetime.now(UTC))

    def to_json(self) -> str:
        return dump_json(self)


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class TaskStarted(_Event):
    name: Literal["agent.task.started"] = "agent.task.started"
    goal: str
    permissions: PermissionProfile
    metadata: Data = EMPTY


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class SessionOpened(_Event):
    name: Literal["agent.session.opened"] = "agent.session.opened"
    session_id: str
    model: str | None = None


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class OutputDelta(_Event):
    name: Literal["agent.output.delta"] = "agent.output.delta"
    text: str


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class ReasoningDelta(_Event):
    name: Literal["agent.reasoning.delta"] = "agent.reasoning.delta"
    text: str


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class ToolRequested(_Event):
    name: Literal["agent.tool.requested"] = "agent.tool.requested"
    call: ToolCall


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class ToolCompleted(_Event):
    name: Literal["agent.tool.completed"] = "agent.tool.completed"
    audit: ToolCallAudit


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class UsageUpdated(_Event):
    name: Literal["agent.usage"] = "agent.usage"
    usage: Usage
    """Of this model call."""
    total: Usage
    """Of the run so far."""
    model: str | None = None


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class Retrying(_Event):
    """A model call failed and is tried again. The deltas of the failed attempt are void."""

    name: Literal["agent.retry"] = "agent.retry"
    attempt: int
    error_kind: ErrorKind
    error: str
    main: bool = True
    """False for a call of a subagent, of a web tool or of compaction, which had no deltas."""


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class Compacted(_Event):
    """The agent has replaced its history with a summary, to stay within the model's window."""

    name: Literal["agent.compacted"] = "agent.compacted"
    agent_id: str | None = None
    """The subagent whose history it was, or None for the main agent."""


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class Verified(_Event):
    """`verify_command` or `verify` has checked an answer."""

    name: Literal["agent.verified"] = "agent.verified"
    passed: bool
    output: str = ""
    """What the command printed, or the text that `verify` returned."""
    command: str | None = None
    """None for `verify`."""


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class VendorTurn(_Event):
    """Any other notice, such as a repair."""

    name: Literal["agent.vendor.turn"] = "agent.vendor.turn"
    notice: str
    payload: Data = EMPTY


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class TaskCompleted(_Event):
    name: Literal["agent.task.completed"] = "agent.task.completed"
    result: AgentResult[Any]


@dataclass(frozen=True, kw_only=True, config=OUTPUT)
class TaskFailed(_Event):
    name: Literal["agent.task.failed"] = "agent.task.failed"
    result: AgentResult[Any]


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
_TaggedEvent = Annotated[AgentEvent, Discriminator("name")]


@runtime_checkable
class EventSink(Protocol):
    async def emit(self, event: AgentEvent) -> None: ...


Sink = EventSink | Callable[[AgentEvent], Awaitable[object] | object]


def event_from_json(text: str | bytes) -> AgentEvent:
    return cast(AgentEvent, load_json(_TaggedEvent, text))
