"""The Gemini format, on the Gemini API's paths and on those of Vertex AI."""

import base64
import json
import re
import uuid
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, assert_never

from ..._schema import encode_answer
from ..._values.result import ErrorKind
from ..._values.usage import Usage
from ...adapters.antigravity import names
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
    Pause,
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
from . import agents, status_of

Part = dict[str, Any]

_WORKSPACE = re.compile(r"^Command Working Directory: (.+)$", re.MULTILINE)
_USER_FRAME = re.compile(r"<USER_REQUEST>\n(.*)\n</USER_REQUEST>", re.DOTALL)
_RESULT_FRAME = re.compile(r"\nTool response for [^\n]+:\n```json\n(\{.*\})\n```\Z", re.DOTALL)
_TIMES = re.compile(r"\A(?:(?:Created|Completed) At: .*\n)+")
_RUNNING = re.compile(r"background task with task id: (\S+)|^Task: (\S+)\nStatus: RUNNING", re.M)
_STARTED = re.compile(r'"conversationId": +"(\w+)",\s+"logAbsoluteUri"')
_REPORTED = re.compile(r'(?:sender=|content=Subagent | with id \\")(\w+)')
_ASKS_FOR_SUMMARY = "Write a continuation summary"
_FULL_WINDOW = 256_000
_LONGEST_WAIT = 10.0
_POLL_PAUSE = 0.25
_OVERFLOW = (
    "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."
)
_DETAIL = "type.googleapis.com/google.rpc"
_STATUS_NAMES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}


def runtime_options(url: str, home: Path) -> dict[str, Any]:
    return {
        "api_key": "scripted-gemini-key",
        "vertex": False,
        "env": {"HOME": str(home), "GOOGLE_GEMINI_BASE_URL": url},
    }


def parse(path: str, headers: Mapping[str, str], body: Mapping[str, Any]) -> ModelRequest:
    turns = body["contents"]
    said = [part for turn in turns if turn.get("role", "user") == "user" for part in turn["parts"]]
    responses = [part.get("functionResponse") for turn in turns for part in turn["parts"]]
    system = "\n".join(part["text"] for part in body.get("systemInstruction", {}).get("parts", ()))
    tools = _tools_on_offer(body)
    thinking = body.get("generationConfig", {}).get("thinkingConfig", {})
    results = tuple(_tool_result(r["response"]) for r in responses if r)
    texts = tuple(filter(None, map(_user_text, said)))
    purpose = _purpose(system, texts, tools)
    answer = tools.get(names.ANSWER_TOOL) if purpose == "main" else None
    request = ModelRequest(
        model=path.rpartition("/models/")[2].partition(":")[0],
        purpose=purpose,
        system=system,
        user_texts=texts,
        tool_results=results,
        command_running=bool(results and _running_task(results[-1])),
        subagent_running=_awaits_report(turns, results),
        tools=tuple(tools),
        images=tuple(filter(None, (_attachment(part, "image/") for part in said))),
        schema=None if answer is None else _without_labels(answer),
        reasoning_effort=thinking.get("thinkingLevel", "").lower() or None,
        api_key=headers.get("x-goog-api-key")
        or headers.get("authorization", "").removeprefix("Bearer ")
        or None,
        path=path,
        headers=headers,
        body=body,
    )
    return agents.recognised(request, tools) if agents.agent_of(request) else request


def _purpose(
    system: str, texts: tuple[str, ...], tools: Mapping[str, Any]
) -> Literal["main", "subagent", "compaction"]:
    if not tools and texts and _ASKS_FOR_SUMMARY in texts[-1]:
        return "compaction"
    return "subagent" if "<subagent_reminder>" in system else "main"


def _awaits_report(turns: list[Any], results: tuple[str, ...]) -> bool:
    """A report comes as a message of its own, or at the end of a tool's result."""
    started = {agent for result in results for agent in _STARTED.findall(result)}
    return bool(started and started - set(_REPORTED.findall(json.dumps(turns))))


def _tools_on_offer(body: Mapping[str, Any]) -> dict[str, Any]:
    if body.get("toolConfig", {}).get("functionCallingConfig", {}).get("mode") == "NONE":
        return {}
    return {
        function["name"]: function.get("parametersJsonSchema", {})
        for tool in body.get("tools", ())
        for function in tool.get("functionDeclarations", ())
    }


