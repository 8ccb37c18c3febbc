"""Anthropic's Messages, also as Vertex, Bedrock and Foundry serve them."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import ClassVar
from urllib.parse import unquote

from ..._values.updates import Billing
from ..._values.usage import Usage
from .base import CallRequest, Reader
from .fields import Fields
from .parser import Ending, Parser, PendingToolUse
from .reading import call_request, reader_for

_VERTEX_CALL = re.compile(r"/models/(?!count-tokens:)([^/]+):(?:streamRawPredict|rawPredict)\Z")
_BEDROCK_CALL = re.compile(r"/model/(.+)/invoke(?:-with-response-stream)?\Z")
_TOKEN_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
)
# The API bills these steps of a call, and leaves them out of its top-level counts.
_SEPARATE_ITERATIONS = ("compaction", "advisor_message")


class AnthropicMessages:
    def is_call(self, path: str) -> bool:
        return path.endswith("/messages") or _model_in(path) is not None

    def read_request(self, path: str, body: bytes) -> CallRequest:
        return call_request(body, lambda request: request.count("max_tokens"), _model_in(path))

    def reader(self, status: int, headers: Mapping[str, str]) -> Reader:
        return reader_for(_MessageParser(), status, headers)


def _model_in(path: str) -> str | None:
    path = unquote(path.partition("?")[0])
    call = _VERTEX_CALL.search(path) or _BEDROCK_CALL.search(path)
    return call[1] if call else None


class _MessageParser(Parser):
    ENDINGS: ClassVar[Mapping[str, Ending]] = {
        "end_turn": Ending.GOOD,
        "stop_sequence": Ending.GOOD,
        "tool_use": Ending.GOOD,
        "pause_turn": Ending.GOOD,
        "compaction": Ending.GOOD,
        "max_tokens": Ending.OUTPUT_LIMIT,
        "refusal": Ending.REFUSAL,
        "model_context_window_exceeded": Ending.OVERFLOW,
    }
    EVENT_PREFIXES = ("message", "content_block")

    def __init__(self) -> None:
        super().__init__()
        self._tool_blocks: dict[int | None, PendingToolUse] = {}
        self._counts: dict[str, int] = {}
        self._separate_counts: Counter[str] = Counter()
        self._service_tier: str | None = None
        self._speed: str | None = None

    def read_event(self, event: Fields, name: str) -> None:
        match event.text("type") or name:
            case "content_block_delta":
                self._read_delta(event.child("delta"), event.count("index"))
            case "content_block_start":
                self._read_block(event.child("content_block"), event.count("index"))
            case "message_start":
                self._read_message(event.child("message"))
            case "message_delta":
                self._read_usage(event.child("usage"))
                self._read_stop(event.child("delta"))
            case "message_stop":
                self._ended = True

    def read_document(self, document: Fields) -> None:
        self._read_message(document)
        self._ended = True

    def _read_message(self, message: Fields) -> None:
        self._model = message.name("model")
        self._read_usage(message.child("usage"))
        for index, block in enumerate(message.children("content")):
            self._read_block(block, index)
        self._read_stop(message)

    def _read_stop(self, message: Fields) -> None:
        self._finish_reason = message.name("stop_reason") or self._finish_reason
        if self._finish_reason == "refusal":
            self._refusal.append(message.child("stop_details").text("explanation"))

    def _read_block(self, block: Fields, index: int | None) -> None:
        match block.text("type"):
            case "text":
                self._text.add(block.text("text"))
            case "thinking" | "redacted_thinking":
                self._reasoning.add(block.text("thinking"))
            case "tool_use":
                self._start_tool_use(block.name("id"), block.name("name"), block.json_text("input"))
                self._tool_blocks[index] = self._tool_uses[-1]
            case _:
                self._has_other_output = True

    def _read_delta(self, delta: Fields, index: int | None) -> None:
        match delta.text("type"):
            case "text_delta":
                self._text.add(delta.text("text"))
            case "thinking_delta":
                self._reasoning.add(delta.text("thinking"))
            case "input_json_delta" if index in self._tool_blocks:
                self._tool_blocks[index].pieces.append(delta.text("partial_json"))

    def _read_usage(self, usage: Fields) -> None:
        """Counts are running totals. A later event may omit one, or a proxy may send it as zero."""
        for key, count in _counts_in(usage).items():
            self._counts[key] = count or self._counts.get(key, 0)
        if iterations := usage.children("iterations"):
            self._separate_counts.clear()
            for iteration in iterations:
                if iteration.text("type") in _SEPARATE_ITERATIONS:
                    self._separate_counts.update(_counts_in(iteration))
        self._service_tier = usage.name("service_tier") or self._service_tier
        self._speed = usage.name("speed") or self._speed

    def _total(self, key: str) -> int | None:
        return self._counts[key] + self._separate_counts[key] if key in self._counts else None

    def _usage(self) -> Usage:
        return Usage(
            input_tokens=self._total("input_tokens"),
            output_tokens=self._total("output_tokens"),
            cache_read_tokens=self._total("cache_read_input_tokens"),
            cache_creation_tokens=self._total("cache_creation_input_tokens"),
        )

    def _billing(self) -> Billing:
        return Billing(
            long_cache_tokens=self._total("long_cache_tokens") or 0,
            service_tier=self._service_tier,
            speed=self._speed,
            web_searches=self._total("web_searches") or 0,
        )


def _counts_in(usage: Fields) -> dict[str, int]:
    counts = {key: usage.count(key) for key in _TOKEN_COUNTS}
    counts["long_cache_tokens"] = usage.child("cache_creation").count("ephemeral_1h_input_tokens")
    counts["web_searches"] = usage.child("server_tool_use").count("web_search_requests")
    return {key: count for key, count in counts.items() if count is not None}
