"""OpenAI's Chat Completions."""

import hashlib
import json
import re
import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from agent_runtime_kit import ToolImage
from agent_runtime_kit.adapter import HttpRequest, HttpResponse, Image, ModelReply, Prompt, ToolUse

from .base import (
    AgentCall,
    Exchange,
    Json,
    Result,
    Shape,
    encode,
    events_in,
    in_base64,
    only,
    parts_without,
)

_SAMPLING_KEYS = ("temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty")
# OpenAI's reasoning models reject those, and agents send them to a model they do not know.
_FIXED_SAMPLING = re.compile(r"o\d|gpt-[5-9]")
# Each provider has keys of its own that turn on a web search, so only known ones pass.
_OFFLINE_KEYS = (
    *(*_SAMPLING_KEYS, "seed", "stop"),
    *("max_tokens", "max_completion_tokens", "response_format", "verbosity", "prompt_cache_key"),
    *("reasoning", "reasoning_effort", "thinking", "enable_thinking", "store"),
    *("tool_choice", "parallel_tool_calls"),
)
_SYSTEM_ROLES = ("system", "developer")


class ChatExchange(Exchange):
    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request)
        self.streams = bool(self._body.get("stream"))
        messages = list(map(dict, self._body["messages"]))
        start = next(
            at for at, m in enumerate([*messages, {}]) if m.get("role") not in _SYSTEM_ROLES
        )
        self._system, self.messages = messages[:start], messages[start:]
        self._tools = list(map(_as_function, self._body.get("tools") or ()))
        self.functions = {
            str(tool["function"]["name"]): {"type": "function", "function": tool["function"]}
            for tool in self._tools
            if tool.get("type") == "function"
        }

    def cut(self, pattern: str) -> None:
        self._system = list(_without(self._system, pattern))
        self.messages = list(_without(self.messages, pattern))

    @staticmethod
    def calls_in(message: Json) -> list[tuple[str, str]]:
        calls = message.get("tool_calls") or ()
        return [(str(call.get("id")), call.get("function", {}).get("name")) for call in calls]

    @staticmethod
    def text_of(message: Json) -> str:
        return "".join(str(part.get("text", "")) for part in _parts(message))

    @staticmethod
    def user_message(prompt: Prompt) -> Json:
        parts = [_text(prompt.text), *_images(prompt.images)]
        return {"role": "user", "content": parts if prompt.images else prompt.text}

    @staticmethod
    def with_prompt(message: Json, placeholder: str, prompt: Prompt) -> Json:
        if isinstance(content := message["content"], str) and not prompt.images:
            return {**message, "content": content.replace(placeholder, prompt.text)}
        parts = [
            _text(part["text"].replace(placeholder, prompt.text)) if "text" in part else part
            for part in _parts(message)
        ]
        return {**message, "content": [*parts, *_images(prompt.images)]}

    @staticmethod
    def split(messages: Sequence[Json]) -> tuple[dict[str, Result], list[Json]]:
        results = {
            str(message.get("tool_call_id")): Result(ChatExchange.text_of(message), as_sent=message)
            for message in messages
            if message.get("role") == "tool"
        }
        return results, [message for message in messages if message.get("role") != "tool"]

    @staticmethod
    def result_messages(results: Sequence[tuple[ToolUse, Result]]) -> list[Json]:
        messages = [
            {
                "role": "tool",
                "tool_call_id": use.call_id,
                "content": (result.as_sent or {}).get("content") or result.text,
            }
            for use, result in results
        ]
        images = _images(image for _, result in results for image in result.images)
        return [*messages, {"role": "user", "content": images}] if images else messages

    @staticmethod
    def uses_of(reply: ModelReply) -> Sequence[ToolUse]:
        """Some local servers give a call no id, and a result needs one."""
        return [replace(u, call_id=u.call_id or secrets.token_hex(5)[:9]) for u in reply.tool_uses]

    @staticmethod
    def model_message(text: str, uses: Sequence[ToolUse], body: bytes) -> Json:
        pieces = [
            choice.get("delta") or choice.get("message") or {}
            for event in events_in(body)
            for choice in event.get("choices") or ()
            if not choice.get("index")
        ]
        message: Json = {"role": "assistant", "content": text or None}
        for key in ("reasoning_content", "reasoning"):
            if thought := "".join(p[key] for p in pieces if isinstance(p.get(key), str)):
                message[key] = thought
        if details := [d for piece in pieces for d in piece.get("reasoning_details") or ()]:
            message["reasoning_details"] = details
        signatures = {
            call.get("id"): only(call, ("extra_content",))
            for piece in pieces
            for call in piece.get("tool_calls") or ()
            if "extra_content" in call
        }
        if uses:
            message["tool_calls"] = [
                _call(use.call_id, use.name, _as_json(use.arguments))
                | signatures.get(use.call_id, {})
                for use in uses
            ]
        return message

    def for_model(self, messages: Sequence[Json], shape: Shape) -> HttpRequest:
        given = self._body
        body = dict(given) if shape.may_browse else only(given, _OFFLINE_KEYS)
        system = self._system
        if shape.system:  # Many local models take only one system message.
            text = "\n\n".join([*map(self.text_of, system), shape.system])
            system = [{"role": system[0]["role"] if system else "system", "content": text}]
        everything = [*system, *messages]
        body["messages"] = everything if shape.may_browse else list(map(_offline, everything))

        body["tools"] = [self.functions[name] for name in shape.agent_tools] + [
            {
                "type": "function",
                "function": {"name": t.name, "description": t.description, "parameters": t.schema},
            }
            for t in shape.kit_tools
        ]
        if shape.may_browse:
            body["tools"] += [t for t in self._tools if t.get("type") != "function"]
        if not body["tools"]:
            body = only(body, body.keys() - {"tools", "tool_choice", "parallel_tool_calls"})
        elif not shape.may_call_tools:
            body["tool_choice"] = "none"

        body.pop("n", None)
        if urlsplit(shape.url).hostname == "api.openai.com" and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")  # Reasoning models need this.
        if _FIXED_SAMPLING.match(shape.model):
            body = only(body, body.keys() - _SAMPLING_KEYS)
        body |= {"model": shape.model, "stream": self.streams}
        if self.streams:
            body["stream_options"] = {"include_usage": True}
        if shape.effort:
            body["reasoning_effort"] = shape.effort
        login = {"authorization": f"Bearer {shape.key}"}
        return self._post(shape, "/chat/completions", login, body)

    def for_agent(self, text: str, calls: Sequence[AgentCall]) -> HttpResponse:
        message: Json = {"role": "assistant", "content": text or None}
        if calls:
            message["tool_calls"] = [
                {"index": at, **_call(call.call_id, call.name, encode(call.arguments).decode())}
                for at, call in enumerate(calls)
            ]
        head = self._head()
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        ending = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
        if not self.streams:
            return self._respond(
                head | {"choices": [ending | {"message": message}], "usage": usage}
            )
        last = encode(head | {"choices": [ending | {"delta": {}}], "usage": usage})
        first = head | {"choices": [{"index": 0, "delta": message, "finish_reason": None}]}
        return self._respond(first, b"data: " + last + b"\n\ndata: [DONE]\n\n")

    def _empty_event(self) -> Json:
        return self._head() | {"choices": [{"index": 0, "delta": {}, "finish_reason": None}]}

    def _head(self) -> Json:
        """All events of one reply have one id, those that keep it alive too."""
        return {
            "id": f"chatcmpl-{hashlib.sha256(self._request.body).hexdigest()[:24]}",
            "object": "chat.completion.chunk" if self.streams else "chat.completion",
            "created": int(time.time()),
            "model": self._body.get("model"),
        }


