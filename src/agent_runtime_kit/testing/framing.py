"""Turn a `Raw` reply into bytes: JSON, server-sent events, or an AWS event stream."""

import base64
import json
import struct
import zlib
from collections.abc import Mapping
from typing import Any

from ..adapters.fake.steps import Pause, Raw

_STRING_HEADER = 7


def frame(reply: Raw, path: str) -> tuple[str, list[bytes | Pause]]:
    """Return the content type and the pieces of the body."""
    if not reply.events:
        body = b"" if reply.body is None else reply.body
        return "application/json", [body if isinstance(body, bytes) else _json(body)]
    if "/invoke-with-response-stream" in path:
        content_type, encode = "application/vnd.amazon.eventstream", _aws_event
    else:
        content_type, encode = "text/event-stream", _server_sent_event
    return content_type, [e if isinstance(e, bytes | Pause) else encode(e) for e in reply.events]


def _json(data: Mapping[str, Any]) -> bytes:
    return json.dumps(data).encode()


def _server_sent_event(event: Mapping[str, Any]) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return name.encode() + b"data: " + _json(event) + b"\n\n"


def _aws_event(event: Mapping[str, Any]) -> bytes:
    if "exception" in event:
        headers = {":message-type": "exception", ":exception-type": event["exception"]}
        payload = _json({name: value for name, value in event.items() if name != "exception"})
    else:
        headers = {":message-type": "event", ":event-type": "chunk"}
        payload = _json({"bytes": base64.b64encode(_json(event)).decode()})
    headers[":content-type"] = "application/json"
    head = b"".join(
        bytes([len(name)])
        + name.encode()
        + struct.pack(">BH", _STRING_HEADER, len(value))
        + value.encode()
        for name, value in headers.items()
    )
    prelude = struct.pack(">II", 16 + len(head) + len(payload), len(head))
    return _with_checksum(_with_checksum(prelude) + head + payload)


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))
