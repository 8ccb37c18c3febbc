import pytest

from agent_runtime_kit.testing.conformance import Conformance


class TestTinyAgent(Conformance):
    kind = "x-tiny-agent"
    model_name = "claude-sonnet-4-6"
    has_process = False

    @pytest.fixture
    def runtime_options(self, model):
        return {"api_key": "a-made-up-key", "base_url": model.url}

    async def test_a_blank_key_is_refused_and_a_pasted_one_works(self, rig):
        """A case of your own gets the same rig."""
        with pytest.raises(ValueError, match="api_key"):
            rig.runtime(api_key=" ")
        await rig.done(on=rig.runtime(api_key="a-pasted-key\n"))
        assert rig.request.api_key == "a-pasted-key"
