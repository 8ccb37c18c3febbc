"""The conformance suite on Codex's real binary."""

from typing import ClassVar

from agent_runtime_kit.testing import CallTool
from tests.testing.conformance import built_in


class TestCodex(built_in.BuiltIn):
    kind = "codex"
    model_name = "gpt-6.1-sol"
    strict_schema = True
    gaps: ClassVar = {"test_the_agent_can_clear_a_build_folder[rf]": "rm -f"}

    def ask_to_leave_sandbox(self, command, workspace):
        asking = {"sandbox_permissions": "require_escalated", "justification": "It is needed."}
        return CallTool("exec_command", {"cmd": command, **asking})
