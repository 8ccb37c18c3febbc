"""What a model does, one call at a time. The fake and the scripted model play the same steps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal

from agent_runtime_kit import ErrorKind, Usage

RAW_NEEDS_HTTP = "The fake speaks no HTTP, so it cannot play a Raw step. Use ScriptedModel."
NOTHING_TO_POLL = "No command is running. Return Poll() only if request.command_running is true."


@dataclass(frozen=True, kw_only=True)
class _Call:
    usage: Usage = field(default_factory=lambda: Usage(input_tokens=10, output_tokens=5))
    """What this model call is reported to use: by default 10 tokens in and 5 out."""
    reasoning: str = ""
    """Text that the model sends as its reasoning first, for `ReasoningDelta` events."""
    delay: float = 0.0
    """Seconds before the model begins to answer."""


@dataclass(frozen=True, kw_only=True)
class _ToolCall(_Call):
    call_id: str | None = None
    """The id that the model gives this call. By default each call gets a new one."""


@dataclass(frozen=True)
class Reply(_Call):
    """End the turn: with text, or with any other value as the structured answer."""

    value: Any = "Done."
    """A string is sent as text. For a task with a schema, give data or a model of that shape."""
    _: KW_ONLY
    chunk_size: int | None = None
    """Characters per delta. By default the text comes in a few pieces."""

    def chunks(self, text: str) -> list[str]:
        """Split a text into the deltas in which this reply streams it."""
        size = self.chunk_size or max(8, len(text) // 4)
        return [text[start : start + size] for start in range(0, len(text), size)]


@dataclass(frozen=True)
class CallTool(_ToolCall):
    """Call a function tool, an MCP tool as `server/tool`, or a vendor's tool by its wire name."""

    name: str
    """A function's name, `server/tool`, or the name under which the vendor offers its tool."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """JSON data. It is not checked here, so a test can send wrong arguments."""


@dataclass(frozen=True)
class Shell(_ToolCall):
    """Run a command in whichever shell the agent has. The fake runs nothing."""

    command: str
    """A line for bash, which starts in the workspace."""
    _: KW_ONLY
    yield_after: float | None = None
    """Seconds after which a shell that can do so hands back the running command, for `Poll`."""
    background: bool = False
    """Leave the command running and go on, as a model does with a development server."""

    def __post_init__(self) -> None:
        if self.background and self.yield_after is not None:
            raise ValueError("A background command is not waited for, so leave out yield_after.")

    @property
    def blocking_command(self) -> str:
        """The line for a shell tool that returns only when its command has ended."""
        return f"(\n{self.command}\n) >/dev/null 2>&1 &" if self.background else self.command


@dataclass(frozen=True)
class Poll(_ToolCall):
    """Wait once more for the command that the last tool call handed back.

    In a list it repeats until the command has ended, and is skipped if none is running.
    """

    seconds: float = 5.0
    """The longest that this one call waits."""


@dataclass(frozen=True)
class Write(_ToolCall):
    """Create a file with the vendor's file tool. A relative path starts at the workspace."""

    path: str | Path
    """The file to create. The task's permissions decide whether the write succeeds."""
    content: str
    """The file's whole text."""


@dataclass(frozen=True)
class Edit(_ToolCall):
    """Replace whole lines of a file with the vendor's file tool. `Read` the file first."""

    path: str | Path
    """A file that exists. A relative path starts at the workspace."""
    old: str
    """The lines to replace, exactly as the file has them."""
    new: str
    """The lines that take their place."""


@dataclass(frozen=True)
class Read(_ToolCall):
    """Read a file the way this vendor's model would."""

    path: str | Path
    """A relative path starts at the workspace. The text is in the next request's `tool_results`."""


@dataclass(frozen=True)
class Search(_ToolCall):
    """Look for text below a folder the way this vendor's model would."""

    text: str
    """What to look for in the files' content. Some vendors read it as a regular expression."""
    path: str | Path = "."
    """The folder to search, by default the whole workspace."""


@dataclass(frozen=True)
class Subagent(_ToolCall):
    """Hand a job to a subagent, which plays a script of its own, and wait for its report.

    Its requests are told apart by `prompt`, so give each subagent another one.
    """

    prompt: str
    """The job that the subagent gets as its user text."""
    script: "Script" = ()
    """The subagent's own steps. Its last `Reply` is its report to the main agent."""
    _: KW_ONLY
    model: str | None = None
    """Ask for another model than the main agent's, in the words that this vendor's tool takes."""


ToolStep = CallTool | Shell | Write | Edit | Read | Search | Subagent


@dataclass(frozen=True)
class FullWindow(_Call):
    """Fill the model's window, so that the agent compacts its history and then goes on."""

    summary: str = "A summary of the work so far."
    """The model's reply when it is asked to compact."""


@dataclass(frozen=True)
class Together(_Call):
    """Ask for several tools in one model call."""

    steps: Sequence[ToolStep]
    """The tool calls. The vendor decides whether they run in parallel."""


