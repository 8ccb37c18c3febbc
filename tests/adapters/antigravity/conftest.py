import os

import pytest

from agent_runtime_kit import AgentTask
from agent_runtime_kit.testing import ScriptedModel


@pytest.fixture(autouse=True)
def no_real_login(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("GEMINI_", "GOOGLE_", "CLOUDSDK_", "ANTIGRAVITY_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return (tmp_path / "workspace").resolve()


@pytest.fixture
def run(model, workspace):
    """Play steps on the real harness. `options` are the runtime's, and the rest is the task's."""

    def play(*steps, goal="Work.", options=None, **fields):
        model.play(steps[0] if steps and callable(steps[0]) else steps)
        task = AgentTask(goal, **{"working_directory": workspace, "timeout": 60, **fields})
        return model.runtime("antigravity", **(options or {})).run_sync(task)

    return play
