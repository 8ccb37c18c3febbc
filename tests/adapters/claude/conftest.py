import json
import os

import pytest

from agent_runtime_kit import AgentTask
from agent_runtime_kit.testing import ScriptedModel


@pytest.fixture(autouse=True)
def no_real_login(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "CLAUDE_")):
            monkeypatch.delenv(name)


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path / "workspace"
    folder.mkdir()
    return folder


@pytest.fixture
def run(model, workspace):
    """Play steps on the real binary. `options` are the runtime's, and the rest is the task's."""

    def play(*steps, goal="Work.", options=None, **fields):
        model.play(steps)
        task = AgentTask(goal, **{"working_directory": workspace, "timeout": 60, **fields})
        return model.runtime("claude", **(options or {})).run_sync(task)

    return play


@pytest.fixture
def save():
    def write(file, content):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content))
        return file

    return write
