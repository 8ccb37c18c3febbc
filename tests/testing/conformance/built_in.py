"""What the conformance runs of the three real binaries share."""

from dataclasses import fields
from typing import ClassVar

import pytest

from agent_runtime_kit import AgentTask, get_runtime
from agent_runtime_kit.testing.conformance import Conformance


class BuiltIn(Conformance):
    gaps: ClassVar[dict[str, str]] = {}
    """Cases that the binary fails in mid-run, too late for a refusal. Each names its limitation."""
    gaps_are_races = False

    @pytest.fixture(autouse=True)
    def expect_stated_gaps(self, request):
        if words := self.gaps.get(request.node.name):
            limitations = get_runtime(self.kind).capabilities.limitations
            (stated,) = (sentence for sentence in limitations if words in sentence)
            strict = not self.gaps_are_races
            request.applymarker(
                pytest.mark.xfail(reason=stated, raises=AssertionError, strict=strict)
            )

    def test_every_field_is_claimed_so_no_case_ends_in_a_refusal(self):
        capabilities = get_runtime(self.kind).capabilities
        assert capabilities.fields == {field.name for field in fields(AgentTask)}
        assert capabilities.steering

    async def test_field_case_a_blank_key_is_refused_and_a_pasted_one_works(self, rig):
        for blank in ("", " \n"):
            with pytest.raises(ValueError, match="api_key"):
                rig.runtime(api_key=blank)
        await rig.done(on=rig.runtime(api_key="a-pasted-key\n"))
        assert rig.request.api_key == "a-pasted-key"
