"""The vendors' wire formats. Each module here is a `Wire`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from ..._values.result import ErrorKind
from ...adapters.fake.steps import Fail, ModelRequest, Step

_STATUS: Mapping[str, int] = {
    ErrorKind.AUTHENTICATION: 401,
    ErrorKind.MODEL_NOT_FOUND: 404,
    ErrorKind.RATE_LIMIT: 429,
    ErrorKind.SERVER: 500,
}


@dataclass(frozen=True)
class Response:
    chunks: Sequence[bytes] = ()
    status: int | None = 200
    """None sends not even headers."""
    content_type: str = "text/event-stream"
    ending: Literal["finish", "drop", "hang"] = "finish"


class Wire(Protocol):
    def parse(
        self, path: str, headers: Mapping[str, str], body: Mapping[str, Any]
    ) -> ModelRequest | None:
        """Read a model call. None if the path is not this wire's. Header names are lower case."""

    def render(self, step: Step, request: ModelRequest) -> Response: ...

    def runtime_options(self, url: str, home: Path) -> dict[str, Any]:
        """Return the runtime's keywords for a made-up key, this home and no host but `url`."""


def sse(data: Mapping[str, Any], event: str | None = None) -> bytes:
    return (
        f"event: {event}\n" if event else ""
    ).encode() + f"data: {json.dumps(data)}\n\n".encode()


def status_of(step: Fail) -> int:
    return step.status or _STATUS.get(step.error_kind, 400)


def json_response(status: int, body: Mapping[str, Any]) -> Response:
    return Response([json.dumps(body).encode()], status, "application/json")
