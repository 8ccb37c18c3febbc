"""What an adapter reports during a turn, and how a turn ends."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .base import EMPTY
from .permissions import ToolCall
from .result import ErrorKind, FinishReason
from .usage import Usage


@dataclass(frozen=True, slots=True)
class SessionKnown:
    """For a vendor that names the session only once a turn has begun."""

    session_id: str


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True)
class Reasoning:
    text: str


@dataclass(frozen=True, slots=True)
class Alive:
    """The model is sending something that is no text, such as a long tool call."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Billing:
    """What bears on a model call's price, beyond its `Usage`."""

    long_cache_tokens: int = 0
    """Of the cache writes, those that last an hour."""
    service_tier: str | None = None
    """As the API names it, such as "priority" or "flex"."""
    speed: str | None = None
    """Anthropic's fast mode is "fast"."""
    web_searches: int = 0
    input_image_tokens: int = 0
    """Of an image model's input tokens, those of images. They cost more than text."""
    output_image_tokens: int = 0


@dataclass(frozen=True, slots=True)
class ModelCall:
    """One model call has ended. Report each once: subagents' and compaction's too."""

    usage: Usage
    """Of this call alone. The core prices it, unless it has a cost."""
    model: str | None = None
    empty: bool | None = None
    """The reply had neither text nor a tool call, and counts towards `max_repeats`.

    By default a call is empty if no `Text` and no tool call is reported before the next one.
    """
    billing: Billing = Billing()


@dataclass(frozen=True, slots=True)
class ToolStarted:
    """Needed only for calls that pass neither `Host.permit` nor `Host.call_tool`."""

    call: ToolCall


@dataclass(frozen=True, slots=True)
class ToolEnded:
    """A command that exits non-zero is an error. It ends the oldest open call of this id."""

    call_id: str
    output: str
    is_error: bool = False
    denied: bool = False
    """The error is the adapter's own refusal, so the call did not run."""


@dataclass(frozen=True, slots=True)
class VendorRetry:
    """The vendor retries a model call by itself. It counts against `max_retries`."""

    kind: ErrorKind
    message: str


@dataclass(frozen=True, slots=True)
class Compaction:
    """The vendor has replaced an agent's history with a summary."""

    agent_id: str | None = None


@dataclass(frozen=True, slots=True)
class Notice:
    """Anything else that the vendor says, known to us or not."""

    name: str
    payload: Mapping[str, Any] = EMPTY


Update = (
    SessionKnown
    | Text
    | Reasoning
    | Alive
    | ModelCall
    | ToolStarted
    | ToolEnded
    | VendorRetry
    | Compaction
    | Notice
)


@dataclass(frozen=True)
class Answer:
    text: str
    """The last message of the turn. With a schema, the answer as JSON text, unchecked."""


class VendorError(Exception):
    """A turn, or the opening of a session, failed. The run returns it as its result."""

    def __init__(
        self,
        kind: ErrorKind | None,
        message: str,
        reason: FinishReason = FinishReason.FAILED,
        *,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.reason = reason
        self.retry_after = retry_after
        """The seconds that the API asked us to wait."""


def error_kind_of_status(status: int | None) -> ErrorKind:
    """Classify an HTTP status of a model call. A 400 may be an overflow: check its text first."""
    if status is not None and status >= 500:
        return ErrorKind.SERVER
    return _BY_STATUS.get(status, ErrorKind.UNKNOWN)


_BY_STATUS: Mapping[int | None, ErrorKind] = {
    401: ErrorKind.AUTHENTICATION,
    403: ErrorKind.AUTHENTICATION,
    404: ErrorKind.MODEL_NOT_FOUND,
    408: ErrorKind.CONNECTION,
    413: ErrorKind.CONTEXT_OVERFLOW,
    429: ErrorKind.RATE_LIMIT,
}
