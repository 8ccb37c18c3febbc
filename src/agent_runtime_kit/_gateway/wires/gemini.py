"""Gemini's `generateContent` and `streamGenerateContent`, also on Vertex."""

import re
from collections.abc import Mapping
from typing import ClassVar
from urllib.parse import unquote

from ..._values.updates import Billing
from ..._values.usage import Usage
from .base import CallRequest, Reader
from .fields import Fields
from .parser import Ending, Parser, without_cached
from .reading import call_request, reader_for

_CALL = re.compile(r"([^/]+):(?:streamGenerateContent|generateContent)\Z")
_OTHER_OUTPUT = (
    "inlineData",
    "fileData",
    "executableCode",
    "codeExecutionResult",
    "toolCall",
    "toolResponse",
)
# Vertex names the service tier as a type of traffic.
_TIERS = {"ON_DEMAND_PRIORITY": "priority", "ON_DEMAND_FLEX": "flex"}


class Gemini:
    def is_call(self, path: str) -> bool:
        return _model_in(path) is not None

    def read_request(self, path: str, body: bytes) -> CallRequest:
        return call_request(body, _output_limit, _model_in(path))

    def reader(self, status: int, headers: Mapping[str, str]) -> Reader:
        return reader_for(_ContentParser(), status, headers)


def _model_in(path: str) -> str | None:
    call = _CALL.fullmatch(unquote(path.partition("?")[0]).rpartition("/")[2])
    return call[1] if call else None


def _output_limit(request: Fields) -> int | None:
    return request.child("generationConfig").count("maxOutputTokens")


class _ContentParser(Parser):
    ENDINGS: ClassVar[Mapping[str, Ending]] = {
        "STOP": Ending.GOOD,
        "MALFORMED_FUNCTION_CALL": Ending.BAD_TOOL_CALL,
        "MALFORMED_RESPONSE": Ending.BAD_TOOL_CALL,
        "TOO_MANY_TOOL_CALLS": Ending.BAD_TOOL_CALL,
        "UNEXPECTED_TOOL_CALL": Ending.BAD_TOOL_CALL,
        "MAX_TOKENS": Ending.OUTPUT_LIMIT,
        "BLOCKLIST": Ending.REFUSAL,
        "ESCALATION": Ending.REFUSAL,
        "IMAGE_PROHIBITED_CONTENT": Ending.REFUSAL,
        "IMAGE_RECITATION": Ending.REFUSAL,
        "IMAGE_SAFETY": Ending.REFUSAL,
        "LANGUAGE": Ending.REFUSAL,
        "MODEL_ARMOR": Ending.REFUSAL,
        "PROHIBITED_CONTENT": Ending.REFUSAL,
        "PUP_LIMITED_DISABLED": Ending.REFUSAL,
        "RECITATION": Ending.REFUSAL,
        "SAFETY": Ending.REFUSAL,
        "SPII": Ending.REFUSAL,
    }

    def __init__(self) -> None:
        super().__init__()
        self._metadata: dict[str, int] = {}
        self._service_tier: str | None = None
        self._search_queries: set[str] = set()

    def read_event(self, event: Fields, name: str) -> None:
        self.read_document(event)

    def read_document(self, document: Fields) -> None:
        self._model = document.name("modelVersion") or self._model
        self._read_usage(document.child("usageMetadata"))
        for candidate in document.children("candidates"):
            if not candidate.count("index"):
                self._read_candidate(candidate)
        feedback = document.child("promptFeedback")
        if reason := feedback.name("blockReason"):
            explanation = feedback.text("blockReasonMessage")
            self._refusal = [f"the prompt was blocked ({reason}). {explanation}"]
            self._finish_reason, self._ended = reason, True

    def _read_candidate(self, candidate: Fields) -> None:
        for part in candidate.child("content").children("parts"):
            self._read_part(part)
        queries = candidate.child("groundingMetadata").values("webSearchQueries")
        self._search_queries.update(query for query in queries if query and isinstance(query, str))
        if (reason := candidate.name("finishReason")) not in (None, "FINISH_REASON_UNSPECIFIED"):
            self._finish_reason, self._ended = reason, True

    def _read_part(self, part: Fields) -> None:
        if part.raw.get("thought"):
            self._reasoning.add(part.text("text"))
        else:
            self._text.add(part.text("text"))
            self._has_other_output |= any(map(part.has, _OTHER_OUTPUT))
        # A call without a name continues one whose arguments are streamed.
        if name := (call := part.child("functionCall")).name("name"):
            self._start_tool_use(call.name("id"), name, call.json_text("args"))

    def _read_usage(self, usage: Fields) -> None:
        """Counts are running totals, and those that are zero are left out."""
        for key in usage.raw:
            if key.endswith("TokenCount") and (count := usage.count(key)) is not None:
                self._metadata[key] = count
        tier = usage.name("serviceTier") or _TIERS.get(usage.text("trafficType"))
        self._service_tier = tier.lower() if tier else self._service_tier

    def _usage(self) -> Usage:
        if not self._metadata:
            return Usage()
        count = self._metadata.get
        prompt = count("promptTokenCount", 0) + count("toolUsePromptTokenCount", 0)
        cached = count("cachedContentTokenCount", 0)
        return Usage(
            input_tokens=without_cached(prompt, cached),
            output_tokens=count("candidatesTokenCount", 0) + count("thoughtsTokenCount", 0),
            cache_read_tokens=cached,
        )

    def _billing(self) -> Billing:
        return Billing(service_tier=self._service_tier, web_searches=len(self._search_queries))
