"""What the formats share in building a reply from its events."""

import codecs
import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import ClassVar

from ..._values.result import ErrorKind, FinishReason
from ..._values.updates import Billing, Reasoning, Text, VendorError
from ..._values.usage import Usage
from .base import ModelReply, ToolUse
from .failures import shortened
from .fields import Fields, MalformedReply, well_formed


class Ending(Enum):
    """What a finish reason means."""

    GOOD = auto()
    BAD_TOOL_CALL = auto()
    """The model wrote a call that the API could not pass on. The vendor's loop asks again."""
    OUTPUT_LIMIT = auto()
    REFUSAL = auto()
    OVERFLOW = auto()
    SERVER_ERROR = auto()


class Passage:
    """Text that arrives in pieces. A surrogate pair may be split between two of them."""

    def __init__(
        self, kind: type[Text | Reasoning], emit: Callable[[Text | Reasoning], None]
    ) -> None:
        self._kind = kind
        self._emit = emit
        self._decoder = codecs.getincrementaldecoder("utf-16-le")("replace")
        self._text = io.StringIO(newline="")
        self._confirmed = 0

    def __str__(self) -> str:
        return self._text.getvalue()

    def add(self, piece: str) -> None:
        if piece and (text := self._decoder.decode(piece.encode("utf-16-le", "surrogatepass"))):
            self._text.write(text)
            self._emit(self._kind(text))

    def confirm(self, whole: str) -> None:
        """Take the full text of the next item, and add what its pieces have not brought."""
        whole = well_formed(whole)
        self._text.seek(self._confirmed)
        streamed = self._text.read(len(whole))
        self._text.seek(0, io.SEEK_END)
        if whole.startswith(streamed) and whole != streamed:
            self._decoder.reset()
            self.add(whole[len(streamed) :])
        self._confirmed = min(self._confirmed + len(whole), self._text.tell())


@dataclass
class PendingToolUse:
    call_id: str | None
    name: str
    arguments: str = ""
    """Stands if no pieces follow."""
    pieces: list[str] = field(default_factory=list)

    def whole(self) -> ToolUse:
        return ToolUse(self.call_id, self.name, well_formed("".join(self.pieces) or self.arguments))


class Parser(ABC):
    """Builds one reply. Its methods raise `MalformedReply`."""

    ENDINGS: ClassVar[Mapping[str, Ending]]
    """By finish reason. Any other reason is a failure."""
    EVENT_PREFIXES: ClassVar[tuple[str, ...]] = ("message",)
    """How the names of the format's own events begin. Other events need not hold JSON."""

    def __init__(self) -> None:
        self._updates: list[Text | Reasoning] = []
        self._text = Passage(Text, self._updates.append)
        self._reasoning = Passage(Reasoning, self._updates.append)
        self._tool_uses: list[PendingToolUse] = []
        self._has_other_output = False
        self._model: str | None = None
        self._finish_reason: str | None = None
        self._refusal: list[str] = []
        self._failure: VendorError | None = None
        self._ended = False

    @abstractmethod
    def read_event(self, event: Fields, name: str) -> None:
        """Take one event of a stream. `name` is from its `event:` line, if it has one."""

    @abstractmethod
    def read_document(self, document: Fields) -> None:
        """Take a reply that is not streamed."""

    def read_done(self) -> None:
        """Take the `[DONE]` that ends a Chat Completions stream. Proxies add it to others."""
        self._ended = True

    @abstractmethod
    def _usage(self) -> Usage: ...

    @abstractmethod
    def _billing(self) -> Billing: ...

    @property
    def complete(self) -> bool:
        return self._ended or self._failure is not None

    def fail(self, failure: VendorError) -> None:
        """Record a failure. The first one counts."""
        self._failure = self._failure or failure

    def take_updates(self) -> list[Text | Reasoning]:
        updates = self._updates.copy()
        self._updates.clear()
        return updates

    def reply(self) -> ModelReply:
        text, usage = str(self._text), self._usage()
        ending = self.ENDINGS.get(self._finish_reason or "")
        has_output = bool(text.strip()) or self._has_other_output
        return ModelReply(
            usage=None if usage.total_tokens is None else usage,
            model=self._model,
            billing=self._billing(),
            text=text,
            tool_uses=tuple(use.whole() for use in self._tool_uses),
            empty=not self._tool_uses and (not has_output or ending is Ending.BAD_TOOL_CALL),
            failure=self._failure or self._judge(ending),
        )

    def _start_tool_use(self, call_id: str | None, name: str | None, arguments: str) -> None:
        if name is None:
            raise MalformedReply("a tool call has no name")
        self._tool_uses.append(PendingToolUse(call_id, name, arguments))

    def _judge(self, ending: Ending | None) -> VendorError | None:
        if not self._ended:
            return VendorError(
                ErrorKind.CONNECTION, "The model's reply broke off before it was complete."
            )
        if self._finish_reason is None:
            return VendorError(ErrorKind.CONNECTION, "The model's reply has no finish reason.")
        reason = shortened(repr(self._finish_reason))
        if refusal := "".join(self._refusal):
            return VendorError(ErrorKind.REFUSAL, f"The model refused: {shortened(refusal)}")
        match ending:
            case Ending.GOOD | Ending.BAD_TOOL_CALL:
                return None
            case Ending.OUTPUT_LIMIT:
                message = "The model reached its output limit. Ask for less at a time."
                return VendorError(None, message, FinishReason.MAX_TOKENS)
            case Ending.REFUSAL:
                message = f"The model refused, or a filter blocked its reply ({reason})."
                return VendorError(ErrorKind.REFUSAL, message)
            case Ending.OVERFLOW:
                message = "The conversation has filled the model's context window. Split the task."
                return VendorError(ErrorKind.CONTEXT_OVERFLOW, message)
            case Ending.SERVER_ERROR:
                return VendorError(ErrorKind.SERVER, f"The API ended the reply with {reason}.")
            case None:
                return VendorError(ErrorKind.UNKNOWN, f"The model stopped with {reason}.")


def without_cached(prompt_tokens: int | None, *cached: int | None) -> int | None:
    """Most APIs count cached tokens into the prompt, and `Usage.input_tokens` does not."""
    return None if prompt_tokens is None else max(0, prompt_tokens - sum(filter(None, cached)))
