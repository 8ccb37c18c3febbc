"""What a caller asks of an agent."""

import copy
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Generic, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.dataclasses import dataclass

from .base import EMPTY, INPUT, Data, FrozenDict, dump_json, load_json, refuse_common_mistakes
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
    """One job for an agent. A runtime honors every field, or refuses the task before it runs.

    A task is frozen, so change one with `dataclasses.replace`. A blank goal, an unknown field or a
    bad value raises pydantic's `ValidationError`, which is a `ValueError`.
    """

    goal: str
    """What to do, as plain text of up to 1,000,000 bytes. `@path` and `/command` do nothing."""
    _: KW_ONLY
    task_id: str = field(default_factory=_new_task_id)
    """Names the task in events, in the result and for a runtime's `cancel`. Random by default."""
    metadata: Data = field(default=EMPTY, repr=False)
    """Your own data, which comes back in the `TaskStarted` event. The model does not see it."""
    system: str | None = None
    """Text that is added to the vendor's own system prompt, of up to 500,000 bytes."""
    project_instructions: bool = True
    """Whether the project's `AGENTS.md` or `CLAUDE.md`, rules, skills and deny rules apply."""
    skills: tuple[Path, ...] = ()
    """Folders with a `SKILL.md`, or folders of such skills, for the agent to use.

    Relative paths start at your program's current directory.
    """
    model: str | None = None
    """The vendor's name for a model.

    By default the runtime's `default_model`, else the vendor's.
    """
    reasoning_effort: str | None = None
    """How hard the model thinks, such as `low` or `high`. See `capabilities.reasoning_efforts`."""
    compact_at: PositiveInt | None = None
    """Summarise the history at about this many tokens. By default, near the model's window."""
    images: tuple[Path, ...] = ()
    """Up to 20 PNG, JPEG or WebP files of up to 5 MB each, which are sent with the goal.

    Relative paths start at your program's current directory.
    """
    working_directory: Path | None = None
    """The workspace: the folder that the agent works in. By default the current directory."""
    permissions: PermissionProfile = field(default_factory=PermissionProfile)
    """What the agent may read, change, run and reach. By default its workspace, and no network."""
    approve: Approver | None = None
    """A function, sync or async, that is asked before each tool call that the permissions allow.

    Only `True` lets the call run. Anything else, or an exception, denies it, and a string is the
    reason that the model gets.
    """
    env: Environment = field(default=EMPTY, repr=False)
    """Variables for the agent's commands. Of your own they inherit only a few, such as `PATH`."""
    tools: tuple[Callable[..., Any], ...] = ()
    """Python functions, sync or async, that the model may call.

    Their names, docstrings and annotations describe them to the model. They run in your program,
    outside the sandbox.
    """
    mcp_servers: tuple[McpServerConfig, ...] = ()
    """MCP servers whose tools the model may call. `load_mcp_servers` reads them from a file."""
    output_type: Any = None
    """A type that pydantic can read from JSON. `result.unwrap()` then returns an instance of it."""
    output_schema: Mapping[str, Any] | None = None
    """A JSON Schema that the answer must meet, in place of an `output_type`."""
    verify_command: str | None = None
    """A shell command, such as `pytest -q`, that must exit with 0 for the run to succeed.

    It runs in the task's sandbox after each answer. If it fails, its output goes back to the agent.
    """
    verify: Verifier | None = None
    """A function, sync or async, that gets the result and returns None to accept it.

    Text that it returns goes back to the agent. If it raises, the run fails with no repair.
    """
    max_repairs: NonNegativeInt = 2
    """How many further turns the agent gets after an answer that fails the schema or a check."""
    budget_usd: Positive | None = None
    """The US dollars after which no model call starts, so a run can overshoot by one call.

    The task is refused if its model has no known price.
    """
    budget_tokens: PositiveInt | None = None
    """The `usage.total_tokens` after which no model call starts. Cached tokens count too."""
    max_turns: PositiveInt | None = None
    """The most model calls that the run may make, with those of subagents and repairs."""
    shared_budget: SharedBudget | None = None
    """An allowance that this task draws on together with others, beside its own budgets."""
    max_repeats: Annotated[int, Field(ge=2)] = 10
    """How many equal tool calls with equal results, or empty replies, in a row end the run."""
    stall_timeout: Positive = 600.0
    """The seconds for which the model, or `verify_command`, may send nothing."""
    timeout: Positive | None = None
    """The seconds that the whole run may take, without its wait for a free process.

    By default there is no limit.
    """
    session_id: str | None = None
    """An earlier result's `session_id`, to continue that conversation.

    Only the history carries over. Permissions, tools and budgets are this task's own.
    """
    fork_session: bool = False
    """Continue in a copy of the session, under a new id, and leave the original as it is."""
    track_changes: bool = False
    """List the files that changed during the run in `result.artifacts`, with their diffs."""
    checkpoint: bool = True
    """Save the workspace's state before the agent can write, so that `result.undo()` works."""
    isolated: bool = False
    """Work on a private copy. The real folder changes only when you call `result.apply()`."""
    event_sink: Any = None
    """Receives the run's events: a function, sync or async, an `EventSink`, or a list of them."""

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
    def _common_mistakes(cls, given: Any) -> Any:
        return refuse_common_mistakes(cls, given)

    @field_validator("goal", "task_id", "model", "reasoning_effort", "verify_command", "session_id")
    @classmethod
    def _not_blank(cls, text: str | None, info: ValidationInfo) -> str | None:
        if text is not None and (not text or text.isspace()):
            if info.field_name == "goal":  # Pydantic names a positional argument only by number.
                raise ValueError("It is blank. The goal must say what the agent is to do.")
            raise ValueError("It is blank. Give it a value, or leave it out.")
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
                raise ValueError(
                    "A sink is a function that takes an event, or an object with "
                    "async emit(event). Pass one of these, or a list of them."
                )
        return tuple(given) if several else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.output_type is not None and self.output_schema is not None:
            raise ValueError("Give output_type or output_schema, not both.")
        if self.fork_session and self.session_id is None:
            raise ValueError("fork_session needs the session_id to fork.")
        names = [server.name for server in self.mcp_servers]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"Two of the mcp_servers are named {twice!r}. Rename one.")
        return self

    @property
    def sinks(self) -> tuple[Sink, ...]:
        """`event_sink` as a tuple, whether it was given as None, one sink or several."""
        if isinstance(self.event_sink, tuple):
            return self.event_sink
        return () if self.event_sink is None else (self.event_sink,)

    def to_json(self) -> str:
        """Return the task as JSON, with the values of `env` and MCP headers in the clear.

        Raises `ValueError` if the task holds a function, an `output_type` or a `shared_budget`.
        """
        for name in LOCAL_FIELDS:
            if getattr(self, name) not in (None, ()):
                raise FieldError(
                    name,
                    "it holds code or state of this program, which JSON cannot store. "
                    "Leave it out, and set it again with dataclasses.replace after loading.",
                )
        return dump_json(self)

    @classmethod
    def from_json(cls, text: str | bytes) -> "AgentTask[Any]":
        """Load a task from the text that `to_json` returned.

        Fields that it lacks get their defaults.

        Raises `ValueError` if the text is not a task, or has a later format version.
        """
        task: AgentTask[Any] = load_json(cls, text)
        return task
