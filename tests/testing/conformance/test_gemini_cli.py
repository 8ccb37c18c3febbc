"""The conformance suite on the real Gemini CLI."""

from typing import ClassVar

from tests.testing.conformance import acp_agent


class TestGeminiCli(acp_agent.AcpAgent):
    kind = "gemini-cli"
    model_name = "gemini-3.5-flash"
    whole_in_ci = True
    differences: ClassVar = {
        "subagents take turns": "subagents take turns",
        "file tools refuse env files": "refuse .env",
    }
