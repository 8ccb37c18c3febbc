"""Subagents, compaction, checks and a change of runtime, live and in a journal's report."""

import re

import pytest

from agent_runtime_kit import FakeAgentRuntime
from agent_runtime_kit._values.events import Verified
from agent_runtime_kit._values.result import AgentResult
from agent_runtime_kit.cli import wording
from agent_runtime_kit.testing import Fail, FullWindow, Reply, Shell, Subagent, override_runtime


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
