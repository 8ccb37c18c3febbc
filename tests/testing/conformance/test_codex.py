"""The conformance suite on Codex's real binary."""

from agent_runtime_kit.testing import CallTool
from tests.testing.conformance import built_in


class TestCodex(built_in.BuiltIn):
    kind = "codex"
    model_name = "gpt-6.1-sol"
    strict_schema = True

    def ask_to_leave_sandbox(self, command, workspace):
        asking = {"sandbox_permissions": "require_escalated", "justification": "It is needed."}
        return CallTool("exec_command", {"cmd": command, **asking})
