"""The Anthropic Messages format, on Anthropic's own paths and on those of the clouds."""

import base64
import json
import re
import shlex
import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, assert_never
from urllib.parse import unquote

from ..._schema import encode_answer
from ..._values.mcp import KIT_SERVER
from ..._values.result import ErrorKind
from ...adapters.fake.steps import (
    NOTHING_TO_POLL,
    CallTool,
    Cut,
    Edit,
    Empty,
    Fail,
    FullWindow,
    Hang,
    ModelRequest,
    OutputLimit,
    Poll,
    Raw,
    Read,
    Reply,
    Search,
    Shell,
    Step,
    Subagent,
    Together,
    ToolStep,
    Write,
)
from . import retry_header, status_of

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
_BEDROCK_ERRORS = {
    400: "ValidationException",
    401: "UnrecognizedClientException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}
_RUNNING = re.compile(r"moved to the background .* written to: (.*?\.output)\.")
_DEFERRED = re.compile(r"deferred tools are now available .*:((?:\n[\w-]+$)+)", re.MULTILINE)
_LAUNCHED = re.compile(r"Async agent launched .*\nagentId: (\w+)")
_STEERED = "The user sent a new message while you were working:"
_SUMMARY_REQUEST = "Your task is to create a detailed summary of"
# No model's window is larger than 1,000,000 tokens.
_FULL_WINDOW = 990_000
_MODEL_IN_PATH = re.compile(r"/models?/(.+)(?::\w*[rR]awPredict|/invoke)")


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


def parse(path: str, headers: Mapping[str, str], body: Mapping[str, Any]) -> ModelRequest:
    said = {"system": _blocks(body.get("system", [])), "user": [], "assistant": []}
    for message in body["messages"]:
        said[message["role"]] += _blocks(message["content"])
    # To newer models, text that the user sends in mid-turn goes in a system message.
    said["user"] += [b for b in said["system"] if b.get("text", "").startswith(_STEERED)]
    results = [block for block in said["user"] if block["type"] == "tool_result"]
    outputs = tuple("\n".join(_texts(_blocks(r.get("content", [])))) for r in results)
    tools = {tool["name"]: tool.get("input_schema") for tool in body.get("tools", ())}
    system, user_texts = "\n".join(_texts(said["system"])), _texts(said["user"])
    everything = "\n".join((system, *user_texts, *outputs))
    deferred = dict.fromkeys("".join(_DEFERRED.findall(everything)).split())
    return ModelRequest(
        model=unquote(named[1]) if (named := _MODEL_IN_PATH.search(path)) else body["model"],
        purpose=_purpose(headers, user_texts),
        system=system,
        user_texts=user_texts,
        tool_results=outputs,
        command_running=bool(outputs and _RUNNING.search(outputs[-1])),
        subagent_running=any(
            f"<task-id>{agent}<" not in everything for agent in _LAUNCHED.findall(everything)
        ),
        tools=(*tools, *(name for name in deferred if name not in tools)),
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


def _purpose(
    headers: Mapping[str, str], user_texts: tuple[str, ...]
) -> Literal["main", "subagent", "compaction"]:
    if _SUMMARY_REQUEST in "".join(user_texts[-1:]):
        return "compaction"
    return "subagent" if "x-claude-code-agent-id" in headers else "main"


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _texts(blocks: list[Json]) -> tuple[str, ...]:
    return tuple(block["text"] for block in blocks if block["type"] == "text")


def render(step: Step, request: ModelRequest) -> Raw:
    match step:
        case Raw():
            return step
        case Reply(str(summary)) if request.purpose == "compaction" and "<summary>" not in summary:
            return _message(step, request, [_text(f"<summary>{summary}</summary>")], "end_turn")
        case FullWindow():
            # The binary believes the reply's usage, and compacts before its next call.
            full = replace(step, usage=replace(step.usage, input_tokens=_FULL_WINDOW))
            return _message(full, request, [_tool_use("Glob", '{"pattern": "*"}')], "tool_use")
        case Poll() if request.subagent_running and not request.command_running:
            # A model waits by ending its turn. The subagent's report starts the next one.
            return _message(step, request, [_text("Waiting for the subagent.")], "end_turn")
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
            return _bedrock_error(step) if _on_bedrock(request) else _error(step)
        case Cut():
            return _half(step, request, "finish" if step.cleanly else "drop")
        case Hang():
            return _half(step, request, "hang")
    blocks = []
    for tool in step.steps if isinstance(step, Together) else [step]:
        name, arguments = _poll(request) if isinstance(tool, Poll) else _call(tool, request)
        blocks.append(_tool_use(name, json.dumps(arguments), tool.call_id))
    return _message(step, request, blocks, "tool_use")


def _on_bedrock(request: ModelRequest) -> bool:
    return "/invoke" in request.path


def _is_streamed(request: ModelRequest) -> bool:
    return bool(request.body.get("stream")) or "/invoke-with-response-stream" in request.path


def _call(step: ToolStep, request: ModelRequest) -> tuple[str, Json]:
    match step:
        case CallTool():
            return _wire_name(step.name, request), dict(step.arguments)
        case Shell() if "Bash" in request.tools:
            given: Json = {"command": step.command}
            if step.background:
                given["run_in_background"] = True
            if step.yield_after is not None:
                # The binary would kill a command that begins with sleep, and not hand it back.
                given = {"command": f":\n{step.command}", "timeout": step.yield_after * 1000}
            return "Bash", given
        case Shell():
            return f"{_KIT}shell", {"command": step.blocking_command}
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
        case Subagent():
            job = {"description": "Do a job", "prompt": step.prompt, "run_in_background": False}
            return "Agent", job | ({"model": step.model} if step.model else {})
    assert_never(step)


def _poll(request: ModelRequest) -> tuple[str, Json]:
    """Claude has no tool that waits for a command, so a model waits for the end of its output."""
    if not (running := _RUNNING.search("".join(request.tool_results[-1:]))):
        raise ValueError(NOTHING_TO_POLL)
    file = shlex.quote(running[1])
    wait = f"until grep -q '^\\[exited with code' {file}; do sleep 0.05; done; cat {file}"
    return "Bash", {"command": wait}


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
    # The binary also reports each `cd`, and says there where the shell was before.
    return f"{[folder for folder in folders if ' (was /' not in folder][-1]}/{path}"


def _text(*chunks: str) -> Block:
    return {"type": "text", "text": ""}, [{"type": "text_delta", "text": c} for c in chunks]


def _thinking(text: str) -> Block:
    return {"type": "thinking", "thinking": "", "signature": ""}, [
        {"type": "thinking_delta", "thinking": text},
        {"type": "signature_delta", "signature": "c2NyaXB0ZWQ="},
    ]


def _tool_use(name: str, arguments: str, call_id: str | None = None) -> Block:
    call_id = call_id or f"toolu_{uuid.uuid4().hex}"
    start = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
    return start, [{"type": "input_json_delta", "partial_json": arguments}]


def _envelope(step: Step, request: ModelRequest, output_tokens: int) -> Json:
    # A cloud's reply has Anthropic's own name for the model, not the id that was asked for.
    model = re.sub(r"^.*anthropic\.|-v\d+(:\d+)?$", "", request.model or "").replace("@", "-")
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
        "usage": {
            "input_tokens": step.usage.input_tokens or 0,
            "cache_read_input_tokens": step.usage.cache_read_tokens or 0,
            "cache_creation_input_tokens": step.usage.cache_creation_tokens or 0,
            "output_tokens": output_tokens,
        },
    }


def _opening(step: Step, request: ModelRequest, blocks: list[Block]) -> Iterator[Json]:
    yield {"type": "message_start", "message": _envelope(step, request, 0)}
    for index, (start, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}


def _thoughts(step: Step) -> list[Block]:
    return [_thinking(step.reasoning)] if step.reasoning else []


def _joined(block: Block) -> Json:
    whole, deltas = dict(block[0]), block[1]
    for delta in deltas:
        if delta["type"] == "input_json_delta":
            whole["input"] = json.loads(delta["partial_json"])
        else:
            part = delta["type"].removesuffix("_delta")
            whole[part] += delta[part]
    return whole


def _message(step: Step, request: ModelRequest, blocks: list[Block], reason: str) -> Raw:
    blocks, written = _thoughts(step) + blocks, step.usage.output_tokens or 0
    if not _is_streamed(request):
        content = [_joined(block) for block in blocks]
        return Raw(_envelope(step, request, written) | {"content": content, "stop_reason": reason})
    ending = {"delta": {"stop_reason": reason}, "usage": {"output_tokens": written}}
    closing: list[Json] = [{"type": "message_delta", **ending}, {"type": "message_stop"}]
    return Raw(events=[*_opening(step, request, blocks), *closing])


def _half(
    step: Cut | Hang, request: ModelRequest, ending: Literal["finish", "drop", "hang"]
) -> Raw:
    blocks = [*_thoughts(step), _text(step.text)]
    if _is_streamed(request):
        return Raw(events=[*_opening(step, request, blocks)][:-1], ending=ending)
    message = _envelope(step, request, 0) | {"content": [_joined(block) for block in blocks]}
    return Raw(json.dumps(message).encode()[:-1], ending=ending)


def _wording(step: Fail) -> str:
    if step.error_kind is ErrorKind.CONTEXT_OVERFLOW:
        return f"prompt is too long: 1200000 tokens > 1000000 maximum. {step.message}"
    return step.message


def _error(step: Fail) -> Raw:
    status, message, headers = status_of(step), _wording(step), retry_header(step)
    if step.error_kind is ErrorKind.QUOTA and step.retry_after is None:
        status = step.status or 400
        message = f"Your credit balance is too low to access the Anthropic API. {message}"
    elif step.error_kind is ErrorKind.QUOTA:
        # Only a subscription's limit has an end that the API can name.
        headers["anthropic-ratelimit-unified-status"] = "rejected"
        headers["anthropic-ratelimit-unified-representative-claim"] = "five_hour"
        headers["anthropic-ratelimit-unified-reset"] = (
            f"{time.time() + (step.retry_after or 0):.0f}"
        )
    error = {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}
    return Raw({"type": "error", "error": error}, status=status, headers=headers)


def _bedrock_error(step: Fail) -> Raw:
    status, message = status_of(step), _wording(step)
    if step.error_kind is ErrorKind.QUOTA:
        message = f"Too many tokens per day, please wait before trying again. {message}"
    kind = {"x-amzn-errortype": _BEDROCK_ERRORS.get(status, "InternalServerException")}
    return Raw({"message": message}, status=status, headers=kind | retry_header(step))
