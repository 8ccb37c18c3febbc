"""What needs an endpoint or a stream that the scripted model does not give."""

import json
import re

import pytest

from agent_runtime_kit.adapter import HttpRequest, ToolUse
from agent_runtime_kit.adapters.acp.formats import Shape
from agent_runtime_kit.adapters.acp.formats.chat import ChatExchange
from agent_runtime_kit.adapters.acp.formats.gemini import GeminiExchange


@pytest.mark.parametrize(
    ("url", "name"),
    [("https://api.openai.com/v1", "max_completion_tokens"), ("http://localhost/v1", "max_tokens")],
)
def test_the_output_limit_has_the_name_that_the_endpoint_takes(url, name):
    body = json.dumps({"messages": [], "max_tokens": 9}).encode()
    exchange = ChatExchange(HttpRequest(method="POST", url="", headers={}, body=body))
    sent = json.loads(exchange.for_model([], Shape(url=url, key="dummy", model="m")).body)
    assert {key: value for key, value in sent.items() if "tokens" in key} == {name: 9}


def test_a_streamed_reply_keeps_its_reasoning_and_signatures():
    deltas = [
        {"reasoning_content": "H"},
        {"reasoning_content": "m.", "tool_calls": [{"id": "a", "extra_content": {"sign": "x"}}]},
        {"tool_calls": [{"id": "a", "function": {"arguments": "{"}}]},
    ]
    events = [json.dumps({"choices": [{"delta": delta}]}) for delta in deltas]
    stream = "".join(f"data: {event}\r\n\r\n" for event in [*events, "[DONE]"]).encode()
    message = ChatExchange.model_message("", [ToolUse("a", "sh", "{")], stream)
    assert message["reasoning_content"] == "Hm."
    (call,) = message["tool_calls"]
    assert (call["extra_content"], call["function"]["arguments"]) == ({"sign": "x"}, "{}")


@pytest.mark.parametrize("kind", [ChatExchange, GeminiExchange])
def test_a_cut_spares_what_the_model_has_said(kind):
    texts = [("user", "<x>"), ("user", "one<x>"), ("model", "two<x>")]
    body = {
        "messages": [
            {"role": role.replace("model", "assistant"), "content": text}
            for role, text in [("system", "rule<x>"), *texts]
        ],
        "systemInstruction": {"parts": [{"text": "rule<x>"}]},
        "contents": [{"role": role, "parts": [{"text": text}]} for role, text in texts],
    }
    exchange = kind(HttpRequest(method="POST", url="", headers={}, body=json.dumps(body).encode()))
    exchange.cut("<x>")
    sent = exchange.for_model(exchange.messages, Shape(url="", key="dummy", model="m")).body
    assert re.findall(rb'"(?:text|content)":"(.*?)"', sent) in (
        [b"rule", b"one", b"two<x>"],
        [b"one", b"two<x>", b"rule"],
    )


@pytest.mark.parametrize(("model", "kept"), [("gpt-5.5", False), ("o3", False), ("gpt-4.1", True)])
def test_a_reasoning_model_of_openais_gets_no_temperature(model, kept):
    body = json.dumps({"messages": [], "temperature": 0.2}).encode()
    exchange = ChatExchange(HttpRequest(method="POST", url="", headers={}, body=body))
    sent = json.loads(exchange.for_model([], Shape(url="", key="dummy", model=model)).body)
    assert ("temperature" in sent) is kept
