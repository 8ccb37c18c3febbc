"""The project's instructions open the conversation in each wire format, and change nothing else."""

import json

import pytest

from agent_runtime_kit._gateway.endpoint import HttpRequest
from agent_runtime_kit._gateway.preface import with_preface
from agent_runtime_kit.adapter import VendorError, WireFormat

SYSTEM = {"role": "system", "content": "s"}
USER = {"role": "user", "content": "goal"}
TOOLS = {"type": "additional_tools", "tools": [{"type": "custom"}]}


def sent(wire, body, *, main=True, path="/v1"):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    request = HttpRequest(method="POST", url=f"http://model.test{path}", headers={}, body=data)
    return json.loads(with_preface(request, WireFormat(wire), "P", main=main).body)


def test_each_format_gets_it_before_the_first_user_text():
    blocks = [{"type": "text", "text": "P"}, {"type": "text", "text": "goal"}]
    for content in ("goal", blocks[1:]):
        body = sent("anthropic-messages", {"messages": [USER | {"content": content}]})
        assert body == {"messages": [USER | {"content": blocks}]}
    body = sent("chat-completions", {"messages": [SYSTEM, USER]})
    assert body == {"messages": [SYSTEM, USER | {"content": "P\n\ngoal"}]}
    body = sent("gemini", {"contents": [{"role": "user", "parts": [{"text": "goal"}]}]})
    assert body == {"contents": [{"role": "user", "parts": [{"text": "P"}, {"text": "goal"}]}]}
    *before, ours, goal = sent("openai-responses", {"input": [TOOLS, SYSTEM, USER]})["input"]
    assert (before, ours["content"][0]["text"], goal) == ([TOOLS, SYSTEM], "P", USER)


def test_a_call_that_is_no_agents_is_left_alone():
    search = {"messages": [USER], "tools": [{"type": "web_search_20250305"}]}
    assert sent("anthropic-messages", search, main=False) == search
    history = {"input": [TOOLS, USER]}
    assert sent("openai-responses", history, path="/responses/compact") == history
    assert sent("openai-responses", history, main=False) != history


def test_the_rest_of_a_request_keeps_its_values():
    rest = {"seed": 2**64 + 1, "text": "é\ud83d", "top_p": 0.1}
    assert sent("chat-completions", {"messages": [USER], **rest}).items() >= rest.items()


def test_a_request_that_cannot_take_it_fails_the_run():
    with pytest.raises(VendorError, match="instructions cannot be added"):
        sent("openai-responses", b"\x28\xb5\x2f\xfd")
