"""The Anthropic Messages format, as Claude's binary speaks it."""

import base64
import json
import re
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, assert_never

from ..._schema import encode_answer
from ..._values.mcp import KIT_SERVER
from ..._values.result import ErrorKind
from ...adapters.fake.steps import (
    CallTool,
    Cut,
    Edit,
    Empty,
    Fail,
    Hang,
    ModelRequest,
    OutputLimit,
    Read,
    Reply,
    Search,
    Shell,
    Step,
    Together,
    ToolStep,
    Write,
)
from . import Response, json_response, sse, status_of

Json = dict[str, Any]
Block = tuple[Json, list[Json]]
"""How a content block starts, and its deltas."""

_KIT = f"mcp__{KIT_SERVER}__"
_ANSWER_TOOL = "StructuredOutput"
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def runtime_options(url: str, home: Path) -> dict[str, Any]:
    return {
        "api_key": "sk-ant-scripted-model-key",
        "env": {
            "HOME": str(home),
            "CLAUDE_CONFIG_DIR": str(home / ".claude"),
            "ANTHROPIC_BASE_URL": url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        },
    }


def parse(path: str, headers: Mapping[str, str], body: Mapping[str, Any]) -> ModelRequest | None:
    if not path.partition("?")[0].endswith("/messages"):
        return None
    said = {"system": _blocks(body.get("system", [])), "user": [], "assistant": []}
    for message in body["messages"]:
        said[message["role"]] += _blocks(message["content"])
    results = [block for block in said["user"] if block["type"] == "tool_result"]
    tools = {tool["name"]: tool.get("input_schema") for tool in body.get("tools", ())}
    return ModelRequest(
        model=body["model"],
        system="\n".join(_texts(said["system"])),
        user_texts=_texts(said["user"]),
        tool_results=tuple("\n".join(_texts(_blocks(r.get("content", [])))) for r in results),
        tools=tuple(tools),
        images=tuple(
            base64.b64decode(block["source"]["data"])
            for block in said["user"]
            if block["type"] == "image"
        ),
        schema=tools.get(_ANSWER_TOOL),
        reasoning_effort=body.get("output_config", {}).get("effort"),
        api_key=headers.get("x-api-key")
        or headers.get("authorization", "").removeprefix("Bearer ")
        or None,
        path=path,
        headers=headers,
        body=body,
    )


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _texts(blocks: list[Json]) -> tuple[str, ...]:
    return tuple(block["text"] for block in blocks if block["type"] == "text")


def render(step: Step, request: ModelRequest) -> Response:
    match step:
        case Reply():
            answer = encode_answer(step.value, request.schema)
            if answer is not None and request.schema is not None:
                return _message(step, request, [_tool_use(_ANSWER_TOOL, answer)], "tool_use")
            text = step.value if answer is None else answer
            return _message(step, request, [_text(*step.chunks(text))], "end_turn")
        case Empty():
            return _message(step, request, [], "end_turn")
        case OutputLimit():
            return _message(step, request, [_text(step.text)], "max_tokens")
        case Fail(error_kind=ErrorKind.REFUSAL):
            return _message(step, request, [], "refusal")
        case Fail():
            return _error(step)
        case Cut() | Hang():
            events = [*_opening(step, request, [_text(step.text)])][:-1]
            if isinstance(step, Hang):
                return Response(events, ending="hang")
            return Response(events, ending="finish" if step.cleanly else "drop")
    calls = [_call(s, request) for s in (step.steps if isinstance(step, Together) else [step])]
    blocks = [_tool_use(name, json.dumps(arguments)) for name, arguments in calls]
    return _message(step, request, blocks, "tool_use")


def _call(step: ToolStep, request: ModelRequest) -> tuple[str, Json]:
    match step:
        case CallTool():
            return _wire_name(step.name, request), dict(step.arguments)
        case Shell():
            return f"{_KIT}shell", {"command": step.command}
        case Write():
            return "Write", {"file_path": _absolute(step.path, request), "content": step.content}
        case Edit():
            path = _absolute(step.path, request)
            return "Edit", {"file_path": path, "old_string": step.old, "new_string": step.new}
        case Read():
            return "Read", {"file_path": _absolute(step.path, request)}
        case Search():
            pattern = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", step.text)
            path = _absolute(step.path, request)
            return "Grep", {"pattern": pattern, "path": path, "output_mode": "content"}
    assert_never(step)


def _wire_name(name: str, request: ModelRequest) -> str:
    if "/" in name:
        return "mcp__{}__{}".format(*name.split("/", 1))
    if _KIT + name in request.tools:
        return _KIT + name
    # Claude's own tools begin with a capital. The rest is a function that is not on offer.
    return name if name[:1].isupper() or name.startswith("mcp__") else _KIT + name


def _absolute(path: str | Path, request: ModelRequest) -> str:
    if str(path).startswith("/"):
        return str(path)
    folders = re.findall(r"working directory: (/.*)", f"{request.system}\n{request.user_text}")
    return f"{folders[-1]}/{path}"


def _text(*chunks: str) -> Block:
    return {"type": "text", "text": ""}, [{"type": "text_delta", "text": c} for c in chunks]


def _thinking(text: str) -> Block:
    return {"type": "thinking", "thinking": "", "signature": ""}, [
        {"type": "thinking_delta", "thinking": text},
        {"type": "signature_delta", "signature": "c2NyaXB0ZWQ="},
    ]


def _tool_use(name: str, arguments: str) -> Block:
    start = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": {}}
    return start, [{"type": "input_json_delta", "partial_json": arguments}]


def _event(name: str, **fields: object) -> bytes:
    return sse({"type": name, **fields}, name)


def _opening(step: Step, request: ModelRequest, blocks: list[Block]) -> Iterator[bytes]:
    usage = {
        "input_tokens": step.usage.input_tokens or 0,
        "cache_read_input_tokens": step.usage.cache_read_tokens or 0,
        "cache_creation_input_tokens": step.usage.cache_creation_tokens or 0,
        "output_tokens": 0,
    }
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    yield _event(
        "message_start", message={**message, "model": request.model, "content": [], "usage": usage}
    )
    thoughts = [_thinking(step.reasoning)] if step.reasoning else []
    for index, (start, deltas) in enumerate(thoughts + blocks):
        yield _event("content_block_start", index=index, content_block=start)
        yield from (_event("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield _event("content_block_stop", index=index)


def _message(step: Step, request: ModelRequest, blocks: list[Block], reason: str) -> Response:
    usage = {"output_tokens": step.usage.output_tokens or 0}
    ending = _event("message_delta", delta={"stop_reason": reason}, usage=usage)
    return Response([*_opening(step, request, blocks), ending, _event("message_stop")])


def _error(step: Fail) -> Response:
    status, message = status_of(step), step.message
    if step.error_kind is ErrorKind.CONTEXT_OVERFLOW:
        message = f"prompt is too long: 1200000 tokens > 1000000 maximum. {message}"
    error = {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}
    return json_response(status, {"type": "error", "error": error})
