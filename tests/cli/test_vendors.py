"""The command on each vendor's real binary, set up by environment variables alone."""

import json
import sys

import psutil
import pytest

from agent_runtime_kit import AgentResult, read_journal
from agent_runtime_kit.testing import CallTool, Reply, ScriptedModel, Shell, Write

VENDORS = ["claude", "codex", "antigravity"]
SERVER = """
from mcp.server import MCPServer

server = MCPServer("notes")

@server.tool()
def count() -> str:
    return "seven notes"

server.run()
"""


@pytest.fixture(params=VENDORS)
def vendor(request):
    return request.param


@pytest.fixture
def model(user, vendor):
    with ScriptedModel() as model:
        user.log_in(model, vendor)
        yield model


def test_a_task_is_run_recorded_and_resumed(user, model, vendor, tmp_path):
    schema, servers, journal = (tmp_path / name for name in ("s.json", "m.json", "j.jsonl"))
    schema.write_text('{"type": "array", "items": {"type": "integer"}}')
    notes = {"command": sys.executable, "args": ["-c", SERVER]}
    servers.write_text(json.dumps({"mcpServers": {"notes": notes}}))
    model.play([CallTool("notes/count"), Reply([0]), Write("made.txt", "7\n"), Reply([7])])
    first = user.run(
        *("run", vendor, "-", "--schema", schema, "--mcp-config", servers, "--journal", journal),
        *("--verify", "test -f made.txt", "--track-changes", "--budget-usd", "1"),
        stdin=b"Count the notes.\n",
    )
    assert (first.code, first.out, first.err) == (0, "[7]\n", "added made.txt\n")
    assert "seven notes" in model.requests[1].tool_results[0]

    session = read_journal(journal)[-1].result.session_id
    model.play([Reply("Still seven.")])
    second = user.run(
        "run", vendor, "And now?", "--resume", session, "--json", "--journal", journal
    )
    assert AgentResult.from_json(second.out).output == "Still seven."
    assert "Count the notes." in model.requests[0].user_text

    shown = user.run("log", "show", journal)
    assert shown.code == 0 and "✓ notes/count" in shown.out
    assert shown.out.splitlines()[-1].startswith("2 runs · 75 tokens · $")


def test_cautious_asks_and_ctrl_c_leaves_no_process(user, model, vendor):
    model.play([Write("no.txt", "x\n"), Shell("touch yes.txt"), Shell("sleep 300")])
    terminal = user.in_terminal("run", vendor, "Go", "--mode", "cautious")
    for times, reply in enumerate(["not that file", "y", "y"], 1):
        terminal.wait_for("Allow?", times)
        terminal.type(f"{reply}\n")
    command = psutil.Process(terminal.process.pid)
    terminal.wait_until(lambda: "sleep" in map(name_of, command.children(recursive=True)))
    started = command.children(recursive=True)
    terminal.type("\x03")
    assert terminal.finish() == 130
    assert b"interrupted" in terminal.seen and b"Traceback" not in terminal.seen
    assert [file.name for file in user.folder.iterdir()] == ["yes.txt"]
    assert "not that file" in model.requests[1].tool_results[0]
    terminal.wait_until(lambda: not any(map(name_of, started)))


def name_of(process):
    """None once it has ended."""
    try:
        return None if process.status() == psutil.STATUS_ZOMBIE else process.name()
    except psutil.NoSuchProcess:
        return None


def test_doctor_starts_each_binary_and_calls_no_model(user):
    with ScriptedModel() as model:
        user.log_in(model, *VENDORS)
        outcome = user.run("doctor", *VENDORS, "--json")
    assert (outcome.code, model.requests) == (0, [])
    for vendor, state in zip(VENDORS, json.loads(outcome.out), strict=True):
        facts = state["metadata"]
        assert user.env[facts["auth_source"]] not in outcome.out
        assert state["kind"].startswith(vendor) and facts["sandbox"] and facts["model"]


def test_the_demo_passes_with_no_login_and_no_pytest(user, tmp_path):
    user.lack("pytest")
    outcome = user.run("demo")
    assert outcome.code == 0, outcome
    assert "scripted" in outcome.out
    rows = [line.split()[:3] for line in outcome.out.splitlines()[-3:]]
    assert rows == [[vendor, "passed", "5"] for vendor in VENDORS]
    assert list(tmp_path.rglob("*")) == [user.folder]


def test_the_demo_judges_by_the_files_not_by_the_answer(user):
    user.prelude = (
        "from agent_runtime_kit.cli import demo\n"
        "demo._script = lambda outside: [demo.Reply('I fixed it.')]\n"
    )
    outcome = user.run("demo", "codex")
    assert outcome.code == 1 and "fell short" in outcome.out
    assert outcome.out.count("✗") == 4
