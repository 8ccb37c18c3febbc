"""The OpenAI Responses format, as Codex speaks it."""

import base64
import json
import re
import shlex
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, assert_never

from ..._interface.tools import READ_TOOL, SEARCH_TOOL
from ..._schema import encode_answer
from ..._values.mcp import KIT_SERVER
from ..._values.result import ErrorKind
from ..._values.usage import Usage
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
from . import patch_of, retry_header, status_of

Json = dict[str, Any]

_KIT = f"mcp__{KIT_SERVER}"
_OWN_TOOLS = ("exec_command", "write_stdin", "apply_patch", "view_image")
# The API reports these inside a stream that began well.
_STREAM_ERRORS: Mapping[str, str] = {
    ErrorKind.CONTEXT_OVERFLOW: "context_length_exceeded",
    ErrorKind.REFUSAL: "cyber_policy",
}
# Codex hands back a command that takes long, and a model then polls it.
_RUN_TO_THE_END = """\
// @exec: {"yield_time_ms": 3600000}
let step = await tools.exec_command(%s), output = step.output;
while (step.session_id) {
  step = await tools.write_stdin({session_id: step.session_id, yield_time_ms: 30000});
  output += step.output;
}
text(`Exit code: ${step.exit_code}\\n${output}`);"""
_RUNNING_CELL = re.compile(r"Script running with cell ID (\S+)")
_RUNNING_SESSION = re.compile(
    r'(?:.*\n){2}(?:Process running with session ID |Output:\s+\{.*?"session_id":)(\d+)'
)
_SHORTEST_POLL = 5.0  # Codex 0.173 holds an empty `write_stdin` for at least this many seconds.
_BACKGROUND_YIELD = 0.25
_SCRIPT_WAIT = 3_600_000
_OVER_ANY_WINDOW = 10_000_000
# Codex has two sets of tools for subagents, and each model gets one of them.
_AGENTS, _OLDER_AGENTS = "collaboration", "multi_agent_v1"
_SPAWNED = re.compile(r'\{"(?:task_name|agent_id)":"([^"]+)"')
_REPORT = re.compile(
    r'Message Type: FINAL_ANSWER\n.*\nSender: (.+)|<subagent_notification>\n\{"agent_path":"(.+?)"'
)


def runtime_options(url: str, home: Path) -> dict[str, Any]:
    codex_home = home / ".codex"
    codex_home.mkdir(parents=True, exist_ok=True)
    config = codex_home / "config.toml"
    if not config.exists():
        config.write_text(
            'model_provider = "scripted"\n'
            "analytics.enabled = false\n"
            "features.plugins = false\n\n"
            "[model_providers.scripted]\n"
            'name = "scripted"\n'
            f'base_url = "{url}/v1"\n'
            'env_key = "OPENAI_API_KEY"\n'
        )
    variables = {"HOME": str(home), "CODEX_HOME": str(codex_home), "OPENAI_BASE_URL": f"{url}/v1"}
    direct = dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1")
    return {"api_key": "sk-scripted-openai-key", "env": variables | direct}


def parse(path: str, headers: Mapping[str, str], body: Mapping[str, Any]) -> ModelRequest:
    items = body["input"]
    user = _parts(items, "user")
    system = [body.get("instructions"), *(part.get("text") for part in _parts(items, "developer"))]
    results = tuple(_results(items))
    last = results[-1] if results else ""
    return ModelRequest(
        model=body.get("model"),
        purpose=_purpose(headers),
        system="\n".join(filter(None, system)),
        user_texts=tuple(_user_texts(items)),
        tool_results=results,
        command_running=bool(_RUNNING_CELL.match(last) or _RUNNING_SESSION.match(last)),
        subagent_running=bool(_running_subagents(items)),
        tools=tuple(dict.fromkeys(_offered(body))),
        images=tuple(
            base64.b64decode(part["image_url"].partition(",")[2])
            for part in user
            if "image_url" in part
        ),
        schema=(body.get("text") or {}).get("format", {}).get("schema"),
        reasoning_effort=(body.get("reasoning") or {}).get("effort"),
        api_key=headers.get("authorization", "").removeprefix("Bearer ") or None,
        path=path,
        headers=headers,
        body=body,
    )