def _without_labels(schema: Mapping[str, Any]) -> dict[str, Any]:
    properties = {k: v for k, v in schema["properties"].items() if k not in names.LABELS}
    required = [name for name in schema.get("required", ()) if name not in names.LABELS]
    return names.rename_parameters(
        {**schema, "properties": properties, "required": required}, to_wire=False
    )


def _attachment(part: Part, media_type: str) -> bytes:
    inline = part.get("inlineData")
    wanted = inline and inline["mimeType"].startswith(media_type)
    return base64.b64decode(part["inlineData"]["data"]) if wanted else b""


def _user_text(part: Part) -> str:
    text: str = part.get("text") or _attachment(part, "text/").decode()
    framed = _USER_FRAME.match(text)
    return framed[1] if framed else text


def _tool_result(response: Mapping[str, Any]) -> str:
    output: str = response.get("output") or json.dumps(response)
    framed = _RESULT_FRAME.search(output)
    try:
        if framed:
            return str(json.loads(framed[1])["result"])
        return _TIMES.sub("", output).replace("\r\n", "\n")  # Commands write to a terminal.
    except json.JSONDecodeError:
        return output  # The harness has cut it.


def _running_task(result: str) -> str | None:
    found = _RUNNING.search(result)
    task = found and (found[1] or found[2])
    return None if f'"{task}" finished with result' in result else task


def render(step: Step, request: ModelRequest) -> Raw:
    if agents.agent_of(request):
        step = agents.in_own_words(step, request)
    if isinstance(step, Raw):
        return step
    if isinstance(step, FullWindow):
        # The harness counts a reply by its reported output, and compacts only after a tool call.
        look = Shell("true") if "run_command" in request.tools else Search(uuid.uuid4().hex)
        usage = replace(step.usage, output_tokens=_FULL_WINDOW)
        step = replace(look, usage=usage, reasoning=step.reasoning)
    if isinstance(step, Poll) and request.subagent_running and not request.command_running:
        # A model waits by ending its turn. The subagent's report starts the next one.
        step = Reply("Waiting for the subagent.", usage=step.usage, reasoning=step.reasoning)
    if isinstance(step, Poll):
        if not request.command_running:
            raise ValueError(NOTHING_TO_POLL)
        # The harness gives a status at once, so the waiting is the model's.
        asking = {"Action": "status", "TaskId": _running_task(request.tool_results[-1])}
        status = CallTool("manage_task", asking, usage=step.usage, reasoning=step.reasoning)
        events = render(replace(status, call_id=step.call_id), request).events
        return Raw(events=[Pause(min(step.seconds, _POLL_PAUSE)), *events])
    reply = _stream(step, request)
    label = {"modelVersion": request.model, "responseId": uuid.uuid4().hex}
    events = [{**event, **label} for event in reply.events if isinstance(event, Mapping)]
    if ":streamGenerateContent" in request.path or not events:
        return replace(reply, events=events)
    parts = [part for event in events for part in event["candidates"][0]["content"]["parts"]]
    if all(part.keys() == {"text"} for part in parts):  # A web search reads only the first.
        parts = [{"text": "".join(part["text"] for part in parts)}]
    events[-1]["candidates"][0]["content"]["parts"] = parts
    return Raw(events[-1], ending=reply.ending)


def _stream(
    step: Reply | ToolStep | Together | Fail | Cut | OutputLimit | Empty | Hang,
    request: ModelRequest,
) -> Raw:
    thoughts = [_event([{"text": step.reasoning, "thought": True}])] if step.reasoning else []

    def finish(parts: list[Part], reason: str = "STOP") -> Raw:
        opening = [_event([part]) for part in parts[:-1]]
        return Raw(events=[*thoughts, *opening, _event(parts[-1:], reason, step.usage)])

    match step:
        case Reply():
            answer = encode_answer(step.value, request.schema)
            if answer is not None and request.schema is not None:
                return finish([_call(names.ANSWER_TOOL, json.loads(answer))])
            return finish([{"text": chunk} for chunk in step.chunks(answer or step.value)])
        case CallTool() | Shell() | Write() | Edit() | Read() | Search() | Subagent():
            return finish([_tool_call(step, request)])
        case Together():
            return finish([_tool_call(part, request) for part in step.steps])
        case Fail(error_kind=ErrorKind.REFUSAL):
            return finish([], "SAFETY")
        case Fail():
            return _error(step)
        case Cut():
            half = _event([{"text": step.text}])
            return Raw(events=[*thoughts, half], ending="finish" if step.cleanly else "drop")
        case OutputLimit():
            return finish([{"text": step.text}], "MAX_TOKENS")
        case Empty():
            return finish([{"text": ""}])
        case Hang():
            return Raw(events=[*thoughts, _event([{"text": step.text}])], ending="hang")
        case _:
            assert_never(step)


