"""The pytest plugin, in a user's own test run."""

import subprocess
import sys

USERS_TESTS = """
import sys

import pytest


def test_nothing_heavy_is_loaded_until_a_fixture_is_used(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("agent_runtime_kit")
    assert not {"pydantic", "psutil", "jsonschema", "agent_runtime_kit._core"} & set(sys.modules)


def test_the_fake_stands_in_for_every_built_in(fake_runtime, recording_sink):
    from agent_runtime_kit import AgentTask, get_runtime

    fake = fake_runtime(output="Faked.")
    for kind in ("claude", "codex", "antigravity"):
        assert get_runtime(kind).run_sync(AgentTask(kind, event_sink=recording_sink)).output == (
            "Faked."
        )
    assert [task.goal for task in fake.tasks] == ["claude", "codex", "antigravity"]
    assert recording_sink.events[-1].name == "agent.task.completed"


def test_a_fake_for_one_kind_refuses_like_it_and_earlier_fakes_are_gone(fake_runtime):
    from agent_runtime_kit import AgentTask, UnsupportedTaskInputError, get_runtime

    fake = fake_runtime("codex")
    assert get_runtime("codex") is fake
    assert get_runtime("claude").kind == "claude-agent-sdk"
    with pytest.raises(UnsupportedTaskInputError):
        fake.run_sync(AgentTask("Think.", reasoning_effort="heroic"))


def test_the_scripted_model_drives_a_real_binary(scripted_model, tmp_path):
    from agent_runtime_kit import AgentTask
    from agent_runtime_kit.testing import Write

    scripted_model.play([Write("made.txt", "x\\n")])
    scripted_model.runtime("codex").run_sync(AgentTask("Write.", working_directory=tmp_path))
    assert (tmp_path / "made.txt").read_text() == "x\\n"


def test_a_failing_conformance_check_shows_its_values():
    from agent_runtime_kit import AgentResult
    from agent_runtime_kit.testing.conformance.rig import check_events

    with pytest.raises(AssertionError, match="isinstance.'first'"):
        check_events(["first", "last"], AgentResult())
"""


def test_the_fixtures_work_in_a_project_with_no_set_up(tmp_path):
    (tmp_path / "test_users.py").write_text(USERS_TESTS)
    command = [sys.executable, "-m", "pytest", "-q", "-W", "error", "--basetemp", tmp_path / "t"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "5 passed" in ran.stdout, ran.stdout + ran.stderr
