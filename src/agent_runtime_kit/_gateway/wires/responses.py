"""OpenAI's Responses, with its compaction endpoint."""

from collections import Counter
from collections.abc import Mapping
from typing import ClassVar

from ..._values.updates import Billing
from ..._values.usage import Usage
from .base import CallRequest, Reader
from .failures import stream_failure
from .fields import Fields
from .parser import Ending, Parser, without_cached
from .reading import call_request, reader_for


class OpenAIResponses:
    def is_call(self, path: str) -> bool:
        return path.endswith(("/responses", "/responses/compact"))

    def read_request(self, path: str, body: bytes) -> CallRequest:
        return call_request(body, lambda request: request.count("max_output_tokens"))

    def reader(self, status: int, headers: Mapping[str, str]) -> Reader:
        return reader_for(_ResponseParser(), status, headers)


class _ResponseParser(Parser):
    # The finish reason is the response's status, or why it is incomplete.
    ENDINGS: ClassVar[Mapping[str, Ending]] = {
        "completed": Ending.GOOD,
        "max_output_tokens": Ending.OUTPUT_LIMIT,
        "max_tokens": Ending.OUTPUT_LIMIT,
        "content_filter": Ending.REFUSAL,
        "failed": Ending.SERVER_ERROR,
    }
    EVENT_PREFIXES = ("message", "response.")

    def __init__(self) -> None:
        super().__init__()
        self._streamed_items: Counter[str] = Counter()
        self._tokens = Usage()
        self._service_tier: str | None = None
        self._web_searches = 0

    def read_event(self, event: Fields, name: str) -> None:
        match kind := event.text("type") or name:
            case "response.output_text.delta":
                self._text.add(event.text("delta"))
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._reasoning.add(event.text("delta"))
            case "response.refusal.delta":
                self._refusal.append(event.text("delta"))
            case "response.output_item.done":
                item = event.child("item")
                self._streamed_items[item.text("type")] += 1
                self._read_item(item)
            case "response.created" | "response.in_progress":
                self._read_summary(event.child("response"))
            case "response.completed" | "response.incomplete" | "response.failed":
                self._read_response(event.child("response"), kind.removeprefix("response."))

    def read_document(self, document: Fields) -> None:
        if document.has("status") or document.text("object") == "response":
            self._read_response(document, "completed")
        elif document.has("output"):
            # A compaction has no status. Its output is the new history, and no answer.
            self._read_summary(document)
            self._has_other_output = bool(document.children("output"))
            self._finish_reason, self._ended = "completed", True

    def _read_response(self, response: Fields, status: str) -> None:
        self._read_summary(response)
        # The final response repeats the items. Not all servers give them stable ids.
        listed: Counter[str] = Counter()
        for item in response.children("output"):
            listed[kind := item.text("type")] += 1
            if listed[kind] > self._streamed_items[kind]:
                self._read_item(item)
        self._streamed_items |= listed
        if response.raw.get("error"):
            self.fail(stream_failure(response.raw))
        if status == "completed":
            status = response.name("status") or status
        self._finish_reason = response.child("incomplete_details").name("reason") or status
        self._ended = True

    def _read_summary(self, response: Fields) -> None:
        self._model = response.name("model") or self._model
        self._service_tier = response.name("service_tier") or self._service_tier
        if (usage := response.child("usage")).has("input_tokens") or usage.has("output_tokens"):
            self._tokens = _tokens_in(usage)

    def _read_item(self, item: Fields) -> None:
        match item.text("type"):
            case "message":
                parts = item.children("content")
                self._text.confirm("".join(part.text("text") for part in parts))
                if refusals := [part for part in parts if part.text("type") == "refusal"]:
                    self._refusal = [part.text("refusal") or "no reason given" for part in refusals]
            case "reasoning":
                parts = item.children("summary") + item.children("content")
                self._reasoning.confirm("".join(part.text("text") for part in parts))
            case "function_call":
                self._start_tool_use(item.name("call_id"), _tool_name(item), item.text("arguments"))
            case "custom_tool_call":
                self._start_tool_use(item.name("call_id"), _tool_name(item), item.text("input"))
            case "web_search_call":
                # Opening a page, or looking within one, is not billed as a search.
                self._web_searches += item.child("action").name("type") in ("search", None)
                self._has_other_output = True
            case _:
                self._has_other_output = True

    def _usage(self) -> Usage:
        return self._tokens

    def _billing(self) -> Billing:
        return Billing(service_tier=self._service_tier, web_searches=self._web_searches)


def _tool_name(item: Fields) -> str | None:
    namespace, name = item.name("namespace"), item.name("name")
    return f"{namespace}__{name}" if name and namespace not in (None, "functions") else name


def _tokens_in(usage: Fields) -> Usage:
    details = usage.child("input_tokens_details")
    read, written = details.count("cached_tokens") or 0, details.count("cache_write_tokens") or 0
    return Usage(
        input_tokens=without_cached(usage.count("input_tokens"), read, written),
        output_tokens=usage.count("output_tokens"),
        cache_read_tokens=read,
        cache_creation_tokens=written,
    )