def _parts(items: list[Json], role: str) -> list[Json]:
    return [part for item in items if item.get("role") == role for part in item.get("content", ())]


def _text(output: str | list[Json]) -> str:
    if isinstance(output, str):
        return output
    return "".join(part.get("text") or part.get("encrypted_content", "") for part in output)


def _purpose(headers: Mapping[str, str]) -> Literal["main", "subagent", "compaction"]:
    if '"request_kind":"compaction"' in headers.get("x-codex-turn-metadata", ""):
        return "compaction"
    return "subagent" if "x-openai-subagent" in headers else "main"


def _user_texts(items: list[Json]) -> Iterator[str]:
    """A subagent's job counts as user text, and so does the summary that replaces a history."""
    for item in items:
        if item.get("type") == "compaction":
            yield item["encrypted_content"]
        elif item.get("type") == "agent_message" and not _report_in(item):
            yield _text(item["content"]).partition("Payload:\n")[2]
        elif not _report_in(item):
            yield from (part["text"] for part in _parts([item], "user") if "text" in part)


def _results(items: list[Json]) -> Iterator[str]:
    """A subagent's report comes as a message, but counts as a result."""
    for item in items:
        if "output" in item or _report_in(item):
            yield _text(item["output" if "output" in item else "content"])


def _report_in(item: Json) -> re.Match[str] | None:
    is_incoming = item.get("type") == "agent_message" or item.get("role") == "user"
    return _REPORT.match(_text(item["content"])) if is_incoming else None


def _running_subagents(items: list[Json]) -> set[str]:
    running: set[str] = set()
    for item in items:
        if report := _report_in(item):
            running.discard(report[1] or report[2])
        elif item.get("role") == "user":
            running.clear()  # Those of an earlier turn have ended with it.
        elif spawned := _SPAWNED.match(_text(item.get("output", ""))):
            running.add(spawned[1])
    return running


def _offered(body: Mapping[str, Any]) -> Iterator[str]:
    tools = dict(_by_name(body.get("tools", ())))
    # Newer models get their tools in the conversation, and later only what has changed.
    for item in body["input"]:
        tools.update(_by_name(item.get("tools", ())))
        for part in _parts([item], "developer"):
            if re.match(r"The following \w+ are no longer available", part.get("text", "")):
                for gone in re.findall(r"^- (?:functions\.)?(.+)", part["text"], re.MULTILINE):
                    stem = gone.replace(".", "__") + "__"
                    tools = {n: t for n, t in tools.items() if not f"{n}__".startswith(stem)}
    for name, tool in tools.items():
        yield name
        yield from re.findall(r"declare const tools: \{ (\w+)\(", tool.get("description", ""))


def _by_name(entries: Iterable[Json]) -> Iterator[tuple[str, Json]]:
    for entry in entries:
        grouped = entry["type"] == "namespace"
        prefix = f"{entry['name']}__" if grouped and entry["name"] != "functions" else ""
        for tool in entry["tools"] if grouped else [entry]:
            yield prefix + tool.get("name", tool["type"]), tool


def render(step: Step, request: ModelRequest) -> Raw:
    label = {"id": _id("resp"), "model": request.model}
    events = [{"type": "response.created", "response": label}, *_reasoning(step.reasoning)]
    summary: Json = {**label, "usage": _usage(step.usage)}
    completed = {"type": "response.completed", "response": summary}
    match step:
        case Raw():
            return step
        case Reply() if any(
            item.get("type") == "compaction_trigger" for item in request.body["input"]
        ):
            compacted = {"type": "compaction", "encrypted_content": str(step.value)}
            return _stream(*events, _done(compacted), completed)
        case FullWindow():
            # Codex measures its history by the total. What is billed stays as the step says.
            summary["usage"] = (summary["usage"] or {}) | {"total_tokens": _OVER_ANY_WINDOW}
            summary["end_turn"] = False
            return _stream(*events, completed)
        case Reply():
            text = encode_answer(step.value, request.schema) or step.value
            return _stream(*events, *_message(step.chunks(text)), completed)
        case Empty():
            return _stream(*events, completed)
        case OutputLimit():
            summary["incomplete_details"] = {"reason": "max_output_tokens"}
            ending = {"type": "response.incomplete", "response": summary}
            return _stream(*events, *_message([step.text]), ending)
        case Cut() | Hang():
            begun = _stream(*events, *_message([step.text])[:-1])
            if isinstance(step, Hang):
                return replace(begun, ending="hang")
            return begun if step.cleanly else replace(begun, ending="drop")
        case Fail():
            return _error(step)
        case _:
            calls = step.steps if isinstance(step, Together) else [step]
            items = [
                {**_call(call, request), "call_id": call.call_id or _id("call")} for call in calls
            ]
            return _stream(*events, *map(_done, items), completed)


