import pytest

from agent_runtime_kit.testing import ScriptedModel
from tests.gateway.agent import Agent


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def agent(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Agent(model.url)
