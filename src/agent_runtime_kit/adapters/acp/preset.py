"""What the adapter knows of one agent, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from agent_runtime_kit import ToolKind
from agent_runtime_kit.adapter import WireFormat

Template = str | Mapping[str, Any]
"""Text, or data that is written as JSON. These are filled in, also in the data's keys:

`${url}` and `${key}` are the gateway's address and dummy key, `${model}` is the task's model,
`${home}` is a private folder for the agent's own files, `${cache}` is the folder that `warm_up`
has filled, and `${workspace}` is the task's folder.
The gateway adds what follows `${url}` to the endpoint's base URL, so write no `/v1` after it.
"""


@dataclass(frozen=True, kw_only=True)
class Script:
    """A tool that the agent lacks, as fixed code. The model gives only its arguments, which pass
    the gate."""

    description: str
    """What the model is told of the tool."""
    parameters: Mapping[str, Any]
    """The JSON Schema of its arguments."""
    code: str
    """In it, `${NAME}` stands for an argument, which has to be text. It is quoted as JSON for the
    agent's tool, and otherwise for bash. `${call.id}` is a word that no other call has."""
    through: tuple[str, str] | None = None
    """The agent's tool that runs the code, and the argument that takes it. Without one, the kit
    runs it as a command in the sandbox."""


@dataclass(frozen=True)
class AgentTool:
    """One of the agent's own tools, by the arguments that the gate has to see."""

    kind: ToolKind
    """What lists and `approve` know it as."""
    command: str | None = None
    """The argument that holds a shell tool's command."""
    command_prefix: str = ""
    """Text that the agent gets before the command, once that has passed the gate."""
    paths: tuple[str, ...] = ()
    """The arguments that hold a path, or a list of paths."""
    path_pattern: str | None = None
    """If those hold text such as a patch, a regular expression whose one group is a path in it."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Arguments that the agent gets if the model has left them out."""
    choices: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    """The only values that these arguments may have. Any other gets the model an error."""
    failure: str | None = None
    """A regular expression that is found in the result of a call that has failed."""
    noise: str | None = None
    """A regular expression for parts of a result, such as a process id, that its audit leaves out.
    They would hide that a call is repeated."""
    instructions: str | None = None
    """A regular expression for the project's instructions, which the agent adds to a result. With
    `project_instructions=False` they are cut out."""
    exit_code: tuple[str, ...] = ()
    """The keys that lead to a command's exit code in the `rawOutput` of the agent's update."""
    needs_folder: bool = False
    """It fails if its file's folder is missing, so the kit makes that first, in the sandbox."""
    script: Script | None = None
    """What runs, if the agent has no tool of this name."""


@dataclass(frozen=True, kw_only=True)
class Release:
    """The releases of an agent that a preset is tested with."""

    package: str
    """Its name on npm or PyPI. The version is read from the files beside the program."""
    versions: str
    """The tested range, such as `>=1.2,<1.3`."""
    install: str
    """The maker's command that installs a tested version."""


@dataclass(frozen=True, kw_only=True)
class Account:
    """A variable that may hold a key, and where that key is good."""

    key_variable: str
    """The variable that holds the key."""
    url_variable: str | None = None
    """A variable that overrides `url`."""
    url: str
    """The API's base URL."""
    provider: str | None = None
    """The provider's id in genai-prices."""
    model: str | None = None
    """The default. Without one, a task has to name its model."""


@dataclass(frozen=True, kw_only=True)
class Preset:
    """How to start one agent behind the gateway, and what its tools do."""

    kind: str
    """The runtime's kind, as results and errors name it."""
    command: tuple[str, ...]
    """A program on `PATH`, and its arguments, which are templates."""
    warm_up: tuple[str, ...] | None = None
    """Arguments with which the program fills `${cache}` and exits with 0. It runs once for each
    installation: offline, in an empty folder and with no input. Tasks get that cache read-only. If
    it cannot be filled, each gets an empty one of its own."""
    rehearses: bool = False
    """Its first prompt is slow, so it gets one while it starts, in a session that is then dropped.
    The gateway turns that call down with HTTP 402, on which the agent has to give up at once."""
    wire: WireFormat
    """Gemini or Chat Completions."""
    accounts: tuple[Account, ...]
    """The first whose key is set is used. The `api_key` option goes with the first of all, or
    with the first that has a `url_variable` if `base_url` is given too."""
    release: Release | None = None
    """Without it, any version of the program is accepted."""
    helpers: Mapping[str, str] = field(default_factory=dict)
    """Further programs that it needs on `PATH`, each with a sentence on how to install it."""
    environment: Mapping[str, Template] = field(default_factory=dict)
    """Without `runs_bash` its commands inherit these, so move its files by another than `HOME`."""
    runs_bash: bool = False
    """Its commands run in a bash that reads `BASH_ENV`. They then get the task's variables in place
    of the agent's, and the agent itself takes no program from the workspace's `.venv`. If it
    drops `BASH_ENV`, have a `command_prefix` read the same file, which is `$TASK_VARIABLES`."""
    files: Mapping[str, Template] = field(default_factory=dict)
    """Written below `${home}` before each start."""
    shims: Mapping[str, str] = field(default_factory=dict)
    """Scripts that the agent finds first on `PATH`, by name. They need `runs_bash`. Its commands
    do not get them, and cannot change them."""
    masks: tuple[str, ...] = ()
    """Paths from which the agent would load plugins or hooks. They are hidden in the workspace and
    in the folders above it."""
    instructions: tuple[str, ...] = ()
    """Paths in those folders that the agent reads as instructions, whatever it is told. Where one
    exists, `project_instructions=False` is refused."""
    tools: Mapping[str, AgentTool] | None = None
    """By the names that the model sees. Any other tool is of the kind `other`, which needs the
    permissive mode. None means that nothing is known of the agent's tools."""
    withheld: tuple[str, ...] = ()
    """Tools that the model never gets, such as one that runs other tools or asks the user."""
    bookkeeping: tuple[str, ...] = ()
    """Tools that touch nothing, such as a to-do list. They pass no gate and get no audit."""
    unprompted: tuple[str, ...] = ()
    """Tools that the agent calls by itself, in a reply that it makes up, to bring news such as a
    background command's output. The model gets the result as a user message."""
    system: str = ""
    """A template that is added to the agent's system prompt."""
    unsaid: tuple[str, ...] = ()
    """Regular expressions for text that the model never gets, such as instructions that the agent
    has read by itself. They apply to each part of the system prompt and the user messages that the
    agent writes, and not to the task's prompt or a tool's result."""
    compact_at: int = 100_000
    """The size of the history, in tokens, at which it is compacted by default."""
    limitations: tuple[str, ...] = ()
    """Sentences for `capabilities.limitations`, on what this agent does differently."""
