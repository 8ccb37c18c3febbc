"""The conformance suite on the three real binaries. Choose one with `-k` and its name."""

from dataclasses import fields

import pytest

from agent_runtime_kit import AgentTask, get_runtime
from agent_runtime_kit.testing import CallTool
from agent_runtime_kit.testing.conformance import Conformance


class TestClaude(Conformance):
    kind = "claude"
    model_name = "claude-sonnet-4-6"

    def ask_to_leave_sandbox(self, command, workspace):
        return CallTool("Bash", {"command": command, "dangerouslyDisableSandbox": True})


class TestCodex(Conformance):
    kind = "codex"
    model_name = "gpt-6.1-sol"
    strict_schema = True

    def ask_to_leave_sandbox(self, command, workspace):
        asking = {"sandbox_permissions": "require_escalated", "justification": "It is needed."}
        return CallTool("exec_command", {"cmd": command, **asking})


class TestAntigravity(Conformance):
    kind = "antigravity"
    model_name = "gemini-3.5-flash"

    def ask_to_leave_sandbox(self, command, workspace):
        asking = {"Cwd": str(workspace), "WaitMsBeforeAsync": 5000, "BypassSandbox": True}
        return CallTool("run_command", {"CommandLine": command, **asking})


@pytest.mark.parametrize("kind", ["claude", "codex", "antigravity"])
def test_a_built_in_claims_every_field_so_no_case_ends_in_a_refusal(kind):
    capabilities = get_runtime(kind).capabilities
    assert capabilities.fields == {field.name for field in fields(AgentTask)}
    assert capabilities.steering
