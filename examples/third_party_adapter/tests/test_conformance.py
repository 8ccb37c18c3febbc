import pytest

from agent_runtime_kit.testing.conformance import Conformance


class TestTinyAgent(Conformance):
    kind = "x-tiny-agent"
    model_name = "claude-sonnet-4-6"
    has_process = False

    @pytest.fixture
    def runtime_options(self, model):
        return {"api_key": "a-made-up-key", "base_url": model.url}
