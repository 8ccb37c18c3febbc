"""The conformance suite on the three real binaries. Choose one with `-k` and its name."""

from dataclasses import fields
from typing import ClassVar

import pytest

from agent_runtime_kit import AgentTask, get_runtime
from agent_runtime_kit.testing import CallTool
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


class TestClaude(BuiltIn):
    kind = "claude"
    model_name = "claude-sonnet-4-6"
    gaps: ClassVar = {
        "test_a_final_fault_gets_no_second_request[400]": "whatever max_retries says",
        "test_a_final_fault_gets_no_second_request[404]": "whatever max_retries says",
    }

    def ask_to_leave_sandbox(self, command, workspace):
        return CallTool("Bash", {"command": command, "dangerouslyDisableSandbox": True})


class TestCodex(BuiltIn):
    kind = "codex"
    model_name = "gpt-6.1-sol"
    strict_schema = True
    gaps: ClassVar = {"test_the_agent_can_clear_a_build_folder[rf]": "rm -f"}

    def ask_to_leave_sandbox(self, command, workspace):
        asking = {"sandbox_permissions": "require_escalated", "justification": "It is needed."}
        return CallTool("exec_command", {"cmd": command, **asking})


class TestAntigravity(BuiltIn):
    kind = "antigravity"
    model_name = "gemini-3.5-flash"
    gaps: ClassVar = {
        "test_a_final_fault_gets_no_second_request[refusal]": "model call may start",
        "test_a_final_fault_gets_no_second_request[output-limit]": "model call may start",
    }
    gaps_are_races = True

    def ask_to_leave_sandbox(self, command, workspace):
        asking = {"Cwd": str(workspace), "WaitMsBeforeAsync": 5000, "BypassSandbox": True}
        return CallTool("run_command", {"CommandLine": command, **asking})


@pytest.mark.parametrize("kind", ["claude", "codex", "antigravity"])
def test_a_built_in_claims_every_field_so_no_case_ends_in_a_refusal(kind):
    capabilities = get_runtime(kind).capabilities
    assert capabilities.fields == {field.name for field in fields(AgentTask)}
    assert capabilities.steering
