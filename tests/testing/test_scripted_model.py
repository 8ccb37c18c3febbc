"""What the scripted model sends, seen by a plain HTTP client."""

import base64
import gzip
import http.client
import json
import struct
import zlib
from contextlib import closing
from dataclasses import replace

import pytest

from agent_runtime_kit import AgentTask
from agent_runtime_kit.testing import (
    CallTool,
    Fail,
    FakeAgentRuntime,
    Pause,
    Poll,
    Raw,
    Reply,
    ScriptedModel,
    Shell,
    Together,
)

MESSAGES = {"messages": [{"role": "user", "content": "hi"}]}
CONTENTS = {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]}
ANTHROPIC = "/v1/messages?beta=true", {**MESSAGES, "model": "claude-x", "stream": True}
OPENAI = "/v1/responses", {"model": "gpt-x", "input": []}
CHAT = "/v1/chat/completions", {**MESSAGES, "model": "gpt-x", "stream": True}
GEMINI = "/v1beta/models/gemini-x:streamGenerateContent?alt=sse", CONTENTS
BEDROCK = "/model/us.anthropic.claude-x-v1%3A0/invoke-with-response-stream", MESSAGES
VERTEX = "/v1/projects/p/locations/l/publishers"


@pytest.fixture
def client(scripted_model):
    address = scripted_model.url.removeprefix("http://")
    with closing(http.client.HTTPConnection(address, timeout=30)) as connection:
        yield connection


@pytest.fixture
def ask(scripted_model, client):
    def ask(step, path, body):
        scripted_model.play([step])
        client.request("POST", path, json.dumps(body))
        return client.getresponse()

    return ask


def events_of(response):
    lines = response.read().splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith(b"data: {")]


def aws_frames(data):
    while data:
        size, head = struct.unpack(">II", data[:8])
        message, data = data[:size], data[size:]
        assert message[8:12] == zlib.crc32(message[:8]).to_bytes(4)
        assert message[-4:] == zlib.crc32(message[:-4]).to_bytes(4)
        yield message[12 : 12 + head], json.loads(message[12 + head : -4])


def test_a_raw_body_is_sent_with_its_status_and_headers(ask):
    reply = ask(Raw(b"<html>", status=502, headers={"Content-Type": "text/html"}), *OPENAI)
    assert (reply.status, reply.headers["content-type"]) == (502, "text/html")
    assert reply.read() == b"<html>"


def test_events_before_a_pause_arrive_before_it_ends(ask):
    reply = ask(Raw(events=[{"type": "ping"}, b": note\n\n", Pause(600)]), *ANTHROPIC)
    expected = b'event: ping\ndata: {"type": "ping"}\n\n: note\n\n'
    assert reply.read(len(expected)) == expected


def test_a_raw_stream_can_be_dropped(ask):
    with pytest.raises(http.client.IncompleteRead):
        ask(Raw(events=[{"type": "ping"}], ending="drop"), *ANTHROPIC).read()


def test_bedrock_gets_event_stream_frames(ask, scripted_model):
    (head, first), *_ = aws_frames(ask(Reply(), *BEDROCK).read())
    assert b"chunk" in head
    assert json.loads(base64.b64decode(first["bytes"]))["message"]["model"] == "claude-x"
    assert scripted_model.requests[0].model == "us.anthropic.claude-x-v1:0"
    throttled = Raw(events=[{"exception": "throttlingException", "message": "Wait."}])
    [(head, payload)] = aws_frames(ask(throttled, *BEDROCK).read())
    assert b":exception-type\x07\x00\x13throttlingException" in head
    assert payload == {"message": "Wait."}


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/anthropic/v1/messages", {"model": "claude-x-1"}),
        (f"{VERTEX}/anthropic/models/claude-x@1:rawPredict", {}),
        ("/model/anthropic.claude-x-1-v1:0/invoke", {}),
    ],
)
def test_anthropic_replies_whole_unless_a_stream_is_asked_for(ask, path, fields):
    reply = json.load(ask(CallTool("Own", {"n": 1}, call_id="a"), path, MESSAGES | fields))
    assert (reply["model"], reply["stop_reason"]) == ("claude-x-1", "tool_use")
    assert reply["content"] == [{"type": "tool_use", "id": "a", "name": "Own", "input": {"n": 1}}]


def test_gemini_replies_whole_on_vertex(ask):
    path = f"{VERTEX}/google/models/gemini-x:generateContent"
    reply = json.load(ask(Reply("abcd", chunk_size=2), path, CONTENTS))
    assert reply["modelVersion"] == "gemini-x"
    assert reply["candidates"][0]["content"]["parts"] == [{"text": "abcd"}]


def test_chat_completions_reply_whole_unless_a_stream_is_asked_for(ask):
    reply = json.load(ask(Reply("abcd", chunk_size=2), CHAT[0], MESSAGES))
    assert reply["choices"][0]["message"] == {"role": "assistant", "content": "abcd"}
    assert (reply["choices"][0]["finish_reason"], reply["usage"]["total_tokens"]) == ("stop", 15)


