"""OpenAI's Chat Completions format, which most of the ACP agents speak."""

import base64
import json
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..._values.result import ErrorKind
from ..._values.usage import Usage
from ...adapters.fake.steps import (
    CallTool,
    Cut,
    Fail,
    Hang,
    ModelRequest,
    OutputLimit,
    Raw,
    Reply,
    Step,
    Together,
)
from . import agents, retry_header, status_of

Json = dict[str, Any]

_DONE = b"data: [DONE]\n\n"
_CODES: Mapping[str, str] = {
    ErrorKind.AUTHENTICATION: "invalid_api_key",
    ErrorKind.CONTEXT_OVERFLOW: "context_length_exceeded",
    ErrorKind.MODEL_NOT_FOUND: "model_not_found",
    ErrorKind.QUOTA: "insufficient_quota",
    ErrorKind.RATE_LIMIT: "rate_limit_exceeded",
}


def runtime_options(url: str, home: Path) -> dict[str, Any]:
    # An endpoint of the caller's own has no default model.
    return agents.runtime_options(f"{url}/v1", home) | {"default_model": "gpt-4.1"}


def parse(path: str, headers: Mapping[str, str], body: Mapping[str, Any]) -> ModelRequest:
    def parts(*roles: str) -> list[list[Json]]:
        contents = [m.get("content") or "" for m in body["messages"] if m["role"] in roles]
        return [[{"text": c}] if isinstance(c, str) else c for c in contents]

    said = [part for message in parts("user") for part in message]
    offered = () if body.get("tool_choice") == "none" else body.get("tools") or ()
    tools = {tool["function"]["name"]: tool["function"].get("parameters") for tool in offered}
    request = ModelRequest(
        model=body.get("model"),
        system="\n".join(map(_text, parts("system", "developer"))),
        user_texts=tuple(part["text"] for part in said if part.get("text")),
        tool_results=tuple(map(_text, parts("tool"))),
        tools=tuple(tools),
        images=tuple(
            base64.b64decode(part["image_url"]["url"].partition(",")[2])
            for part in said
            if "image_url" in part
        ),
        schema=(body.get("response_format") or {}).get("json_schema", {}).get("schema"),
        reasoning_effort=body.get("reasoning_effort"),
        api_key=headers.get("authorization", "").removeprefix("Bearer ") or None,
        path=path,
        headers=headers,
        body=body,
    )
    return agents.recognised(request, tools)


def _text(parts: list[Json]) -> str:
    return "\n".join(part["text"] for part in parts if "text" in part)


def render(step: Step, request: ModelRequest) -> Raw:
    step = agents.in_own_words(step, request)
    deltas: list[Json] = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": step.reasoning}] if step.reasoning else []
    reason: str | None = "stop"
    match step:
        case Raw():
            return step
        case Fail(error_kind=ErrorKind.REFUSAL):
            reason = "content_filter"
        case Fail():
            error = {"message": step.message, "code": _CODES.get(step.error_kind)}
            return Raw({"error": error}, status=status_of(step), headers=retry_header(step))
        case Reply():
            deltas += [{"content": chunk} for chunk in step.chunks(step.value)]
        case Together():
            calls = [call for call in step.steps if isinstance(call, CallTool)]
            deltas += [{"tool_calls": [_tool_call(*numbered)]} for numbered in enumerate(calls)]
            reason = "tool_calls"
        case OutputLimit() | Cut() | Hang():
            deltas.append({"content": step.text})
            reason = "length" if isinstance(step, OutputLimit) else None
    label = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time())}
    reply = _stream if request.body.get("stream") else _whole
    raw = reply(label | {"model": request.model}, deltas, reason, _usage(step.usage, request))
    if isinstance(step, Hang):
        return replace(raw, ending="hang")
    return replace(raw, ending="drop") if isinstance(step, Cut) and not step.cleanly else raw


def _stream(label: Json, deltas: Sequence[Json], reason: str | None, usage: Json | None) -> Raw:
    label = label | {"object": "chat.completion.chunk"}

    def chunk(delta: Json, reason: str | None = None) -> Json:
        return label | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    if reason is None:
        return Raw(events=list(map(chunk, deltas)))
    counted = [label | {"choices": [], "usage": usage}] if usage else []
    return Raw(events=[*map(chunk, deltas), chunk({}, reason), *counted, _DONE])


def _whole(label: Json, deltas: Sequence[Json], reason: str | None, usage: Json | None) -> Raw:
    message: Json = {}
    for delta in deltas:
        message |= {
            key: message[key] + new if key in message else new for key, new in delta.items()
        }
    choice = {"index": 0, "message": message, "finish_reason": reason}
    return Raw(label | {"object": "chat.completion", "choices": [choice], "usage": usage})


def _tool_call(index: int, call: CallTool) -> Json:
    return {
        "index": index,
        "id": call.call_id or f"call_{uuid.uuid4().hex[:24]}",
        "type": "function",
        "function": {"name": call.name, "arguments": json.dumps(dict(call.arguments))},
    }


def _usage(usage: Usage, request: ModelRequest) -> Json | None:
    """The API puts usage into a stream only if it is asked to."""
    options = request.body.get("stream_options") or {}
    is_sent = options.get("include_usage") or not request.body.get("stream")
    if usage.total_tokens is None or not is_sent:
        return None
    read, written = usage.cache_read_tokens or 0, usage.cache_creation_tokens or 0
    return {
        "prompt_tokens": (usage.input_tokens or 0) + read + written,
        "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
        "completion_tokens": usage.output_tokens or 0,
        "total_tokens": usage.total_tokens,
    }
