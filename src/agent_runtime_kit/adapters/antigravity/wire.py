"""The harness's model calls, as the gateway shows them. It does not load the SDK."""

import json
import re
from dataclasses import dataclass
from itertools import groupby, takewhile
from typing import Any

from agent_runtime_kit.adapter import HttpRequest, HttpResponse, ModelReply, ToolEnded

# google-antigravity 0.1.22 tells these things only in words. The task's own text comes later.
_OWN_PROMPT_ENDS = "<user_system_instructions>"
_AGENT = re.compile(r"^Conversation ID: (\w+)$", re.MULTILINE)
_ASKS_FOR_SUMMARY = "You have been working on the task described above"
_TIMES = re.compile(r"\A((Created|Completed) At: .*\n)+")
_FAILED = re.compile(r"(Error invalid tool call|Encountered error in step execution):")
# The harness sizes a reply by its usage, and fails on a last one above its threshold.
_LONGEST_MESSAGE = 16_000


@dataclass(frozen=True)
class AgentRequest:
    agent_id: str | None
    """None for the main agent."""
    compacts: bool
    results: dict[str, ToolEnded]
    """Those of the agent's latest tool calls, by their ids."""

    @property
    def is_main(self) -> bool:
        return not (self.agent_id or self.compacts)


def read_request(request: HttpRequest) -> AgentRequest | None:
    """Return None for a call that a tool makes, such as a web search."""
    body = json.loads(request.body)
    system = "".join(part["text"] for part in body.get("systemInstruction", {}).get("parts", ()))
    vendors = system.partition(_OWN_PROMPT_ENDS)[0]
    if not (agent := _AGENT.search(vendors)):
        return None
    parts = [part for turn in body["contents"] for part in turn.get("parts", ())]
    latest = takewhile(lambda part: "functionCall" not in part, reversed(parts))
    results = [_result(part["functionResponse"]) for part in latest if "functionResponse" in part]
    return AgentRequest(
        agent_id=agent[1] if "<subagent_reminder>" in vendors else None,
        compacts=parts[-1].get("text", "").startswith(_ASKS_FOR_SUMMARY),
        results={result.call_id: result for result in results},
    )


def _result(given: dict[str, Any]) -> ToolEnded:
    response = given.get("response", {})
    text = _TIMES.sub("", response.get("output") or json.dumps(response, ensure_ascii=False))
    if failed := bool(_FAILED.match(text)):
        text = text.partition("\nGuidance:")[0]  # It counts the attempts, which would hide a loop.
    return ToolEnded(given.get("id", ""), text, failed)


def read_parts(response: HttpResponse) -> list[dict[str, Any]]:
    lines = response.body.splitlines()
    events = [json.loads(line[5:]) for line in lines if line.startswith(b"data:")]
    contents = [each.get("content", {}) for e in events for each in e.get("candidates", ())[:1]]
    parts = (part for content in contents for part in content.get("parts", ()))
    return [part for kind, run in groupby(parts, _text_kind) for part in _joined(kind, [*run])]


def _text_kind(part: dict[str, Any]) -> bool | None:
    """Tell whether a piece of text is a thought. None if the part has more, such as a signature."""
    return bool(part.get("thought")) if part.keys() - {"thought"} == {"text"} else None


def _joined(kind: bool | None, run: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The harness's time grows with the square of a reply's parts."""
    return run if kind is None else [{**run[0], "text": "".join(part["text"] for part in run)}]


def whole_reply(parts: list[dict[str, Any]], reply: ModelReply) -> HttpResponse:
    """For each event the harness sends the SDK all text so far, so it gets only one."""
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    tokens = (reply.usage and reply.usage.output_tokens) or 0
    usage = {"candidatesTokenCount": tokens if reply.tool_uses else min(tokens, _LONGEST_MESSAGE)}
    event = json.dumps({"candidates": [candidate], "usageMetadata": usage}).encode()
    return HttpResponse(200, [(b"content-type", b"text/event-stream")], b"data: %s\n\n" % event)
