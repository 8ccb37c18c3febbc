"""`undo`, `diff`, `apply`, `checkpoints` and `compare`, on the fake."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from agent_runtime_kit import AgentResult, FakeAgentRuntime, RuntimeAvailability, Usage
from agent_runtime_kit.testing import Fail, Reply, Shell, Together, Write, override_runtime

DIME = Usage(10, 5, cost_usd=0.1)


@pytest.fixture(autouse=True)
def workspace(cli, tmp_path, monkeypatch):
    subprocess.run(["git", "init", "-q", tmp_path / "repo"], check=True)
    monkeypatch.chdir(tmp_path / "repo")
    Path("notes").write_text("mine\n")


def files():
    return {file.name: file.read_text() for file in Path().iterdir() if file.is_file()}


def printed(text, verb):
    """Return the arguments of each command that the output tells the user to run."""
    return [found.split() for found in re.findall(rf"agent-runtime ({verb} \S+)", text)]


def test_the_summary_tells_how_to_undo_and_that_command_works(cli, fake):
    fake(Write("notes", "theirs\n"), Write("new", "new\n"))
    [command] = printed(cli("run", "fake", "Go", "--progress").err, "undo")
    assert "+theirs" in cli("diff").out
    outcome = cli(*command)
    assert (outcome.code, files()) == (0, {"notes": "mine\n"})
    assert "2 files" in outcome.out and "  notes\n" in outcome.out
    assert "nothing left to undo" in cli(*command).out


def test_undo_lists_a_folder_with_many_files_on_one_line(cli, fake):
    fake(Together([Write(f"env/lib/{n}", "") for n in range(51)]), Write("src/app", "new\n"))
    cli("run", "fake", "Go")
    lines = cli("undo").out.splitlines()
    assert lines[:2] == ["  env/ (51 files)", "  src/app"] and "52 files" in lines[2]


def test_undo_takes_the_folders_last_run_and_keeps_later_edits_unless_forced(cli, fake):
    for text in ("first\n", "second\n"):
        fake(Write("notes", text))
        cli("run", "fake", "Go")
    Path("notes").write_text("edited\n")
    refused = cli("undo")
    assert (refused.code, files()) == (1, {"notes": "edited\n"})
    assert "notes" in refused.err and "--force" in refused.err
    assert (cli("undo", "--force").code, files()) == (0, {"notes": "first\n"})
    states = [entry["state"] for entry in json.loads(cli("checkpoints", "--json").out)]
    assert states == ["undone", "ended"]


def test_undo_works_after_the_command_was_killed(user):
    (user.folder / "notes").write_text("mine\n")
    user.script_the_fake("[Write('notes', 'theirs'), Hang('Waiting')]")
    terminal = user.in_terminal("run", "fake", "Go")
    terminal.wait_for("Waiting")
    assert user.run("undo").code == 1  # The run is still going.
    terminal.process.kill()
    terminal.finish()
    assert "crashed" in user.run("checkpoints").out
    assert user.run("undo").code == 0
    assert (user.folder / "notes").read_text() == "mine\n"


@pytest.mark.parametrize("arguments", [["undo"], ["diff"], ["undo", "nope"], ["apply", "../x"]])
def test_without_a_checkpoint_the_error_says_so(cli, fake, arguments):
    fake(Write("notes", "theirs\n"))
    assert "undo" not in cli("run", "fake", "Go", "--no-checkpoint", "--progress").err
    outcome = cli(*arguments)
    assert (outcome.code, outcome.out, files()) == (1, "", {"notes": "theirs\n"})
    assert outcome.err.startswith("error: ") and "checkpoint" in outcome.err


def test_an_isolated_attempt_is_shown_as_a_patch_and_applied(cli, fake):
    fake(Write("notes", "theirs\r\n\x1b[2J"))
    hints = cli("run", "fake", "Go", "--isolated").err
    [show], [apply] = printed(hints, "diff"), printed(hints, "apply")
    subprocess.run(["git", "apply", "--check"], input=cli(*show).out.encode(), check=True)
    assert (files(), cli("diff").out) == ({"notes": "mine\n"}, cli(*show).out)
    assert cli(*apply).code == 0 and Path("notes").read_bytes() == b"theirs\r\n\x1b[2J"
    assert (cli("undo").code, files()) == (0, {"notes": "mine\n"})


def test_one_undo_takes_back_the_work_of_every_runtime(cli, fake):
    fake(Write("notes", "first\n"), Fail("quota", "No credit."))
    with override_runtime("codex", FakeAgentRuntime(script=[Write("new", "second\n")])):
        outcome = cli("run", "fake,codex", "Go", "--track-changes")
    assert (outcome.code, outcome.out) == (0, "Done.\n")
    assert outcome.err.splitlines() == [
        "warning: falling back from fake to fake (quota): No credit.",
        "added new",
        "modified notes",
    ]
    assert (cli("undo").code, files()) == (0, {"notes": "mine\n"})


def test_compare_shows_a_row_for_each_attempt_and_the_command_that_applies_it(cli, fake):
    fake(Write("notes", "++one\n--two\n", usage=DIME), Reply("Rewrote it.", usage=DIME))
    failing = FakeAgentRuntime(
        script=[Write("new", "x\n", usage=DIME), Fail("quota", "No credit.")]
    )
    with override_runtime("codex", failing):
        outcome = cli("compare", "fake,codex", "Go", "--verify", "true", "--progress")
    rows = [re.sub(r" [\d.]+s ", " ", " ".join(r.split())) for r in outcome.out.splitlines()[:4]]
    assert rows == [
        "Runtime Outcome Check Cost Time Lines changed",
        "fake done passed $0.2000 +2 -1 in 1 file",
        "codex failed (quota) - $0.1000 +1 -0 in 1 file",
        "In all: 45 tokens · $0.3000",
    ]
    assert "No credit." in outcome.out and "codex ✓ write new" in outcome.err
    assert (outcome.code, files()) == (0, {"notes": "mine\n"})
    cli(*printed(outcome.out, "apply")[0])
    assert files() == {"notes": "++one\n--two\n"}


def test_compare_has_one_budget(cli, fake):
    fake(*(Shell(f"step {number}", usage=DIME) for number in range(9)))
    outcome = cli("compare", "fake,fake", "Go", "--budget-usd", "0.5", "--json")
    attempts = json.loads(outcome.out)
    results = [AgentResult.from_json(json.dumps(attempt["result"])) for attempt in attempts]
    assert [attempt["runtime"] for attempt in attempts] == ["fake#1", "fake#2"]
    assert (outcome.code, {result.finish_reason for result in results}) == (1, {"budget_exceeded"})
    assert sum(result.rounds for result in results) in (5, 6)  # The other's call may be under way.


@pytest.mark.parametrize(
    ("second", "flags", "code"),
    [
        ({"availability": RuntimeAvailability("codex", False, message="No key.")}, [], 3),
        ({"like": "codex"}, ["--reasoning-effort", "heroic"], 2),
    ],
)
def test_compare_runs_nothing_unless_every_runtime_can(cli, fake, second, flags, code):
    first = fake()
    with override_runtime("codex", FakeAgentRuntime(**second)):
        assert cli("compare", "fake,codex", "Go", *flags).code == code
    assert first.tasks == [] and cli("compare", "fake", "Go").code == 2


def test_ctrl_c_stops_every_attempt_and_still_shows_the_table(user):
    user.script_the_fake("[Write('a', 'a'), Hang()]")
    terminal = user.in_terminal("compare", "fake,fake", "Go")
    terminal.wait_for("write", 2)
    terminal.type("\x03")
    assert terminal.finish() == 130
    assert len(printed(terminal.seen.decode(), "apply")) == 2
