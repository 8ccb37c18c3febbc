"""The binary makes no model call beyond the task's, and sends the model what it should."""

import threading
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import psutil
import pytest

from agent_runtime_kit import (
    AgentTask,
    Compacted,
    McpServerConfig,
    OutputDelta,
    PermissionProfile,
    UnsupportedTaskInputError,
    Usage,
    VendorTurn,
)
from agent_runtime_kit.adapters.claude import options
from agent_runtime_kit.testing import (
    CallTool,
    Cut,
    Empty,
    Fail,
    FullWindow,
    OutputLimit,
    Raw,
    Read,
    Reply,
    Shell,
    Together,
    Write,
)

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


def test_half_a_reply_never_reaches_the_binary(run, model):
    assert run(Cut(cleanly=True), Reply("whole"), options={"retry_delay": 0}).output == "whole"
    first, second = model.requests
    assert first.raw_body == second.raw_body


def test_a_tool_in_a_stream_that_breaks_off_does_not_run(run, model, workspace):
    def script(request):
        if request.tool_results:
            return Reply("fine")
        whole = model.render(Shell("echo x >> tally"), request)
        return replace(whole, events=whole.events[:-2]) if len(model.requests) == 1 else whole

    assert run(script=script).output == "fine"
    assert (workspace / "tally").read_text() == "x\n"
    assert len(model.requests) == 3


def test_an_endpoint_that_cannot_stream_is_metered(run):
    def script(request):
        if request.body.get("stream"):
            return Raw({}, status=404)
        return Reply("whole") if request.tool_results else Shell(":")

    result = run(script=script)
    assert (result.output, result.rounds, result.usage.total_tokens) == ("whole", 2, 30)
    assert [call.status for call in result.tool_calls] == ["ok"]


def test_compaction_is_metered_and_reported_and_reads_no_file_unasked(
    run, model, workspace, tmp_path, save
):
    secret = save(tmp_path / "secret", "TOP-SECRET")
    steps = [
        Read(save(workspace / "a", "plain")),
        Shell(f"ln -sf {secret} a"),
        Shell("true", usage=Usage(190_000, 1)),
        Reply("fine"),
    ]
    hidden, events = PermissionProfile(hidden_paths=[tmp_path]), []
    result = run(*steps, model="claude-sonnet-4-6", permissions=hidden, event_sink=events.append)
    assert (result.output, result.rounds, result.usage.input_tokens) == ("fine", 5, 190_040)
    assert FullWindow.summary in model.requests[-1].user_text
    assert "TOP-SECRET" not in str(model.requests[-1].body)
    assert "".join(event.text for event in events if isinstance(event, OutputDelta)) == "fine"
    assert [event.name for event in events if isinstance(event, Compacted | VendorTurn)] == [
        "agent.compacted"
    ]


def test_an_overflow_is_mended_by_compaction_or_named(run):
    start = Shell("true"), Shell("true"), Fail("context_overflow")
    assert run(*start, Reply("fine")).output == "fine"
    assert run(script=lambda request: start[-1]).error_kind == "context_overflow"


def test_a_reply_that_bypasses_the_gateway_stops_the_run(run, model, workspace, monkeypatch):
    variables = options._variables

    def like_managed_settings(*args):
        return variables(*args) | {"ANTHROPIC_BASE_URL": model.url}

    monkeypatch.setattr(options, "_variables", like_managed_settings)
    result = run(Write("a", "a"))
    assert "did not pass the kit's gateway" in result.error
    assert not (workspace / "a").exists()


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
    given, exact = model.requests[-1].tool_results
    assert "made-up-${HOME} 0" in given
    assert str(2**53 + 1) in exact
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


def test_a_session_that_a_limit_stopped_goes_on_from_its_last_result(run, model):
    stopped = run(Shell("echo first result"), max_turns=1)
    assert run(Reply("fine"), session_id=stopped.session_id).output == "fine"
    (request,) = model.requests
    assert "first result" in request.tool_results[0]
    assert "402" not in request.user_text


def test_tokens_are_counted_at_the_endpoint_for_free(run, model, workspace, save):
    model.serve("/count_tokens", Raw({"input_tokens": 10}))
    result = run(Read(save(workspace / "long", ("many words " * 10 + "\n") * 1900)))
    assert result.rounds == 2
    (count,) = model.other_requests
    assert count.headers["x-api-key"] == model.requests[0].api_key


@pytest.mark.parametrize(
    ("name", "tokens"), [("claude-sonnet-4-6", 9_000), ("claude-opus-5-6", 300_000)]
)
def test_compaction_comes_at_the_size_that_was_named(run, model, name, tokens):
    steps = [Shell(f"echo {gap}", usage=Usage(tokens + gap, 1)) for gap in (-1_000, 1_000)]
    run(*steps, model=name, compact_at=tokens)
    assert [r.purpose for r in model.requests] == ["main", "main", "compaction", "main"]


@pytest.mark.anyio
async def test_a_read_only_task_has_a_task_list_of_its_own(model, workspace):
    profile = PermissionProfile(allowed_tools=["read"])  # With no sandbox, the process goes on.
    task = AgentTask("Work.", working_directory=workspace, permissions=profile)
    lists = []
    async with model.runtime("claude", max_processes=1) as runtime:
        for subject in ("FIRST", "SECOND"):
            note = CallTool("TaskCreate", {"subject": subject, "description": "d"})
            model.play([note, CallTool("TaskList")])
            await runtime.run(replace(task, task_id=subject))
            lists.append(model.requests[-1].tool_results[1])
    assert lists == ["#1 [pending] FIRST", "#1 [pending] SECOND"]


@pytest.mark.parametrize("many", [False, True])
def test_only_many_tools_are_left_to_the_tool_search(run, model, many):
    def ping() -> str:
        return "pong"

    ping.__doc__ = "Answer. " * (6_000 if many else 1)
    search = CallTool("ToolSearch", {"query": "select:mcp__kit__ping"})
    assert run(search, CallTool("ping"), tools=[ping]).tool_calls[1].result_preview == "pong"
    described = [tool["name"] for tool in model.requests[0].body["tools"]]
    assert ("mcp__kit__ping" in described) is not many
    assert ping.__doc__.strip() in str(model.requests[-1].body["tools"])
