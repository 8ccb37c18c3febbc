"""The conformance suite on the real Gemini CLI."""

from typing import ClassVar

from tests.testing.conformance import acp_agent


class TestGeminiCli(acp_agent.AcpAgent):
    kind = "gemini-cli"
    model_name = "gemini-3.5-flash"
    gaps: ClassVar = {
        "test_subagents_work_side_by_side_in_one_sandbox": "one at a time",
        "test_env_files_are_hidden_unless_they_are_meant_to_be_read": "refuse .env",
    }