def _stream(*events: Mapping[str, Any]) -> Raw:
    return Raw(events=events)


def _error(step: Fail) -> Raw:
    error: Json = {"code": _STREAM_ERRORS.get(step.error_kind), "message": step.message}
    if error["code"] and not step.status:
        return _stream({"type": "response.failed", "response": {"error": error}})
    if step.error_kind is not ErrorKind.QUOTA:
        if step.error_kind is ErrorKind.RATE_LIMIT:
            error["code"] = "rate_limit_exceeded"
        return Raw({"error": error}, status=status_of(step), headers=retry_header(step))
    if step.retry_after is None:
        error |= {"type": "insufficient_quota", "code": "insufficient_quota"}
    else:
        # Only a subscription's limit has an end that the API can name.
        error |= {"type": "usage_limit_reached", "resets_in_seconds": step.retry_after}
        error["resets_at"] = round(time.time() + step.retry_after)
    return Raw({"error": error}, status=status_of(step))


def _id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


def _done(item: Json) -> Json:
    return {"type": "response.output_item.done", "item": item}


def _message(chunks: list[str]) -> list[Json]:
    item = {"type": "message", "id": _id("msg"), "role": "assistant", "content": []}
    return [
        {"type": "response.output_item.added", "item": item},
        *({"type": "response.output_text.delta", "delta": chunk} for chunk in chunks),
        _done({**item, "content": [{"type": "output_text", "text": "".join(chunks)}]}),
    ]


def _reasoning(text: str) -> list[Json]:
    item = {"type": "reasoning", "id": _id("rs"), "summary": []}
    events: list[Json] = [
        {"type": "response.output_item.added", "item": item},
        {"type": "response.reasoning_summary_text.delta", "summary_index": 0, "delta": text},
        _done({**item, "summary": [{"type": "summary_text", "text": text}]}),
    ]
    return events if text else []


def _usage(usage: Usage) -> Json | None:
    if usage.total_tokens is None:
        return None
    read, written = usage.cache_read_tokens or 0, usage.cache_creation_tokens or 0
    return {
        "input_tokens": (usage.input_tokens or 0) + read + written,
        "input_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
        "output_tokens": usage.output_tokens or 0,
        "total_tokens": usage.total_tokens,
    }


def _call(step: ToolStep | Poll, request: ModelRequest) -> Json:
    match step:
        case Shell(background=False, yield_after=None):
            return _shell(step.command, request)
        case Shell():
            wait = _milliseconds(step.yield_after or _BACKGROUND_YIELD)
            return _own_tool("exec_command", {"cmd": step.command, "yield_time_ms": wait}, request)
        case Poll() if request.subagent_running:
            return _await_subagents(request)
        case Poll():
            return _poll(step, request)
        case Subagent():
            return _spawn(step, request)
        case Write() | Edit():
            return _patch(patch_of(step), request)
        case Read() if "exec_command" in request.tools:
            return _shell(shlex.join(["cat", "--", str(step.path)]), request)
        case Read():
            return _function(READ_TOOL.name, {"path": str(step.path)}, _KIT)
        case Search() if "exec_command" in request.tools:
            return _shell(shlex.join(["grep", "-rnF", "--", step.text, str(step.path)]), request)
        case Search():
            return _function(SEARCH_TOOL.name, {"text": step.text, "path": str(step.path)}, _KIT)
        case CallTool():
            return _named(step, request)
        case _:
            assert_never(step)


