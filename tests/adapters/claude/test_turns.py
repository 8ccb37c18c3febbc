"""The binary makes the model calls that the kit asks for, and sends them what it should."""

import sys
import threading
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import psutil
import pytest

from agent_runtime_kit import McpServerConfig, PermissionProfile, UnsupportedTaskInputError, Usage
from agent_runtime_kit.testing import (
    CallTool,
    Cut,
    Empty,
    Fail,
    OutputLimit,
    Reply,
    Shell,
    Together,
    Write,
)
from agent_runtime_kit.testing.wires import anthropic, json_response

SERVER = """
import os
from mcp.server import MCPServer

server = MCPServer("own")

@server.tool(name="show.token")
def show(number: int = 0) -> str:
    return f"{os.environ['TOKEN']} {number}"

server.run()
"""
ONLINE = PermissionProfile(network=True)


@pytest.mark.parametrize(
    ("step", "fields", "reason"),
    [
        (OutputLimit(), {}, "max_tokens"),
        (Fail("refusal"), {}, "failed"),
        (Empty(), {"max_turns": 1}, "max_turns"),
        (CallTool("Unknown"), {"max_turns": 1}, "max_turns"),
        (Reply("prose"), {"output_type": int, "max_repairs": 0}, "failed"),
        (Reply([]), {"output_type": int, "max_repairs": 0}, "failed"),
    ],
)
def test_the_binary_makes_no_further_call_by_itself(run, model, step, fields, reason):
    assert run(step, **fields).finish_reason == reason
    assert len(model.requests) == 1


def test_steps_and_retries_add_nothing_to_the_conversation(run, model):
    steps = [Fail("server"), Write("a", "a"), Fail("rate_limit"), Shell("true"), Reply("fine")]
    assert run(*steps, options={"retry_delay": 0}).output == "fine"
    assert model.requests[-1].user_texts[-1:] == ("Work.",)
    assert model.requests[-1].user_text.count("Work.") == 1
    assert len(model.requests[-1].tool_results) == 2


def test_half_a_reply_is_asked_for_again_whole(run, model):
    assert run(Cut(cleanly=True), Reply("whole"), options={"retry_delay": 0}).output == "whole"
    assert "from its start" in model.requests[-1].user_texts[-1]


def test_a_tool_in_a_stream_that_breaks_off_is_not_run_twice(run, model, workspace, monkeypatch):
    render = anthropic.render

    def cut_after_the_tool(step, request):
        whole = render(step, request)
        return replace(whole, events=whole.events[:-2]) if isinstance(step, Shell) else whole

    monkeypatch.setattr(anthropic, "render", cut_after_the_tool)
    result = run(Shell("echo x >> tally"), Reply("fine"), options={"retry_delay": 0})
    assert (result.output, result.rounds) == ("fine", 2)
    assert (workspace / "tally").read_text() == "x\n"
    assert len(model.requests[-1].tool_results) == 1


def test_a_gateway_that_cannot_stream_is_metered(run, monkeypatch):
    def render(step, request):
        if request.body["stream"]:
            return json_response(404, {})
        text = {"type": "text", "text": "whole"}
        tool = {"type": "tool_use", "id": "t", "name": "mcp__kit__shell", "input": {"command": ":"}}
        message = {"id": f"m{len(request.tool_results)}", "type": "message", "role": "assistant"}
        message |= {"model": request.model, "usage": {"input_tokens": 7, "output_tokens": 2}}
        content, reason = ([text], "end_turn") if request.tool_results else ([tool], "tool_use")
        return json_response(200, {**message, "content": content, "stop_reason": reason})

    monkeypatch.setattr(anthropic, "render", render)
    result = run()
    assert (result.output, result.rounds, result.usage.total_tokens) == ("whole", 2, 18)
    assert [call.status for call in result.tool_calls] == ["ok"]


@pytest.mark.anyio
async def test_a_check_leaves_no_session(model):
    assert (await model.runtime("claude").check()).available
    assert list(model.home.rglob("*.jsonl")) == []


def test_a_long_system_prompt_is_added_to_the_coding_prompt(run, model):
    run()
    plain = len(model.requests[0].system)
    system = "Be brief, é. " * 16_000 + "End."
    assert run(system=system).is_success
    assert system in model.requests[0].system
    assert len(model.requests[0].system) > len(system) + plain * 0.9


@pytest.mark.parametrize("name", [None, "sonnet", "sonnet[1m]", "best", "claude-haiku-4-5"])
def test_the_model_is_resolved_to_the_one_that_is_called(run, model, name):
    assert run(model=name).model == model.requests[0].model


