"""Subagents, compaction, checks and a change of runtime, live and in a journal's report."""

import asyncio
import re
import sys
from datetime import timedelta

import pytest

from agent_runtime_kit import (
    FakeAgentRuntime,
    JournalSink,
    PermissionProfile,
    TaskCompleted,
    TaskStarted,
)
from agent_runtime_kit._values.events import Verified
from agent_runtime_kit._values.result import AgentResult
from agent_runtime_kit.cli import wording
from agent_runtime_kit.testing import (
    Fail,
    FullWindow,
    Reply,
    ScriptedModel,
    Shell,
    Subagent,
    override_runtime,
)

MANY_TESTS = """
import pytest

@pytest.mark.parametrize("number", range(100))
def test_small(number):
    assert number < 99
"""


@pytest.fixture(params=["live", "journal"])
def lines(request, cli):
    def lines(*arguments):
        live = cli("run", *arguments, "--progress", "--journal", "runs.jsonl")
        if request.param == "live":
            return live.err.splitlines()
        shown = cli("log", "show", "runs.jsonl").out.splitlines()
        return [re.sub(r"^ *[\d.]+s ", "", line) for line in shown]

    return lines


def starts(lines, expected):
    """Return the expected beginnings in the order of the lines. A line may end in a time."""
    return [start for line in lines for start in expected if line.startswith(start)]


def test_subagents_are_nested_and_compactions_and_checks_are_shown(lines, fake):
    first = Subagent("Look", [Shell("ls"), FullWindow(), Reply("Seen.")])
    fake(first, Subagent("Build", [Shell("make"), Reply("Built.")]), FullWindow())
    expected = [
        "  ✓ subagent 1: shell ls",
        "  ! subagent 1: the conversation was compacted",
        '✓ subagent {"prompt": "Look"}',
        "  ✓ subagent 2: shell make",
        '✓ subagent {"prompt": "Build"}',
        "! the conversation was compacted",
        "✓ check pytest -q",
    ]
    assert starts(lines("fake", "Go", "--verify", "pytest -q"), expected) == expected


def test_a_change_of_runtime_is_shown(lines, fake):
    fake(Shell("one"), Fail("quota", "No credit."))
    with override_runtime("codex", FakeAgentRuntime(script=[Shell("two")])):
        shown = lines("fake,codex", "Go")
    expected = [
        "✓ shell one",
        "! falling back from fake to fake (quota): No credit.",
        "✓ shell two",
    ]
    assert starts(shown, expected) == expected


def test_a_failed_check_shows_the_end_of_its_output():
    output = "".join(f"test {number} passed\n" for number in range(50)) + "FAILED \x1b[2Jlast\n\n"
    check = Verified(task_id="t", runtime_kind="fake", seq=0, passed=False, output=output)
    shown = wording.check_line(check).plain.splitlines()
    assert (shown[0], shown[-1]) == ("check verify (failed)", r"FAILED \x1b[2Jlast")
    assert len(shown) < 10


@pytest.mark.parametrize("vendor", ["codex"], indirect=True)
def test_a_failed_command_shows_its_failure_however_long_its_output(cli, tmp_path, vendor):
    (tmp_path / "test_many.py").write_text(MANY_TESTS)
    command = f"{sys.executable} -m pytest -v -p no:cacheprovider --disable-plugin-autoload"
    script = [Shell(command), Reply("It fails.")]
    with ScriptedModel(script) as model, override_runtime(vendor, model.runtime(vendor)):
        live = cli("run", vendor, "Go", "--progress", "--journal", "runs.jsonl").err
    for shown in (live, cli("log", "show", "runs.jsonl").out):
        assert "FAILED test_many.py::test_small[99]" in shown and "session starts" not in shown


@pytest.mark.parametrize("duration", [2.0, 7.5])
def test_a_runs_total_is_where_its_timeline_ends(cli, duration):
    """A run starts its process before its first event, and that event may precede a queue."""
    sink, origin = JournalSink("runs.jsonl"), {"task_id": "t", "runtime_kind": "fake"}
    start = TaskStarted(**origin, seq=0, goal="Go", permissions=PermissionProfile())
    ended = start.timestamp + timedelta(seconds=7)
    end = TaskCompleted(**origin, seq=1, timestamp=ended, result=AgentResult(duration=duration))
    for event in (start, end):
        asyncio.run(sink.emit(event))
    shown = cli("log", "show", "runs.jsonl").out
    assert f"{duration}s ✓ done · {duration}s" in shown
    assert ("waited 5.0s in the queue" in shown) == (duration == 2.0)


def test_a_journal_without_events_does_not_verify(cli, tmp_path):
    (tmp_path / "runs.jsonl").write_text('{"version":1,"prev":"000')
    outcome = cli("log", "verify", "runs.jsonl")
    assert (outcome.code, outcome.out) == (1, "") and "no event" in outcome.err


def test_the_summary_names_the_project_files_that_were_ignored(lines, tmp_path):
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/settings.json").write_text('{"permissions": {"allow": ["Bash(ls)"]}}')
    expected = ["! ignored: .claude/settings.json: permissions.allow ("]
    assert starts(lines("fake", "Go"), expected) == expected


def test_a_long_list_of_kept_refs_is_cut_short():
    refs = [f"refs/heads/{number}" for number in range(12)]
    first, *_, more = wording.remarks(AgentResult(metadata={"kept_refs": refs}))
    assert first.startswith("kept") and first.endswith("refs/heads/0") and "2 more" in more


def test_the_question_says_which_subagent_asks(user):
    user.script_the_fake("[Subagent('Look', [Shell('ls'), Reply('Seen.')])]")
    terminal = user.in_terminal("run", "fake", "Go", "--mode", "cautious")
    for times in (1, 2):
        terminal.wait_for("Allow?", times)
        terminal.type("y\n")
    assert terminal.finish() == 0
    assert "  ? subagent 1: shell" in re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", terminal.seen.decode())