def test_a_chat_stream_has_usage_only_if_it_is_asked_for(ask):
    assert "usage" not in events_of(ask(Reply(), *CHAT))[-1]
    counted = CHAT[1] | {"stream_options": {"include_usage": True}}
    assert events_of(ask(Reply(), CHAT[0], counted))[-1]["usage"]["prompt_tokens"] == 10


def test_gemini_cli_gets_its_own_tool_names_and_no_labels(ask):
    system = {"systemInstruction": {"parts": [{"text": "You are Gemini CLI, an agent."}]}}
    (event,) = events_of(ask(Shell("ls"), GEMINI[0], CONTENTS | system))
    call = {"name": "run_shell_command", "args": {"command": "ls"}}
    assert event["candidates"][0]["content"]["parts"] == [{"functionCall": call}]


@pytest.mark.parametrize("call", [ANTHROPIC, OPENAI, CHAT, GEMINI])
def test_a_model_can_reuse_a_call_id(ask, call):
    twice = Together([CallTool("pay", {"n": n}, call_id="reused") for n in (1, 2)])
    assert json.dumps(events_of(ask(twice, *call))).count('"reused"') == 2


def test_a_wait_is_named_as_each_api_does(ask):
    limit = Fail("rate_limit", retry_after=7)
    for call in ANTHROPIC, OPENAI, CHAT, BEDROCK:
        with ask(limit, *call) as reply:
            assert (reply.status, reply.headers["retry-after"]) == (429, "7")
            assert json.load(reply)
    assert json.load(ask(limit, *GEMINI))["error"]["details"][0]["retryDelay"] == "7s"


def test_other_paths_are_answered_and_recorded_apart(scripted_model, client):
    scripted_model.serve("/oauth/token", lambda request: Raw({"new": request.body["old"] + 1}))
    client.request("POST", "/oauth/token", b'{"old":  1}')
    assert json.load(client.getresponse()) == {"new": 2}
    client.request("GET", "/v1/models")
    assert client.getresponse().status == 404
    token, models = scripted_model.other_requests
    assert (token.raw_body, models.method, scripted_model.requests) == (b'{"old":  1}', "GET", [])
    assert token.client_port == models.client_port


def test_a_request_keeps_the_bytes_that_were_sent(scripted_model, client):
    packed = gzip.compress(json.dumps(OPENAI[1]).encode())
    client.request("POST", OPENAI[0], iter([packed[:9], packed[9:]]), {"content-encoding": "gzip"})
    assert events_of(client.getresponse())[-1]["response"]["model"] == "gpt-x"
    assert scripted_model.requests[0].raw_body == packed


def test_a_script_can_change_what_a_step_sends(scripted_model, client):
    def without_its_end(request):
        whole = ScriptedModel.render(Reply(), request)
        return replace(whole, events=whole.events[:-2])

    scripted_model.play(without_its_end)
    client.request("POST", ANTHROPIC[0], json.dumps(ANTHROPIC[1]))
    assert events_of(client.getresponse())[-1]["type"] == "content_block_stop"


def test_the_fake_refuses_a_raw_step():
    with pytest.raises(TypeError, match="Use ScriptedModel"):
        FakeAgentRuntime(script=[Raw({})])


def test_the_fake_skips_a_poll_and_keeps_a_call_id(tmp_path):
    script = [Shell("make", yield_after=1, call_id="build"), Poll(), Reply("Built.")]
    result = FakeAgentRuntime(script=script).run_sync(
        AgentTask("Build", working_directory=tmp_path)
    )
    assert (result.output, result.rounds) == ("Built.", 2)
    assert [call.call_id for call in result.tool_calls] == ["build"]


@pytest.mark.parametrize("vendor", ["antigravity"], indirect=True)
def test_a_list_waits_for_a_command_that_the_shell_hands_back_unasked(
    scripted_model, vendor, tmp_path, monkeypatch
):
    monkeypatch.setattr("agent_runtime_kit.testing.wires.gemini._LONGEST_WAIT", 0.1)
    scripted_model.play([Shell("sleep 1; echo built > first"), Shell("cp first second")])
    task = AgentTask("Build", working_directory=tmp_path, timeout=60)
    assert scripted_model.runtime(vendor).run_sync(task).is_success
    assert (tmp_path / "second").read_text() == "built\n"


@pytest.mark.parametrize("vendor", ["codex"], indirect=True)
@pytest.mark.parametrize(
    ("name", "seconds"),
    [(None, 0.1), (None, 5), ("gpt-5.5", 5)],
    ids=["cell", "script", "function"],
)
def test_codex_is_polled_in_calls_of_their_own(scripted_model, vendor, name, seconds, tmp_path):
    def script(request):
        if not request.tool_results:
            return Shell(
                "until [ -e go ]; do sleep 0.05; done; echo $((6 * 7))-built", yield_after=0.25
            )
        if seconds == 5 or len(request.tool_results) == 3:
            (tmp_path / "go").touch()
        return Poll(seconds) if request.command_running else Reply(request.tool_results[-1])

    scripted_model.play(script)
    task = AgentTask("Build", working_directory=tmp_path, model=name, timeout=60)
    assert "42-built" in scripted_model.runtime(vendor).run_sync(task).output
    assert len(scripted_model.requests) >= (3 if seconds == 5 else 5)