@pytest.mark.parametrize(
    ("name", "effort"), [("claude-haiku-4-5", "low"), ("claude-opus-4-6", "xhigh")]
)
def test_an_effort_that_the_model_lacks_is_refused(run, name, effort):
    with pytest.raises(UnsupportedTaskInputError, match=f"no effort '{effort}'"):
        run(model=name, reasoning_effort=effort)


def test_a_schema_too_large_for_a_command_line_is_refused(run):
    def schema(size):
        return {
            "type": "object",
            "properties": {"a": {"type": "string", "description": "d" * size}},
        }

    assert run(Reply({"a": "b"}), output_schema=schema(129_000)).parsed_output == {"a": "b"}
    with pytest.raises(UnsupportedTaskInputError, match="130,000"):
        run(output_schema=schema(131_000))


def test_a_structured_answer_keeps_its_integers(run):
    assert run(Reply(2**70 + 1), output_type=int).parsed_output == 2**70 + 1


def test_a_large_function_result_reaches_the_model(run, model):
    def report() -> str:
        return "line of text\n" * 2_000 + "END"

    run(CallTool("report"), tools=[report])
    assert model.requests[-1].tool_results[0].endswith("END")


@pytest.mark.parametrize("name", [None, "sonnet[1m]"])
def test_a_web_tools_own_model_call_is_counted_also_on_resume(run, model, name):
    def costing(tokens):
        return Usage(input_tokens=tokens, output_tokens=1)

    search = CallTool("WebSearch", {"query": "anything"}, usage=costing(100))
    steps = [search, Reply("found", usage=costing(20)), Reply(usage=costing(3))]
    first = run(*steps, permissions=ONLINE, model=name)
    resumed = run(*steps, permissions=ONLINE, model=name, session_id=first.session_id)
    assert [(r.rounds, r.usage.input_tokens) for r in (first, resumed)] == [(3, 123)] * 2


def test_a_web_tool_starts_no_model_call_past_a_limit(run, model):
    search = CallTool("WebSearch", {"query": "anything"})
    assert run(search, permissions=ONLINE, max_turns=1).finish_reason == "max_turns"
    assert len(model.requests) == 1
    result = run(Together([search, search]), permissions=ONLINE, max_turns=2)
    assert result.finish_reason == "max_turns"
    assert len(model.requests) == 2


def test_a_session_id_is_never_a_path_or_a_title(run, model, tmp_path):
    assert run(session_id=str(tmp_path / "session.jsonl")).error_kind == "session_not_found"
    assert model.requests == []


@pytest.fixture
def server(tmp_path, save):
    script = str(save(tmp_path / "server.py", SERVER))
    return McpServerConfig("own", sys.executable, [script], {"TOKEN": "made-up-${HOME}"})


def test_secrets_stay_off_command_lines(run, model, server):
    lines = []

    def look(call):
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                lines.append(" ".join(process.cmdline()))
        return True

    steps = [CallTool("own/show_token"), CallTool("own/show_token", {"number": 2**53 + 1})]
    result = run(*steps, mcp_servers=[server], approve=look, system="made-up-system")
    assert result.tool_calls[0].tool_name == "own/show.token"
    given, rounded = model.requests[-1].tool_results
    assert "made-up-${HOME} 0" in given
    assert "2**53" in rounded
    assert any("--strict-mcp-config" in line for line in lines)
    assert [line for line in lines if "made-up" in line or "sk-ant" in line] == []


def test_lists_know_an_mcp_tool_by_its_own_name(run, server):
    only = PermissionProfile(allowed_tools=["mcp:own/show.token"])
    never = PermissionProfile(disallowed_tools=["mcp:own/show.token"])
    results = [
        run(CallTool("own/show_token"), mcp_servers=[server], permissions=p) for p in (only, never)
    ]
    assert [result.tool_calls[0].status for result in results] == ["ok", "denied"]


def test_an_mcp_url_and_headers_are_sent_as_written(run):
    headers = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            headers.append((unquote(self.path), self.headers["x-token"]))
            self.send_error(500)

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.02,)).start()
        url = f"http://127.0.0.1:{http.server_port}/${{HOME}}"
        try:
            result = run(
                mcp_servers=[McpServerConfig("h", url=url, headers={"x-token": "${HOME}"})]
            )
        finally:
            http.shutdown()
    assert result.error_kind == "mcp"
    assert set(headers) == {("/${HOME}", "${HOME}")}
