"""The two readers: of a reply that began well, and of an HTTP error."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from ..._values.result import ErrorKind
from ..._values.updates import Billing, Reasoning, Text, VendorError
from .base import CallRequest, ModelReply, Reader
from .failures import http_failure, shortened, should_retry, stream_failure
from .fields import Fields, MalformedReply
from .framing import Frame, FrameKind, Framing, framing_for
from .parser import Parser

_MAX_ERROR_BYTES = 2**18


def reader_for(parser: Parser, status: int, headers: Mapping[str, str]) -> Reader:
    if 200 <= status < 300:
        return ReplyReader(framing_for(headers), parser)
    return ErrorReader(status, headers)


def call_request(
    body: bytes,
    output_limit: Callable[[Fields], int | None],
    model_in_path: str | None = None,
) -> CallRequest:
    """Read what can be read of a request. To judge it is the API's job."""
    request = Fields.of_request(body)
    model, limit = model_in_path, None
    with suppress(MalformedReply):
        model = model or request.name("model")
    with suppress(MalformedReply):
        limit = output_limit(request)
    return CallRequest(model, limit or None)


class ReplyReader:
    def __init__(self, framing: Framing, parser: Parser) -> None:
        self._framing: Framing | None = framing
        """None once nothing more can be read."""
        self._parser = parser

    @property
    def complete(self) -> bool:
        return self._parser.complete

    def feed(self, chunk: bytes) -> list[Text | Reasoning]:
        return self._read(self._framing.feed(chunk)) if self._framing else []

    def flush(self) -> list[Text | Reasoning]:
        framing, self._framing = self._framing, None
        return self._read(framing.flush()) if framing else []

    def finish(self) -> ModelReply:
        self.flush()
        return self._parser.reply()

    def _read(self, frames: Iterator[Frame]) -> list[Text | Reasoning]:
        try:
            for frame in frames:
                self._read_frame(frame)
        except (MalformedReply, RecursionError) as error:
            fault = error if isinstance(error, MalformedReply) else "it is nested too deeply"
            message = f"The model's reply is malformed: {fault}."
            self._parser.fail(VendorError(ErrorKind.SERVER, message))
            self._framing = None
        return self._parser.take_updates()

    def _read_frame(self, frame: Frame) -> None:
        if frame.kind is FrameKind.EXCEPTION:
            self._parser.fail(stream_failure(frame.data, frame.name))
            return
        try:
            value = json.loads(frame.data)
        except ValueError:
            self._read_other_than_json(frame)
            return
        if frame.kind is FrameKind.DOCUMENT:
            # Without `alt=sse`, Gemini streams one JSON array.
            for document in map(Fields, value if isinstance(value, list) else [value]):
                self._parser.read_document(document)
                self._check_for_error(document, frame)
        elif isinstance(value, dict):
            self._parser.read_event(event := Fields(value), frame.name)
            self._check_for_error(event, frame)
        else:
            self._read_other_than_json(frame)

    def _check_for_error(self, event: Fields, frame: Frame) -> None:
        kind = event.raw.get("type") or frame.name
        if kind == "error" or (event.raw.get("error") and self._is_own(kind)):
            self._parser.fail(stream_failure(event.raw))

    def _read_other_than_json(self, frame: Frame) -> None:
        """A frame that was cut short needs no failure here: the reply then lacks its end."""
        if frame.data == "[DONE]":
            self._parser.read_done()
        elif frame.kind is FrameKind.DOCUMENT and frame.data.startswith("<"):
            message = (
                "The endpoint sent a web page, not a model's reply. Check the base URL and any "
                f"proxy. It said: {shortened(frame.data)}"
            )
            self._parser.fail(VendorError(ErrorKind.UNKNOWN, message))
        elif frame.kind is FrameKind.EVENT and frame.name == "error":
            self._parser.fail(stream_failure(frame.data))
        elif frame.kind is FrameKind.EVENT and self._is_own(frame.name):
            raise MalformedReply("an event is not a JSON object")

    def _is_own(self, name: object) -> bool:
        return not name or (isinstance(name, str) and name.startswith(self._parser.EVENT_PREFIXES))


class ErrorReader:
    def __init__(self, status: int, headers: Mapping[str, str]) -> None:
        self._status = status
        self._headers = headers
        self._body = bytearray()
        self._ended = False

    @property
    def complete(self) -> bool:
        """The status decides the outcome, so even a body that was cut short is enough."""
        return self._ended

    def feed(self, chunk: bytes) -> list[Text | Reasoning]:
        self._body += chunk[: _MAX_ERROR_BYTES - len(self._body)]
        return []

    def flush(self) -> list[Text | Reasoning]:
        self._ended = True
        return []

    def finish(self) -> ModelReply:
        self.flush()
        body = self._body.decode("utf-8-sig", "replace")
        return ModelReply(
            usage=None,
            model=None,
            billing=Billing(),
            text="",
            tool_uses=(),
            empty=True,
            failure=http_failure(self._status, self._headers, body),
            should_retry=should_retry(self._headers),
        )
