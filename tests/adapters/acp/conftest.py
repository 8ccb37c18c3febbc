import os

import pytest

from agent_runtime_kit.testing import ScriptedModel
from tests.testing.conformance.acp_agent import require


@pytest.fixture
def model(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in list(os.environ):
        if name.startswith(("XDG_", "OPENAI_", "GEMINI_", "GOOGLE_")) or "_proxy" in name.lower():
            monkeypatch.delenv(name)
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def workspace(tmp_path):
    (folder := tmp_path / "workspace").mkdir()
    return folder


@pytest.fixture
def gemini(model):
    require("gemini-cli")
    return model.runtime("gemini-cli")