def _as_function(tool: Json) -> Json:
    """A custom tool takes free text. Few APIs serve those, and the gate knows only functions."""
    if tool.get("type") != "custom":
        return tool
    custom = tool["custom"]
    grammar = custom.get("format", {}).get("grammar", {}).get("definition")
    description = custom.get("description", "")
    if grammar:  # Its own description tells the model not to write JSON.
        description = f"`input` is text in this grammar:\n{grammar}"
    text = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
    function = {"name": custom["name"], "description": description, "parameters": text}
    return {"type": "function", "function": function}


def _parts(message: Json) -> list[Json]:
    content = message.get("content") or []
    return [_text(content)] if isinstance(content, str) else content


def _without(messages: Iterable[Json], pattern: str) -> Iterator[Json]:
    for message in messages:
        if message.get("role") not in ("user", *_SYSTEM_ROLES) or not message.get("content"):
            yield message
        elif parts := parts_without(_parts(message), pattern):
            is_text = isinstance(message["content"], str)
            yield message | {"content": parts[0]["text"] if is_text else parts}


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _images(images: Iterable[Image | ToolImage]) -> list[Json]:
    urls = (f"data:{image.media_type};base64,{in_base64(image)}" for image in images)
    return [{"type": "image_url", "image_url": {"url": url}} for url in urls]


def _call(call_id: str | None, name: str, arguments: str) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _as_json(arguments: str) -> str:
    """Many servers refuse a history in which a call's arguments are not JSON."""
    try:
        json.loads(arguments)
    except (ValueError, RecursionError):
        return "{}"
    return arguments


def _offline(message: Json) -> Json:
    """Leave out each part that could name a URL for the API to fetch."""
    if isinstance(message.get("content"), str | None):
        return message
    parts = [
        only(part, ("type", part["type"], "cache_control"))
        for part in message["content"]
        if part.get("type") == "text"
        or (part.get("type") == "image_url" and part["image_url"]["url"].startswith("data:"))
    ]
    return {**message, "content": parts or ""}
