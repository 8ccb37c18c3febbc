"""What a caller asks of an agent."""

import copy
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Generic, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator
from pydantic.dataclasses import dataclass

from .base import EMPTY, INPUT, Data, FrozenDict, dump_json, load_json, refuse_unknown_fields
from .errors import FieldError
from .events import EventSink, Sink
from .mcp import Environment, McpServerConfig
from .permissions import PermissionProfile, ToolCall
from .result import AgentResult, OutputT
from .sizes import MAX_SCHEMA_DEPTH, MAX_SCHEMA_SIZE, check_size
from .usage import SharedBudget

if TYPE_CHECKING:
    from typing_extensions import TypeForm

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Approver = Callable[[ToolCall], bool | str | Awaitable[bool | str | None] | None]
Verifier = Callable[[AgentResult[Any]], str | Awaitable[str | None] | None]

# These hold code or state of this process, and have no JSON form.
LOCAL_FIELDS = ("approve", "tools", "output_type", "verify", "shared_budget", "event_sink")
# An engine that replays the caller's code adds a source of ids that repeat. None means "not mine".
TASK_ID_SOURCES: list[Callable[[], uuid.UUID | None]] = []


def _new_task_id() -> str:
    return (next(filter(None, (source() for source in TASK_ID_SOURCES)), None) or uuid.uuid4()).hex


@dataclass(frozen=True, config=INPUT)
class AgentTask(Generic[OutputT]):
    """One job for an agent. A runtime keeps every field, or refuses before anything runs."""

    goal: str
    _: KW_ONLY
    task_id: str = field(default_factory=_new_task_id)
    metadata: Data = field(default=EMPTY, repr=False)
    system: str | None = None
    project_instructions: bool = True
    skills: tuple[Path, ...] = ()
    model: str | None = None
    reasoning_effort: str | None = None
    compact_at: PositiveInt | None = None
    images: tuple[Path, ...] = ()
    working_directory: Path | None = None
    permissions: PermissionProfile = field(default_factory=PermissionProfile)
    approve: Approver | None = None
    env: Environment = field(default=EMPTY, repr=False)
    tools: tuple[Callable[..., Any], ...] = ()
    mcp_servers: tuple[McpServerConfig, ...] = ()
    output_type: Any = None
    output_schema: Mapping[str, Any] | None = None
    verify_command: str | None = None
    verify: Verifier | None = None
    max_repairs: NonNegativeInt = 2
    budget_usd: Positive | None = None
    budget_tokens: PositiveInt | None = None
    max_turns: PositiveInt | None = None
    shared_budget: SharedBudget | None = None
    max_repeats: Annotated[int, Field(ge=2)] = 10
    stall_timeout: Positive = 600.0
    timeout: Positive | None = None
    session_id: str | None = None
    fork_session: bool = False
    track_changes: bool = False
    checkpoint: bool = True
    isolated: bool = False
    event_sink: Any = None

    if TYPE_CHECKING:
        # Type checkers see what is accepted here, and what it becomes above.
        def __init__(
            self,
            goal: str,
            *,
            task_id: str = ...,
            metadata: Mapping[str, Any] = ...,
            system: str | None = ...,
            project_instructions: bool = ...,
            skills: Sequence[str | Path] = ...,
            model: str | None = ...,
            reasoning_effort: str | None = ...,
            compact_at: int | None = ...,
            images: Sequence[str | Path] = ...,
            working_directory: str | Path | None = ...,
            permissions: PermissionProfile = ...,
            approve: Approver | None = ...,
            env: Mapping[str, str] = ...,
            tools: Sequence[Callable[..., Any]] = ...,
            mcp_servers: Sequence[McpServerConfig] = ...,
            output_type: TypeForm[OutputT] = ...,  # With "| None", mypy 2.5 misreads a union.
            output_schema: Mapping[str, Any] | None = ...,
            verify_command: str | None = ...,
            verify: Verifier | None = ...,
            max_repairs: int = ...,
            budget_usd: float | None = ...,
            budget_tokens: int | None = ...,
            max_turns: int | None = ...,
            shared_budget: SharedBudget | None = ...,
            max_repeats: int = ...,
            stall_timeout: float = ...,
            timeout: float | None = ...,
            session_id: str | None = ...,
            fork_session: bool = ...,
            track_changes: bool = ...,
            checkpoint: bool = ...,
            isolated: bool = ...,
            event_sink: Sink | Sequence[Sink] | None = ...,
        ) -> None: ...

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, given: Any) -> Any:
        return refuse_unknown_fields(cls, given)

    @field_validator("goal", "task_id", "model", "reasoning_effort", "verify_command", "session_id")
    @classmethod
    def _not_blank(cls, text: str | None) -> str | None:
        if text is not None and (not text or text.isspace()):
            raise ValueError("It is blank. Give it some text.")
        return text

    @field_validator("output_schema")
    @classmethod
    def _own_copy(cls, schema: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
        if schema is None:
            return None
        check_size("output_schema", schema, size=MAX_SCHEMA_SIZE, depth=MAX_SCHEMA_DEPTH)
        return FrozenDict(copy.deepcopy(dict(schema)))

    @field_validator("event_sink")
    @classmethod
    def _sinks(cls, given: Any) -> Any:
        several = isinstance(given, list | tuple)
        for sink in given if several else () if given is None else (given,):
            if not callable(sink) and not isinstance(sink, EventSink):
                raise ValueError("A sink is a callable, or an object with async emit(event).")
        return tuple(given) if several else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.output_type is not None and self.output_schema is not None:
            raise ValueError("Give output_type or output_schema, not both.")
        if self.fork_session and self.session_id is None:
            raise ValueError("fork_session needs the session_id to fork.")
        names = [server.name for server in self.mcp_servers]
        if len(set(names)) < len(names):
            raise ValueError("Two of the mcp_servers have one name. Rename one.")
        return self

    @property
    def sinks(self) -> tuple[Sink, ...]:
        if isinstance(self.event_sink, tuple):
            return self.event_sink
        return () if self.event_sink is None else (self.event_sink,)

    def to_json(self) -> str:
        """Return the task as JSON, with the values of `env` and MCP headers in it."""
        for name in LOCAL_FIELDS:
            if getattr(self, name) not in (None, ()):
                raise FieldError(name, "it lives in this process and has no JSON form. Remove it.")
        return dump_json(self)

    @classmethod
    def from_json(cls, text: str | bytes) -> "AgentTask[Any]":
        task: AgentTask[Any] = load_json(cls, text)
        return task
