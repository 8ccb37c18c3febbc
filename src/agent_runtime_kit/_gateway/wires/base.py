"""What the gateway needs to know of a model API, whatever its format."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from ..._values.updates import Billing, Reasoning, Text, VendorError
from ..._values.usage import Usage


@dataclass(frozen=True)
class CallRequest:
    """What a request asks for. Unknown is None, also for a body that is compressed or not JSON."""

    model: str | None = None
    max_output_tokens: int | None = None


@dataclass(frozen=True)
class ToolUse:
    """A tool call as the model wrote it."""

    call_id: str | None
    """The id that the model gave the call, or None if it gave none."""
    name: str
    """A tool in a namespace other than "functions" is named "namespace__name"."""
    arguments: str
    """JSON text, or a custom tool's input. Big integers are not rounded."""


@dataclass(frozen=True, kw_only=True)
class ModelReply:
    """One reply, read to its end. If it broke off, this holds what had come by then."""

    usage: Usage | None
    """The tokens that the API reported, or None if it reported none."""
    model: str | None
    """The model that the API says has answered, if it says so."""
    billing: Billing
    """What else changes the price, such as the service tier."""
    text: str
    """The message's whole text, without reasoning."""
    tool_uses: tuple[ToolUse, ...]
    """The tool calls that the model asked for, in its order."""
    empty: bool
    """It has no text, tool call or other output to act on. Reasoning alone is empty."""
    failure: VendorError | None
    """Why the reply is unusable, such as an HTTP error or a cut stream. None for a good one."""
    should_retry: bool | None = None
    """The API's own advice on an HTTP error, from its `x-should-retry` header."""


class Reader(Protocol):
    """Reads one reply. No method raises: a bad reply becomes `ModelReply.failure`."""

    @property
    def complete(self) -> bool:
        """The wire has shown the reply's end, so a connection that drops now loses nothing."""

    def feed(self, chunk: bytes) -> list[Text | Reasoning]:
        """Take the next bytes of the body, and return the text that they complete."""

    def flush(self) -> list[Text | Reasoning]:
        """Note that the body has ended, and return the text that only its end reveals.

        That is the text of a plain JSON body, or of a last event with no blank line after it.
        """

    def finish(self) -> ModelReply:
        """Flush and judge the reply, also if the connection broke off."""


class Wire(Protocol):
    def is_call(self, path: str) -> bool:
        """Whether a POST to this path, given without its query, is a billed model call."""

    def read_request(self, path: str, body: bytes) -> CallRequest: ...

    def reader(self, status: int, headers: Mapping[str, str]) -> Reader:
        """Start on a reply. Header names are in lower case."""
