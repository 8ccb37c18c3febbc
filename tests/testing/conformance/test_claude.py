"""The conformance suite on Claude's real binary."""

from typing import ClassVar

from agent_runtime_kit.testing import CallTool
from tests.testing.conformance import built_in


class TestClaude(built_in.BuiltIn):
    kind = "claude"
    model_name = "claude-sonnet-4-6"
    gaps: ClassVar = {
        "test_a_final_fault_gets_no_second_request[400]": "whatever max_retries says",
        "test_a_final_fault_gets_no_second_request[404]": "whatever max_retries says",
    }

    def ask_to_leave_sandbox(self, command, workspace):
        return CallTool("Bash", {"command": command, "dangerouslyDisableSandbox": True})
