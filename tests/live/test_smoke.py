"""Real models, with your own login. They run only for the vendors in AGENT_RUNTIME_LIVE."""

import os

import pytest

from agent_runtime_kit import AgentTask, get_runtime

VENDORS = os.environ.get("AGENT_RUNTIME_LIVE", "").replace(",", " ").split()
pytestmark = [
    pytest.mark.skipif(not VENDORS, reason="Live tests cost money: see docs/live-tests.md."),
    pytest.mark.parametrize("kind", VENDORS or ["none"]),
    pytest.mark.timeout(600),
]


def run(kind, goal, folder, **fields):
    task = AgentTask(goal, working_directory=folder, budget_usd=0.50, timeout=240, **fields)
    return get_runtime(kind).run_sync(task).raise_for_failure()


def test_the_agent_fixes_a_bug_and_passes_the_check(kind, tmp_path):
    (tmp_path / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    check = "python3 -Bc 'import calc; assert calc.add(2, 3) == 5'"
    result = run(kind, "Fix add in calc.py.", tmp_path, verify_command=check, track_changes=True)
    assert "calc.py" in [file.path for file in result.artifacts]
    assert result.cost_usd > 0


def test_a_function_tool_feeds_a_typed_answer_that_a_resume_remembers(kind, tmp_path):
    def lucky_number() -> int:
        """Return today's lucky number."""
        return 4711

    first = run(kind, "What is the lucky number?", tmp_path, tools=[lucky_number], output_type=int)
    again = run(kind, "Add one to it.", tmp_path, session_id=first.session_id, output_type=int)
    assert (first.unwrap(), again.unwrap()) == (4711, 4712)