@dataclass(frozen=True)
class Fail(_Call):
    """Fail the way this vendor's API does. `unknown` is an HTTP 400."""

    error_kind: ErrorKind | str = ErrorKind.SERVER
    """An `ErrorKind` or its value, such as `"rate_limit"`. It picks the status and the body."""
    message: str = "The scripted model failed."
    """The text in the API's error."""
    _: KW_ONLY
    status: int | None = None
    """Another HTTP status than the usual one for this kind, such as 503."""
    retry_after: float | None = None
    """The seconds that the API asks its client to wait."""

    def __post_init__(self) -> None:
        if self.error_kind not in tuple(ErrorKind):
            kinds = ", ".join(ErrorKind)
            raise ValueError(f"error_kind is {self.error_kind!r}. Use one of: {kinds}.")
        object.__setattr__(self, "error_kind", ErrorKind(self.error_kind))


@dataclass(frozen=True)
class Cut(_Call):
    """Send some text and then drop the connection, or end cleanly with no finish reason."""

    text: str = "Half an ans"
    """What arrives before the stream breaks off."""
    _: KW_ONLY
    cleanly: bool = False
    """End the HTTP response properly, but without the API's closing event."""


@dataclass(frozen=True)
class OutputLimit(_Call):
    """Send some text and stop at the output limit."""

    text: str = "Half an ans"
    """What arrives before the limit. The run then ends as `max_tokens`."""


@dataclass(frozen=True)
class Empty(_Call):
    """Finish normally, with neither text nor a tool call."""


@dataclass(frozen=True)
class Hang(_Call):
    """Send this text, if any, and then nothing more."""

    text: str = ""
    """What arrives before the silence. Only a timeout or a cancel ends the run."""


@dataclass(frozen=True)
class Pause:
    """A silence between two events of a `Raw` stream."""

    seconds: float
    """How long nothing is sent."""


@dataclass(frozen=True)
class Raw(_Call):
    """Send exactly this HTTP response. Only the scripted model can play it."""

    body: Mapping[str, Any] | bytes | None = None
    """JSON data, or bytes that are sent as they are."""
    _: KW_ONLY
    events: Sequence[Mapping[str, Any] | bytes | Pause] = ()
    """A stream in place of a body. JSON data is framed as the API does, and bytes are not."""
    status: int | None = 200
    """None sends not even headers."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """Further response headers, such as `retry-after`."""
    ending: Literal["finish", "drop", "hang"] = "finish"
    """After the last byte: end the response, drop the connection, or leave it open and silent."""

    def __post_init__(self) -> None:
        if self.body is not None and self.events:
            raise ValueError("Give a Raw step a body or events, not both.")
        if self.ending not in ("finish", "drop", "hang"):
            raise ValueError(f"ending is {self.ending!r}. Use 'finish', 'drop' or 'hang'.")


Step = (
    Reply | ToolStep | Poll | Together | FullWindow | Fail | Cut | OutputLimit | Empty | Hang | Raw
)
"""Anything that a script may hold. One step is what the model does in one call."""


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    """One request that the model received, in terms that hold for every vendor."""

    model: str | None = None
    """The model that the request names."""
    purpose: Literal["main", "subagent", "compaction"] = "main"
    """Whose turn it is: the main agent's or a subagent's, or a request for a summary."""
    system: str = ""
    """All system and developer text."""
    user_texts: tuple[str, ...] = ()
    """Every piece of user text in the conversation, oldest first. Vendors add some of their own."""
    tool_results: tuple[str, ...] = ()
    """Every tool result in the conversation, oldest first."""
    command_running: bool = False
    """Whether the last tool result hands back a command that has not ended."""
    subagent_running: bool = False
    """Whether a subagent has been started and has not reported. `Poll` then waits for it."""
    tools: tuple[str, ...] = ()
    """The tools on offer, by their wire names."""
    images: tuple[bytes, ...] = field(default=(), repr=False)
    """The decoded bytes of each image in the conversation."""
    schema: Mapping[str, Any] | None = None
    """The schema that the answer must meet, as it is on the wire."""
    reasoning_effort: str | None = None
    """The level that the request asks for, in the vendor's words, or None."""
    api_key: str | None = field(default=None, repr=False)
    """The key or token that the request carries. The fake sets neither this nor the HTTP fields."""
    method: str = "POST"
    """The HTTP method. Only a request in `other_requests` can have another than POST."""
    path: str = ""
    """The URL's path, with its query."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The HTTP headers, with names in lower case."""
    body: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The body as JSON data, in the vendor's own format."""
    raw_body: bytes = field(default=b"", repr=False)
    """The body's exact bytes, still compressed if it came that way."""
    client_port: int | None = None
    """Requests that came over one connection have the same port."""

    @property
    def user_text(self) -> str:
        """All of `user_texts` in one string, for checks such as `"Fix" in request.user_text`."""
        return "\n".join(self.user_texts)


Script = Sequence[Step] | Callable[[ModelRequest], Step]
"""A list of steps, or a function from each request to its step.

The last step of a list repeats. If that is a tool call, a plain reply follows it instead.
"""
