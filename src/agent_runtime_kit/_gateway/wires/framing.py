"""Cut a reply's bytes into frames, in linear time and bounded memory whatever the chunking."""

import base64
import json
import struct
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple, Protocol

from .fields import Fields, MalformedReply

MAX_FRAME_BYTES = 32 * 2**20


class FrameKind(Enum):
    EVENT = auto()
    UNTERMINATED_EVENT = auto()
    """The body ended in this event, so it may be whole or cut short."""
    DOCUMENT = auto()
    """The rest of the body, which is not a stream. It too may be cut short."""
    EXCEPTION = auto()
    """An error in AWS's event stream. The frame's name is its type."""


class Frame(NamedTuple):
    kind: FrameKind
    name: str
    data: str


class Framing(Protocol):
    """Both methods raise `MalformedReply`, after the frames that came before the fault."""

    def feed(self, chunk: bytes) -> Iterator[Frame]: ...

    def flush(self) -> Iterator[Frame]: ...


def framing_for(headers: Mapping[str, str]) -> Framing:
    is_aws = "vnd.amazon.eventstream" in headers.get("content-type", "").lower()
    return AwsEventStream() if is_aws else TextBody()


class TextBody:
    """Server-sent events, a document, or events and then a document.

    The bytes decide, because servers mislabel both, and Gemini ends a failed stream with bare JSON.
    """

    def __init__(self) -> None:
        self._line = bytearray()
        self._last_byte = b""
        self._kind = FrameKind.EVENT
        self._name = b""
        self._data = bytearray()

    def feed(self, chunk: bytes) -> Iterator[Frame]:
        splits_crlf = self._last_byte == b"\r" and chunk.startswith(b"\n")
        self._last_byte = chunk[-1:] or self._last_byte
        for piece in (chunk[1:] if splits_crlf else chunk).splitlines(keepends=True):
            text = piece.rstrip(b"\r\n")
            _check_size(len(self._data) + len(self._line) + len(text))
            self._line += text
            if len(text) < len(piece) and (frame := self._end_line()):
                yield frame

    def flush(self) -> Iterator[Frame]:
        if self._line and (frame := self._end_line()):
            yield frame
        is_event = self._kind is FrameKind.EVENT
        if frame := self._take(FrameKind.UNTERMINATED_EVENT if is_event else self._kind):
            yield frame

    def _end_line(self) -> Frame | None:
        line = bytes(self._line).removeprefix(BOM_UTF8)
        self._line.clear()
        if self._kind is FrameKind.DOCUMENT:
            self._data += line + b"\n"
        elif not line:
            return self._take(FrameKind.EVENT)
        elif line.startswith(b"data:"):
            self._data += line[5:].removeprefix(b" ") + b"\n"
        elif line.startswith(b"event:"):
            self._name = line[6:].strip()
        elif line.lstrip().startswith((b"{", b"[", b"<")):
            pending = self._take(FrameKind.EVENT)
            self._kind = FrameKind.DOCUMENT
            self._data += line + b"\n"
            return pending
        return None

    def _take(self, kind: FrameKind) -> Frame | None:
        name, data = self._name, self._data.decode(errors="replace").strip()
        self._name = b""
        self._data.clear()
        return Frame(kind, name.decode(errors="replace"), data) if data else None


class AwsEventStream:
    """Bedrock's binary messages: two lengths and their CRC, headers, a payload, and a last CRC."""

    _PRELUDE = struct.Struct(">III")
    _CRC_BYTES = 4

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> Iterator[Frame]:
        self._buffer += chunk
        while len(self._buffer) >= self._PRELUDE.size:
            size, headers_size, crc = self._PRELUDE.unpack_from(self._buffer)
            payload_start, payload_end = self._PRELUDE.size + headers_size, size - self._CRC_BYTES
            if zlib.crc32(self._buffer[:8]) != crc or payload_start > payload_end:
                raise MalformedReply("a message of the event stream has a corrupt start")
            _check_size(size)
            if len(self._buffer) < size:
                return
            message = bytes(self._buffer[:size])
            del self._buffer[:size]
            if zlib.crc32(message[:payload_end]) != int.from_bytes(message[payload_end:]):
                raise MalformedReply("a message of the event stream fails its checksum")
            headers = _aws_headers(message[self._PRELUDE.size : payload_start])
            if frame := _aws_frame(headers, message[payload_start:payload_end]):
                yield frame

    def flush(self) -> Iterator[Frame]:
        return iter(())


# A header's value has a fixed size by its type, except for bytes (6) and strings (7).
_AWS_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
_AWS_MAX_HEADERS_BYTES = 128 * 2**10


def _aws_headers(block: bytes) -> dict[bytes, str]:
    if len(block) > _AWS_MAX_HEADERS_BYTES:
        raise MalformedReply("a message of the event stream has too many headers")
    headers = {}
    at = 0
    try:
        while at < len(block):
            name_end = at + 1 + block[at]
            name, value_type, at = block[at + 1 : name_end], block[name_end], name_end + 1
            if value_type in (6, 7):
                value_end = at + 2 + int.from_bytes(block[at : at + 2])
                headers[name], at = block[at + 2 : value_end].decode(errors="replace"), value_end
            else:
                at += _AWS_VALUE_SIZES[value_type]
    except LookupError:
        raise MalformedReply("a message of the event stream has a corrupt header") from None
    return headers


def _aws_frame(headers: Mapping[bytes, str], payload: bytes) -> Frame | None:
    if name := headers.get(b":exception-type"):
        return Frame(FrameKind.EXCEPTION, name, payload.decode(errors="replace"))
    if name := headers.get(b":error-code"):
        return Frame(FrameKind.EXCEPTION, name, headers.get(b":error-message", ""))
    if headers.get(b":event-type") != "chunk":
        return None
    try:
        event = base64.b64decode(Fields(json.loads(payload)).text("bytes"))
    except ValueError:
        raise MalformedReply("a chunk of the event stream holds no event") from None
    return Frame(FrameKind.EVENT, "", event.decode(errors="replace"))


def _check_size(size: int) -> None:
    if size > MAX_FRAME_BYTES:
        raise MalformedReply(f"an event is larger than {MAX_FRAME_BYTES:,} bytes")
