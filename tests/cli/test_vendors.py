"""The command on each vendor's real binary, set up by environment variables alone."""

import json
import os
import re
import subprocess
import sys

import psutil
import pytest

from agent_runtime_kit import AgentResult, AgentRuntimeKind, read_journal
from agent_runtime_kit.testing import CallTool, Fail, Reply, ScriptedModel, Shell, Write
from tests.testing.conformance.acp_agent import require

VENDORS = ["claude", "codex", "antigravity"]
AGENTS = [kind.value for kind in AgentRuntimeKind if kind.adapter_name == "acp"]
DEMO_SAMPLE = ["gemini-cli", "mistral-vibe"]  # One gives a result as text, and one as JSON.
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


def git(folder, *arguments):
    identity = ["-c", "user.name=U", "-c", "user.email=u@example.com"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


@pytest.fixture
def unsaved_work(user):
    user.env["AGENT_RUNTIME_CHECKPOINTS"] = str(user.folder.with_name("checkpoints"))
    (user.folder / ".gitignore").write_text("settings.local\n")
    (user.folder / "app.py").write_text("committed\n")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        git(user.folder, *arguments)
    for name in ("app.py", "untracked.bin", "settings.local"):
        (user.folder / name).write_bytes(b"unsaved\n" + name.encode())
    return contents(user.folder)


def test_undo_brings_back_what_an_agent_destroyed(user, model, vendor, unsaved_work):
    history = git(user.folder, "log")
    model.play([Shell("git reset --hard; git clean -fdx; rm -rf .git"), Reply("Tidied.")])
    assert user.run("run", vendor, "Tidy up").out == "Tidied.\n"
    assert contents(user.folder).keys() == {".gitignore", "app.py"}
    assert user.run("undo").code == 0
    assert (contents(user.folder), git(user.folder, "log")) == (unsaved_work, history)


def test_a_fallback_shares_one_isolated_copy(user, unsaved_work):
    def script(request):
        if "/messages" in request.path:
            return Fail("quota") if request.tool_results else Shell("echo one > count")
        return Reply("Counted.") if request.tool_results else Shell("echo two >> count")

    with ScriptedModel(script) as model:
        user.log_in(model, "claude", "codex")
        outcome = user.run("run", "antigravity,claude,codex", "Count", "--isolated")
    assert (outcome.code, outcome.out, contents(user.folder)) == (0, "Counted.\n", unsaved_work)
    assert "antigravity to claude (unavailable)" in outcome.err
    assert "claude to codex (quota)" in outcome.err
    assert user.run(*re.search(r"agent-runtime (apply \S+)", outcome.err)[1].split()).code == 0
    assert contents(user.folder) == unsaved_work | {"count": b"one\ntwo\n"}


def test_compare_keeps_the_vendors_apart_until_one_attempt_is_applied(user, unsaved_work):
    def script(request):
        word = "right" if "/responses" in request.path else "wrong"
        return Reply() if request.tool_results else Shell(f"echo {word} >> answer")

    with ScriptedModel(script) as model:
        user.log_in(model, *VENDORS)
        flags = ("--verify", "grep right answer", "--max-repairs", "0", "--budget-usd", "1")
        outcome = user.run("compare", ",".join(VENDORS), "Answer", *flags)
    assert (outcome.code, contents(user.folder)) == (0, unsaved_work)
    rows = [re.sub(r"\s+\$.*\ds\s", " ", row).split() for row in outcome.out.splitlines()[1:4]]
    assert [" ".join(row) for row in rows] == [
        "claude failed (verification) failed +1 -0 in 1 file",
        "codex done passed +1 -0 in 1 file",
        "antigravity failed (verification) failed +1 -0 in 1 file",
    ]
    assert user.run(*re.findall(r"agent-runtime (apply \S+)", outcome.out)[1].split()).code == 0
    assert contents(user.folder) == unsaved_work | {"answer": b"right\n"}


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


def test_doctor_finds_an_agent_ready_that_has_no_default_model(user):
    require("opencode")
    user.prelude = (
        "from agent_runtime_kit.adapters.acp import Account, presets\n"
        "presets.OPENAI = Account(key_variable='KEY', url_variable='URL', url='')\n"
    )
    with ScriptedModel() as model:
        user.env |= {"KEY": "made-up", "URL": f"{model.url}/v1"}
        outcome = user.run("doctor", "opencode")
    assert (outcome.code, model.requests) == (0, []), outcome
    assert "opencode:MODEL" in outcome.out
    assert re.search(r"program +\S+opencode\S* \(\d+\.\d+", outcome.out)


def test_the_demo_passes_with_no_login_and_no_pytest(user, tmp_path):
    user.lack("pytest")
    user.env["PATH"] = os.defpath  # Without the ACP agents, each of which takes seconds.
    outcome = user.run("demo")
    assert outcome.code == 0, outcome
    assert "scripted" in outcome.out
    skipped = "".join(line for line in outcome.out.splitlines() if line.startswith("Skipping"))
    ran = [*VENDORS, *(agent for agent in AGENTS if agent not in skipped)]
    rows = [line.split()[:3] for line in outcome.out.splitlines()[-len(ran) :]]
    assert rows == [[vendor, "passed", "5"] for vendor in ran]
    assert list(tmp_path.rglob("*")) == [user.folder]


@pytest.mark.parametrize("agent", AGENTS if os.environ.get("ACP_CASES") == "all" else DEMO_SAMPLE)
def test_the_demo_passes_on_an_acp_agent(user, agent, tmp_path):
    require(agent)
    user.env["AGENT_RUNTIME_STARTUP_CACHE"] = os.environ["AGENT_RUNTIME_STARTUP_CACHE"]
    outcome = user.run("demo", agent)
    assert outcome.code == 0, outcome
    assert outcome.out.splitlines()[-1].split()[:3] == [agent, "passed", "5"]
    assert list(tmp_path.rglob("*")) == [user.folder]


def test_the_demo_judges_by_the_files_not_by_the_answer(user):
    user.prelude = (
        "from agent_runtime_kit.cli import demo\n"
        "demo._script = lambda outside: [demo.Reply('I fixed it.')]\n"
    )
    outcome = user.run("demo", "codex")
    assert outcome.code == 1 and "fell short" in outcome.out
    assert outcome.out.count("✗") == 4