def _event(parts: list[Part], reason: str | None = None, usage: Usage | None = None) -> Part:
    candidate: dict[str, Any] = {"content": {"role": "model", "parts": parts}}
    event: dict[str, Any] = {"candidates": [candidate]}
    if reason:
        candidate["finishReason"] = reason
    if usage and usage.total_tokens is not None:
        # Gemini has no price for writing to a cache, and counts cached tokens into the prompt.
        read = (usage.input_tokens, usage.cache_creation_tokens, usage.cache_read_tokens)
        event["usageMetadata"] = {
            "promptTokenCount": sum(filter(None, read)),
            "cachedContentTokenCount": usage.cache_read_tokens or 0,
            "candidatesTokenCount": usage.output_tokens or 0,
            "totalTokenCount": usage.total_tokens,
        }
    return event


def _error(step: Fail) -> Raw:
    status, message = status_of(step), step.message
    details: list[Part] = []
    if step.error_kind is ErrorKind.CONTEXT_OVERFLOW:
        message = f"{_OVERFLOW} {message}"
    elif step.error_kind is ErrorKind.QUOTA:
        message = f"You exceeded your current quota. {message}"
        daily = {"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}
        details.append({"@type": f"{_DETAIL}.QuotaFailure", "violations": [daily]})
    if step.retry_after is not None:
        details.append({"@type": f"{_DETAIL}.RetryInfo", "retryDelay": f"{step.retry_after:g}s"})
    error = {"code": status, "message": message, "status": _STATUS_NAMES.get(status, "UNKNOWN")}
    return Raw({"error": error | ({"details": details} if details else {})}, status=status)


def _tool_call(step: ToolStep, request: ModelRequest) -> Part:
    part = _unnumbered_call(step, request)
    if step.call_id:
        part["functionCall"]["id"] = step.call_id
    return part


def _unnumbered_call(step: ToolStep, request: ModelRequest) -> Part:
    def absolute(path: str | Path) -> str:
        workspace = _WORKSPACE.search(request.system)
        assert workspace, "The system prompt names no workspace."
        return str(Path(workspace[1], path))

    match step:
        case CallTool() if agents.agent_of(request):
            return {"functionCall": {"name": step.name, "args": dict(step.arguments)}}
        case CallTool():
            return _call(step.name, step.arguments)
        case Shell() if "shell" not in request.tools:
            wait = 0.1 if step.background else step.yield_after
            arguments = {
                "CommandLine": step.command,
                "Cwd": absolute("."),
                "WaitMsBeforeAsync": int(1000 * (_LONGEST_WAIT if wait is None else wait)),
            }
            return _call("run_command", arguments | ({"IsDaemon": True} if step.background else {}))
        case Shell():
            return _call("shell", {"command": step.blocking_command})
        case Write():
            arguments = {
                "TargetFile": absolute(step.path),
                "CodeContent": step.content,
                "Overwrite": True,
                "Description": "Write a file",
            }
            return _call("write_to_file", arguments)
        case Edit():
            arguments = {
                "TargetFile": absolute(step.path),
                "TargetContent": step.old,
                "ReplacementContent": step.new,
                "StartLine": 1,
                "EndLine": 1_000_000,
                "AllowMultiple": False,
                "Instruction": "Replace the text",
                "Description": "Edit a file",
            }
            return _call("replace_file_content", arguments)
        case Read():
            return _call("view_file", {"AbsolutePath": absolute(step.path)})
        case Search() if "grep_search" in request.tools:
            arguments = {"Query": step.text, "SearchPath": absolute(step.path)}
            return _call("grep_search", arguments | {"MatchPerLine": True})
        case Search():
            return _call("search_files", {"text": step.text, "path": str(step.path)})
        case Subagent():
            job = {"TypeName": "self", "Role": "Helper", "Prompt": step.prompt}
            model = {"Model": step.model} if step.model else {}
            return _call("invoke_subagent", {"Subagents": [job | model]})
        case _:
            assert_never(step)


def _call(name: str, arguments: Mapping[str, Any]) -> Part:
    labels = dict.fromkeys(names.LABELS, "Scripted step")
    given = names.rename_arguments(arguments, to_wire=True)
    return {"functionCall": {"name": name, "args": labels | given}}
