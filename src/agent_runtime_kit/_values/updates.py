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
    """Reports the session's id, for a vendor that names it only once a turn has begun."""

    session_id: str
    """The id by which a later job can resume this conversation."""


@dataclass(frozen=True, slots=True)
class Text:
    """A piece of the main agent's message. It becomes an `OutputDelta` event."""

    text: str
    """The new text only. The core redacts it, also where a secret is split between pieces."""


@dataclass(frozen=True, slots=True)
class Reasoning:
    """A piece of the model's reasoning. It becomes a `ReasoningDelta` event."""

    text: str
    """The new text only, not all of it so far."""


@dataclass(frozen=True, slots=True)
class Alive:
    """Resets `stall_timeout` while the model sends something other than text, like a tool call."""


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
    """The searches that the API itself ran during the call, and charges for by the piece."""
    input_image_tokens: int = 0
    """Of an image model's input tokens, those of images. They cost more than text."""
    output_image_tokens: int = 0
    """Of an image model's output tokens, those of images."""


@dataclass(frozen=True, slots=True)
class ModelCall:
    """One model call has ended. Report each once: subagents' and compaction's too."""

    usage: Usage
    """Of this call alone. The core prices it, unless it has a cost."""
    model: str | None = None
    """The model that answered, whose price applies. By default the session's."""
    empty: bool | None = None
    """The reply had neither text nor a tool call, and counts towards `max_repeats`.

    By default a call is empty if no `Text` and no tool call is reported before the next one.
    """
    billing: Billing = Billing()
    """What else changes the price, such as a service tier. By default the standard rates apply."""


@dataclass(frozen=True, slots=True)
class ToolStarted:
    """Reports a call that passed neither `Host.permit` nor `Host.call_tool`, for its audit."""

    call: ToolCall
    """The call that has begun. Report a `ToolEnded` with its `call_id` later."""


@dataclass(frozen=True, slots=True)
class ToolEnded:
    """Reports the end of a call that the vendor ran. Calls of `Host.call_tool` need none."""

    call_id: str
    """The id of the `ToolCall`. If several open calls have it, the oldest one ends."""
    output: str
    """What the tool returned. The core redacts it and shortens it for the audit."""
    is_error: bool = False
    """The tool failed. A command that exits with another code than 0 counts as failed."""
    denied: bool = False
    """The error is the adapter's own refusal, so the call did not run."""


@dataclass(frozen=True, slots=True)
class VendorRetry:
    """The vendor retries a model call by itself. It counts against `max_retries`."""

    kind: ErrorKind
    """The class of the failure, such as `rate_limit`."""
    message: str
    """The vendor's description of the failure, for the `Retrying` event."""


@dataclass(frozen=True, slots=True)
class Compaction:
    """The vendor has replaced an agent's history with a summary."""

    agent_id: str | None = None
    """The subagent whose history it was, or None for the main agent."""


@dataclass(frozen=True, slots=True)
class Notice:
    """Anything else that the vendor reports. It becomes a `VendorTurn` event."""

    name: str
    """The vendor's word for this kind of message, which becomes `VendorTurn.notice`."""
    payload: Mapping[str, Any] = EMPTY
    """The message's data. The core copies and redacts it."""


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
"""Anything that an adapter can pass to `Host.report`."""


@dataclass(frozen=True)
class Answer:
    """What `Connection.turn` returns when the model has finished. The core then checks it."""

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
        """The result's `error_kind`. The core retries `rate_limit`, `server` and `connection`."""
        self.reason = reason
        """The result's `finish_reason`, such as `max_tokens` for a reply that was cut off."""
        self.retry_after = retry_after
        """The seconds that the API asked its client to wait, if it named any."""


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
