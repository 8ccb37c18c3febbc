"""The conformance suite on Antigravity's real binary."""

from typing import ClassVar

from agent_runtime_kit.testing import CallTool
from tests.testing.conformance import built_in


class TestAntigravity(built_in.BuiltIn):
    kind = "antigravity"
    model_name = "gemini-3.5-flash"
    gaps: ClassVar = {"test_calls_that_only_read_run_in_parallel": "one at a time"}

    def ask_to_leave_sandbox(self, command, workspace):
        asking = {"Cwd": str(workspace), "WaitMsBeforeAsync": 5000, "BypassSandbox": True}
        return CallTool("run_command", {"CommandLine": command, **asking})
