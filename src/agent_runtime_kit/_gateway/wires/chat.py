"""OpenAI's Chat Completions, with the variations of the many servers that imitate it."""

from collections.abc import Mapping
from typing import ClassVar

from ..._values.updates import Billing
from ..._values.usage import Usage
from .base import CallRequest, Reader
from .failures import stream_failure
from .fields import Fields
from .parser import Ending, Parser, PendingToolUse, without_cached
from .reading import call_request, reader_for


class ChatCompletions:
    def is_call(self, path: str) -> bool:
        return path.endswith("/chat/completions")

    def read_request(self, path: str, body: bytes) -> CallRequest:
        return call_request(body, _output_limit)

    def reader(self, status: int, headers: Mapping[str, str]) -> Reader:
        return reader_for(_CompletionParser(), status, headers)


def _output_limit(request: Fields) -> int | None:
    return request.count("max_completion_tokens") or request.count("max_tokens")


class _CompletionParser(Parser):
    ENDINGS: ClassVar[Mapping[str, Ending]] = {
        "stop": Ending.GOOD,
        "tool_calls": Ending.GOOD,
        "function_call": Ending.GOOD,
        "eos": Ending.GOOD,
        "eos_token": Ending.GOOD,
        "stop_sequence": Ending.GOOD,
        "malformed_function_call": Ending.BAD_TOOL_CALL,
        "length": Ending.OUTPUT_LIMIT,
        "content_filter": Ending.REFUSAL,
        "model_length": Ending.OVERFLOW,
        "error": Ending.SERVER_ERROR,
        "insufficient_system_resource": Ending.SERVER_ERROR,
    }

    def __init__(self) -> None:
        super().__init__()
        self._tool_calls: dict[int | None, PendingToolUse] = {}
        self._tokens = Usage()
        self._service_tier: str | None = None

    def read_event(self, event: Fields, name: str) -> None:
        self._read_completion(event, "delta")

    def read_document(self, document: Fields) -> None:
        self._read_completion(document, "message")
        self._ended = True

    def _read_completion(self, completion: Fields, message_key: str) -> None:
        self._model = completion.name("model") or self._model
        self._service_tier = completion.name("service_tier") or self._service_tier
        usage = completion.child("usage")
        for choice in completion.children("choices"):
            if not choice.count("index"):
                self._read_message(choice.child(message_key))
                self._finish_reason = choice.name("finish_reason") or self._finish_reason
                usage = usage if usage.raw else choice.child("usage")  # Kimi puts it here.
                if choice.raw.get("error"):
                    self.fail(stream_failure(choice.raw))
        if usage.raw:
            self._tokens = _tokens_in(usage)
            # Usage follows the finish reason, and some servers send no `[DONE]` after it.
            self._ended = self._ended or self._finish_reason is not None

    def _read_message(self, message: Fields) -> None:
        self._reasoning.add(message.text("reasoning_content") or message.text("reasoning"))
        if isinstance(message.raw.get("content"), list):
            # Mistral sends parts, among them the model's thoughts.
            for part in message.children("content"):
                self._reasoning.add(
                    "".join(each.text("text") for each in part.children("thinking"))
                )
                self._text.add(part.text("text"))
        else:
            self._text.add(message.text("content"))
        if refusal := message.text("refusal"):
            self._refusal.append(refusal)
        for call in message.children("tool_calls"):
            function = call.child("custom" if call.has("custom") else "function")
            self._read_tool_call(call.count("index"), call.name("id"), function)
        if (function := message.child("function_call")).raw:
            self._read_tool_call(None, None, function)

    def _read_tool_call(self, index: int | None, call_id: str | None, function: Fields) -> None:
        use, name = self._tool_calls.get(index), function.name("name")
        # Some servers give every call the same index or none, so a new id also starts a call.
        if use is None or (name and (index is None or call_id not in (None, use.call_id))):
            use = self._tool_calls[index] = PendingToolUse(call_id, "")
            self._tool_uses.append(use)
        use.name = use.name or name or ""
        if isinstance(function.raw.get("arguments"), dict):
            use.pieces.append(function.json_text("arguments"))
        else:
            use.pieces.append(function.text("arguments") or function.text("input"))

    def _usage(self) -> Usage:
        return self._tokens

    def _billing(self) -> Billing:
        return Billing(service_tier=self._service_tier)


def _tokens_in(usage: Fields) -> Usage:
    details = usage.child("prompt_tokens_details")
    # DeepSeek and Kimi have their own names for cached tokens.
    read = usage.count("prompt_cache_hit_tokens") or usage.count("cached_tokens")
    read, written = read or details.count("cached_tokens"), details.count("cache_write_tokens")
    prompt, output = usage.count("prompt_tokens"), usage.count("completion_tokens")
    if prompt is not None and output is not None:
        # Gemini and xAI count reasoning into the total alone.
        output = max(output, (usage.count("total_tokens") or 0) - prompt)
    return Usage(
        input_tokens=without_cached(prompt, read, written),
        output_tokens=output,
        cache_read_tokens=read,
        cache_creation_tokens=written,
    )
