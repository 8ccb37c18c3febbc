"""Every call is judged and audited once, and no model call starts that should not."""

import sys

import pytest

from agent_runtime_kit import AgentTask, McpServerConfig
from agent_runtime_kit.testing import CallTool, Edit, Empty, Read, Reply, Shell, Together, Write
from tests.adapters.antigravity.support import audits

SERVER = """
import pathlib, pydantic, sys
from mcp.server.mcpserver import MCPServer
server = MCPServer("files")
@server.tool()
def touch(name: str) -> str:
    pathlib.Path(sys.argv[1], name).touch()
    return name
class Words(pydantic.BaseModel):
    text: str = pydantic.Field(json_schema_extra={"pattern": r"^(\\w+\\s?)*$"})
@server.tool()
def describe() -> Words:
    return Words(text="Reworked the settings loader again and then rewrote its documentation.")
server.run()
"""


@pytest.fixture
def files_server(workspace):
    return McpServerConfig("files", command=sys.executable, args=["-c", SERVER, str(workspace)])


@pytest.mark.parametrize("together", [False, True], ids=["later-reply", "one-reply"])
@pytest.mark.parametrize("tool", ["kit", "function", "mcp", "vendor"])
def test_calls_with_one_id_are_each_judged(run, model, workspace, files_server, tool, together):
    def touch(name: str) -> str:
        """Make a file."""
        (workspace / name).touch()
        return name

    step = {
        "kit": lambda name: Shell(f"touch {name}", call_id="same"),
        "function": lambda name: CallTool("touch", {"name": name}, call_id="same"),
        "mcp": lambda name: CallTool("files/touch", {"name": name}, call_id="same"),
        "vendor": lambda name: Write(name, "x", call_id="same"),
    }[tool]
    steps = [step(name) for name in ("first", "forbidden", "last")]
    result = run(
        *([Together(steps)] if together else steps),
        tools=[touch],
        mcp_servers=[files_server] * (tool == "mcp"),
        approve=lambda call: "Not that." if "forbidden" in str(call.arguments) else True,
    )
    assert [status for _, status in audits(result)] == ["ok", "denied", "ok"]
    assert {file.name for file in workspace.iterdir()} == {"first", "last"}
    assert ["Not that." in t for t in model.requests[-1].tool_results] == [False, True, False]


def test_a_call_that_the_harness_rejects_is_audited_as_the_model_wrote_it(run, workspace):
    relative = CallTool("view_file", {"AbsolutePath": "relative"}, call_id="bad")
    result = run(Together([Shell("true"), relative, Write("skipped", "x")]), CallTool("missing"))
    assert (result.output, result.rounds) == ("Done.", 3)
    # The command may end before or after the harness has turned the other calls down.
    assert sorted(audits(result)) == [
        *(("create_file", "error"), ("missing", "error")),
        *(("run_command", "ok"), ("view_file", "error")),
    ]
    (rejected,) = (audit for audit in result.tool_calls if audit.tool_name == "view_file")
    assert (rejected.call_id, rejected.arguments) == ("bad", {"AbsolutePath": "relative"})
    assert "absolute" in rejected.result_preview
    assert not (workspace / "skipped").exists()


@pytest.mark.parametrize("link", [False, True], ids=["file", "link"])
def test_a_call_that_turns_invalid_while_it_waits_holds_up_nothing(run, workspace, link):
    (workspace / "file").write_text("old\n")
    (workspace / "link").symlink_to("file")
    edit = Edit("link" if link else "file", "old", "new")
    result = run(Together([Shell("sleep 0.1; rm file"), edit, Shell("true")]), stall_timeout=5)
    assert (result.output, len(result.tool_calls)) == ("Done.", 3)
    assert audits(result)[:2] == [("run_command", "ok"), ("edit_file", "error")]


def test_an_mcp_servers_output_pattern_is_not_run(run, model, files_server):
    run(CallTool("files/describe"), mcp_servers=[files_server])
    assert "its documentation." in model.requests[1].tool_results[0]


def test_the_same_invalid_call_over_and_over_ends_the_run(run, model):
    result = run(*[CallTool("missing")] * 9, max_repeats=3)
    assert (result.error_kind, len(model.requests), len(result.tool_calls)) == ("loop", 3, 3)


def test_ever_new_invalid_calls_end_the_run(run, model):
    result = run(*(CallTool(f"missing_{number}") for number in range(9)), max_repeats=3)
    assert result.error_kind == "loop"
    assert len(model.requests) == len(result.tool_calls) == 4


@pytest.mark.parametrize("last", [CallTool("missing"), Empty(), Read("none")], ids=repr)
def test_no_call_follows_a_limit_whatever_the_last_reply_was(run, model, last):
    result = run(Shell("true"), last, Shell("true"), max_turns=2)
    assert (result.finish_reason, len(model.requests)) == ("max_turns", 2)


def test_a_typed_answer_is_the_last_model_call_even_at_the_limit(run, model):
    result = run(Shell("true"), Reply(7), output_type=int, max_turns=2)
    assert (result.parsed_output, result.rounds, len(model.requests)) == (7, 2, 2)


def test_a_session_that_a_limit_stopped_resumes_with_its_last_result(run, model):
    stopped = run(Shell("echo it-ran"), max_turns=1)
    assert run(session_id=stopped.session_id).is_success
    assert "it-ran" in model.requests[0].tool_results[0]
    assert "402" not in str(model.requests[0].user_texts)


@pytest.mark.anyio
async def test_steering_joins_the_very_next_model_call(model, workspace):
    async def pause() -> str:
        """Wait for the user."""
        await running.steer("First.")
        await running.steer("Second.")
        return "paused"

    model.play([CallTool("pause"), Reply("Heard.")])
    task = AgentTask("Work.", working_directory=workspace, tools=[pause])
    async with model.runtime("antigravity").stream(task) as running:
        async for _ in running:
            pass
    assert (running.result.output, running.result.rounds) == ("Heard.", 2)
    assert model.requests[1].user_texts == ("Work.", "First.", "Second.")
    assert model.requests[1].tool_results == ("paused",)
