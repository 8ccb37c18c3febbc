"""The kit's client on real servers, under an adapter that only passes calls on."""

import json
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import psutil
import pytest

from agent_runtime_kit import AgentTask, McpServerConfig, PermissionProfile, ToolCall, Usage
from agent_runtime_kit.adapter import (
    ADAPTER_FIELDS,
    AdapterProfile,
    AdapterRuntime,
    Answer,
    ModelCall,
    Plan,
)
from agent_runtime_kit.testing import Raw, ScriptedModel
from tests.stub_adapter import StubAdapter

pytestmark = pytest.mark.anyio

PROGRAM = str(Path(__file__).with_name("server.py"))
STDIO = McpServerConfig("s", sys.executable, [PROGRAM])


class Caller(StubAdapter):
    """Adapter, process and connection in one. A goal is a list of calls."""

    def __init__(self, kit_runs_mcp=True):
        self.profile = AdapterProfile(
            kind="x-caller", fields=ADAPTER_FIELDS, kit_runs_mcp=kit_runs_mcp, max_tool_result=9000
        )
        self.launches, self.outputs = [], []

    def plan(self, job):
        return Plan(job=job, process_key=job.functions)

    @asynccontextmanager
    async def launch(self, plan, scratch):
        self.launches.append(plan.job)
        yield self

    async def turn(self, prompt, host):
        host.report(ModelCall(Usage(input_tokens=1)))
        for number, (name, arguments) in enumerate(json.loads(prompt.text)):
            output = await host.call_tool(ToolCall(str(number), name, "function", arguments))
            self.outputs.append(output.text)
        return Answer("Done.")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def task(server, *calls, **fields):
    calls = [[call, {}] if isinstance(call, str) else call for call in calls]
    return AgentTask(json.dumps(calls), mcp_servers=[server], **fields)


async def run(server, *calls, **fields):
    result = await AdapterRuntime(caller := Caller()).run(task(server, *calls, **fields))
    return result, caller.outputs


def statuses(result):
    return [audit.status for audit in result.tool_calls]


@contextmanager
def serving(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, PROGRAM, app, str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                process.kill()


async def test_an_adapter_that_has_not_opted_in_gets_the_servers_to_run_itself():
    await AdapterRuntime(caller := Caller(kit_runs_mcp=False)).run(task(STDIO))
    (job,) = caller.launches
    assert (job.mcp_servers, job.functions) == ((STDIO,), ())


async def test_a_server_that_dies_is_started_again_and_ends_with_the_task():
    result, (first, last_words, second) = await run(STDIO, "s__pid", "s__die", "s__pid")
    assert statuses(result) == ["ok", "error", "ok"]
    assert "out of cheese" in last_words
    assert first != second
    assert not psutil.pid_exists(int(second))


async def test_a_process_serves_again_unless_the_servers_tools_have_changed(tmp_path):
    async with AdapterRuntime(caller := Caller()) as runtime:
        for _ in range(2):
            await runtime.run(task(STDIO, "s__pid"))
        assert (len(caller.launches), len(set(caller.outputs))) == (1, 2)
        (tmp_path / "one-more").touch()
        assert statuses(await runtime.run(task(STDIO, "s__one_more"))) == ["ok"]
    assert "s__one_more" in [spec.name for spec in caller.launches[1].functions]


async def test_a_tool_that_is_added_in_mid_task_is_announced_and_passes_the_lists():
    result, (unlocked, shouted, *_) = await run(
        McpServerConfig("s", sys.executable, [PROGRAM], {"MAY_CHANGE": "1"}),
        "s__unlock",
        ["call_added_tool", {"name": "s/shout", "arguments": {"word": "hi"}}],
        ["call_added_tool", {"name": "s/erase", "arguments": {}}],
        ["call_added_tool", {"name": "s/unknown", "arguments": {}}],
        permissions=PermissionProfile(disallowed_tools=["mcp:s/erase"]),
    )
    assert ("s/shout" in unlocked, "s/erase" in unlocked, shouted) == (True, False, "HI")
    audits = [(audit.tool_name, audit.status) for audit in result.tool_calls[1:]]
    assert audits == [("s/shout", "ok"), ("s/erase", "denied"), ("s/unknown", "error")]


async def test_a_tool_that_a_server_adds_without_notice_is_named(caplog):
    _, (unlocked,) = await run(STDIO, "s__unlock")
    assert "s/shout" in unlocked
    assert "s/shout" in caplog.text


@pytest.mark.parametrize(("app", "path"), [("streamable_http_app", "/mcp"), ("sse_app", "/sse")])
async def test_both_http_transports_carry_headers_and_large_results(app, path, monkeypatch):
    with serving(app) as url, ScriptedModel() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "elsewhere.test")
        result, (header, large) = await run(
            McpServerConfig("s", url=url + path, headers={"X-Pass": "word"}),
            ["s__header", {"name": "x-pass"}],
            ["s__repeat", {"text": "ab", "times": 1_500_000}],
        )
    assert statuses(result) == ["ok", "ok"]
    assert header == "word"
    assert "3000000 bytes" in large
    assert not proxy.other_requests


@pytest.mark.parametrize("status", [401, 404])
async def test_a_refusal_over_http_names_its_status_and_not_the_address(status):
    with ScriptedModel() as web:
        web.serve("/mcp", Raw({}, status=status))
        result, _ = await run(McpServerConfig("s", url=f"{web.url}/mcp?key=private"))
    assert result.error_kind == "mcp"
    assert f"HTTP {status}" in result.error
    assert "private" not in result.error


async def test_a_call_is_sent_again_in_a_new_session_if_the_server_has_forgotten_the_old():
    sessions = []

    def answer(request):
        message = request.body
        if request.method != "POST" or "id" not in message:
            return Raw({}, status=202 if request.method == "POST" else 405)
        if message["method"] == "initialize":
            sessions.append(str(len(sessions)))
        session = request.headers.get("mcp-session-id")
        result = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "s", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "t", "inputSchema": {"type": "object"}}]},
            "tools/call": session != "0" and {"content": [{"type": "text", "text": session}]},
        }.get(message["method"])
        if not result:
            return Raw({}, status=404)
        body = {"jsonrpc": "2.0", "id": message["id"], "result": result}
        return Raw(body, headers={"mcp-session-id": sessions[-1]})

    with ScriptedModel() as web:
        web.serve("/mcp", answer)
        result, outputs = await run(McpServerConfig("s", url=f"{web.url}/mcp"), "s__t")
    assert (statuses(result), outputs) == (["ok"], ["1"])
