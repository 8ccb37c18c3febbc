"""OpenAI's Images API, which an agent's tool calls at the endpoint of its model."""

import re
from collections.abc import Mapping
from typing import ClassVar

from ..._values.updates import Billing
from ..._values.usage import Usage
from .base import CallRequest, Reader
from .fields import Fields
from .parser import Ending, Parser
from .reading import call_request, reader_for

# An edit may be sent as a form.
_MODEL_FIELD = re.compile(rb'; name="model"\r\n\r\n([!-~]{1,256})\r\n')


class OpenAIImages:
    def is_call(self, path: str) -> bool:
        return path.endswith(("/images/generations", "/images/edits"))

    def read_request(self, path: str, body: bytes) -> CallRequest:
        if body.startswith(b"--") and (field := _MODEL_FIELD.search(body)):
            return CallRequest(field[1].decode())
        return call_request(body, lambda request: None)

    def reader(self, status: int, headers: Mapping[str, str]) -> Reader:
        return reader_for(_ImageParser(), status, headers)


class _ImageParser(Parser):
    # The API has no finish reason.
    ENDINGS: ClassVar[Mapping[str, Ending]] = {"completed": Ending.GOOD}
    EVENT_PREFIXES = ("message", "image_generation.", "image_edit.")

    def __init__(self) -> None:
        super().__init__()
        self._tokens = Usage()
        self._details = Billing()

    def read_event(self, event: Fields, name: str) -> None:
        if (event.text("type") or name).endswith(".completed"):
            self.read_document(event)

    def read_document(self, document: Fields) -> None:
        usage = document.child("usage")
        self._tokens = Usage(
            input_tokens=usage.count("input_tokens"), output_tokens=usage.count("output_tokens")
        )
        made = usage.child("output_tokens_details").count("image_tokens")
        self._details = Billing(
            input_image_tokens=usage.child("input_tokens_details").count("image_tokens") or 0,
            output_image_tokens=(self._tokens.output_tokens or 0) if made is None else made,
        )
        self._model = document.name("model")
        self._has_other_output = bool(document.children("data") or document.text("b64_json"))
        self._finish_reason, self._ended = "completed", True

    def _usage(self) -> Usage:
        return self._tokens

    def _billing(self) -> Billing:
        return self._details