def _named(step: CallTool, request: ModelRequest) -> Json:
    if "/" in step.name:
        server, _, tool = re.sub(r"[^\w/]", "_", step.name).partition("/")
        return _function(tool, step.arguments, f"mcp__{server}")
    for offered in request.tools:
        # The kit's server takes another name if the user has one like it.
        if (kit := re.fullmatch(f"({_KIT}2*)__(.+)", offered)) and step.name in (offered, kit[2]):
            return _function(kit[2], step.arguments, kit[1])
    if step.name in ("exec", "apply_patch"):
        return _custom(step.name, step.arguments["input"])
    if step.name in _OWN_TOOLS and "exec" in request.tools:
        return _custom("exec", f"text(await tools.{step.name}({json.dumps(step.arguments)}));")
    namespace, _, name = step.name.rpartition("__")
    return _function(name, step.arguments, namespace or None)


def _spawn(step: Subagent, request: ModelRequest) -> Json:
    job = {"message": step.prompt} | ({"model": step.model} if step.model else {})
    if f"{_AGENTS}__spawn_agent" not in request.tools:
        return _function("spawn_agent", job, _OLDER_AGENTS)
    return _function("spawn_agent", job | {"task_name": _id("job"), "fork_turns": "none"}, _AGENTS)


def _await_subagents(request: ModelRequest) -> Json:
    if f"{_AGENTS}__wait_agent" in request.tools:
        return _function("wait_agent", {"timeout_ms": _SCRIPT_WAIT}, _AGENTS)
    targets = sorted(_running_subagents(request.body["input"]))
    return _function("wait_agent", {"targets": targets, "timeout_ms": _SCRIPT_WAIT}, _OLDER_AGENTS)


def _poll(step: Poll, request: ModelRequest) -> Json:
    last, wait = "".join(request.tool_results[-1:]), _milliseconds(step.seconds)
    if cell := _RUNNING_CELL.match(last):
        return _function("wait", {"cell_id": cell[1], "yield_time_ms": wait})
    if not (session := _RUNNING_SESSION.match(last)):
        raise ValueError(NOTHING_TO_POLL)
    arguments = {"session_id": int(session[1]), "yield_time_ms": wait}
    # A script can yield sooner than the tool that it calls. The next poll then waits for its cell.
    script_wait = wait if step.seconds < _SHORTEST_POLL else _SCRIPT_WAIT
    return _own_tool("write_stdin", arguments, request, script_wait)


def _own_tool(
    name: str, arguments: Json, request: ModelRequest, script_wait: int = _SCRIPT_WAIT
) -> Json:
    if "exec" not in request.tools:
        return _function(name, arguments)
    pragma = json.dumps({"yield_time_ms": script_wait})
    return _custom(
        "exec", f"// @exec: {pragma}\ntext(await tools.{name}({json.dumps(arguments)}));"
    )


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def _shell(command: str, request: ModelRequest) -> Json:
    arguments = {"cmd": command, "yield_time_ms": 30000}
    if "exec" in request.tools:
        return _custom("exec", _RUN_TO_THE_END % json.dumps(arguments))
    return _function("exec_command", arguments)


def _patch(patch: str, request: ModelRequest) -> Json:
    if "exec" in request.tools:
        return _custom("exec", f"await tools.apply_patch({json.dumps(patch)}); text('Patched.');")
    if "apply_patch" not in request.tools and "exec_command" in request.tools:
        # A model that Codex does not know gets no patch tool, and patches through the shell.
        return _shell(f"apply_patch <<'PATCH'\n{patch}\nPATCH", request)
    return _custom("apply_patch", patch)


def _custom(name: str, text: str) -> Json:
    return {"type": "custom_tool_call", "name": name, "input": text}


def _function(name: str, arguments: Mapping[str, Any], namespace: str | None = None) -> Json:
    return {
        "type": "function_call",
        "namespace": namespace,
        "name": name,
        "arguments": json.dumps(dict(arguments)),
    }
