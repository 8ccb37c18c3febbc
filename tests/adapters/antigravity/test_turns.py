"""Where the harness would lose, round or misreport something."""

import functools
import re
import threading
from dataclasses import dataclass
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agent_runtime_kit import AgentTask, PermissionProfile, UnsupportedTaskInputError, Usage
from agent_runtime_kit.testing import CallTool, Read, Reply, Shell
from tests.gateway.network import HttpServer, PrivateCA, Proxy, TlsFront


def test_xhigh_is_the_vendors_highest_level(run, model):
    run(reasoning_effort="xhigh")
    assert model.requests[0].reasoning_effort == "extra_high"


@pytest.mark.parametrize("name", [None, "gemini-3.7-flash", "gemini-3.1-pro-preview"])
def test_minimal_is_refused_for_a_model_that_lacks_it(run, model, name):
    with pytest.raises(UnsupportedTaskInputError, match="Use 'low'"):
        run(reasoning_effort="minimal", model=name)
    assert not model.requests


def test_minimal_reaches_a_model_that_has_it(run, model):
    run(reasoning_effort="minimal", model="gemini-3.5-flash")
    assert model.requests[0].reasoning_effort == "minimal"


def test_parameters_may_have_the_names_that_the_sdk_uses_itself(run, model):
    def look_up(tool_name: str, fn: str, toolSummary: str) -> str:
        """Join the words."""
        return tool_name + fn + toolSummary

    schema = {"type": "object", "properties": {"self": {"type": "string"}}, "required": ["self"]}
    call = CallTool("look_up", {"tool_name": "a", "fn": "b", "toolSummary": "c"})
    result = run(call, Reply({"self": "me"}), tools=[look_up], output_schema=schema)
    assert model.requests[1].tool_results == ("abc",)
    assert result.parsed_output == {"self": "me"}


def test_a_function_may_not_take_the_name_of_a_vendors_tool(run):
    def write_to_file(text: str) -> None:
        """Write."""

    with pytest.raises(UnsupportedTaskInputError, match="Rename"):
        run(tools=[write_to_file])


def test_a_rounded_integer_is_no_answer(run):
    assert run(Reply(2**53 - 1), output_type=int).parsed_output == 2**53 - 1
    assert run(Reply(1e300), output_type=float).parsed_output == 1e300
    assert run(Reply(2**53 + 1), output_type=int, max_repairs=0).error_kind == "invalid_output"
    repaired = run(Reply([2**53 + 1]), Reply([str(2**53 + 1)]), output_type=list[int])
    assert repaired.parsed_output == [2**53 + 1]


def test_a_large_float_may_stand_beside_an_integer(run):
    @dataclass
    class Sample:
        count: int
        atoms: float

    answer = run(Reply({"count": 2, "atoms": 6.02e23}), output_type=Sample).unwrap()
    assert answer == Sample(2, 6.02e23)


def test_an_endpoint_that_reports_no_usage_works(run):
    result = run(Shell("true", usage=Usage()), Reply("Fine.", usage=Usage()))
    assert (result.output, result.rounds, result.usage.total_tokens) == ("Fine.", 2, None)


def test_the_model_can_read_a_page_that_it_has_fetched(model, workspace):
    (workspace / "page.txt").write_text("page-text\n" * 5000)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=workspace)

    def script(request):
        if not request.tool_results:
            url = f"http://127.0.0.1:{server.server_port}/page.txt"
            return CallTool("read_url_content", {"Url": url})
        saved = re.search(r"/\S+/brain/\S+", request.tool_results[0])
        return Read(saved[0]) if len(request.tool_results) == 1 else Reply()

    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        model.play(script)
        online = PermissionProfile(network=True)
        task = AgentTask("Fetch.", working_directory=workspace, permissions=online)
        model.runtime("antigravity").run_sync(task)
        server.shutdown()
    assert "page-text" in model.requests[-1].tool_results[1]


@pytest.mark.parametrize("source", ["runtime", "program"])
def test_a_page_is_fetched_through_a_proxy_with_a_private_ca(run, tmp_path, monkeypatch, source):
    ca = PrivateCA(tmp_path)
    with (
        HttpServer(lambda received: (200, b"page-text")) as site,
        TlsFront(site.url, ca) as front,
        Proxy({"api.example.test": front.port}) as proxy,
    ):
        env = {"HTTPS_PROXY": proxy.url, "SSL_CERT_FILE": str(ca.file)}
        for name in list(env) if source == "program" else ():
            monkeypatch.setenv(name, env.pop(name))
        result = run(
            CallTool("read_url_content", {"Url": "https://api.example.test/page"}),
            permissions=PermissionProfile(network=True),
            options={"env": env},
        )
    assert [audit.status for audit in result.tool_calls] == ["ok"]
    assert "/page" in [request.path for request in site.requests]


@pytest.mark.anyio
async def test_only_sessions_that_a_task_has_used_are_kept(model, workspace, tmp_path):
    data = tmp_path / "data"
    # What a killed program leaves of a spare.
    (data / "sessions/abandoned").mkdir(parents=True)
    (data / "unused").mkdir()
    (data / "unused/abandoned").touch()
    task = AgentTask("Work.", working_directory=workspace)
    async with model.runtime("antigravity", data_dir=data) as runtime:
        assert (await runtime.check(task)).available
        await runtime.warm(task)
        await runtime.warm(task)
        result = await runtime.run(task)
    assert [folder.name for folder in (data / "sessions").iterdir()] == [result.session_id]
    assert list((data / "unused").iterdir()) == []
