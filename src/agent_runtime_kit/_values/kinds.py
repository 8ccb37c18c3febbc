"""The names of runtimes."""

from enum import StrEnum


class AgentRuntimeKind(StrEnum):
    """The full names of the built-in runtimes. Another package's runtime has a plain string."""

    CLAUDE_AGENT_SDK = "claude-agent-sdk"
    """Claude Code through the Claude Agent SDK, or `claude` for short."""
    CODEX_AGENT_SDK = "codex-agent-sdk"
    """OpenAI Codex through its app-server, or `codex` for short."""
    ANTIGRAVITY_AGENT_SDK = "antigravity-agent-sdk"
    """Google Antigravity through its SDK, or `antigravity` for short."""
    GEMINI_CLI = "gemini-cli"
    """Google's `gemini` program, through the Agent Client Protocol."""
    OPENCODE = "opencode"
    """The `opencode` program, through the Agent Client Protocol."""
    QWEN_CODE = "qwen-code"
    """The `qwen` program, through the Agent Client Protocol."""
    KIMI_CODE = "kimi-code"
    """The `kimi` program, through the Agent Client Protocol."""
    COPILOT_CLI = "copilot-cli"
    """GitHub's `copilot` program, through the Agent Client Protocol."""
    MISTRAL_VIBE = "mistral-vibe"
    """Mistral's `vibe-acp` program, through the Agent Client Protocol."""
    FAKE = "fake"
    """`FakeAgentRuntime`, for tests. It starts no process and calls no model."""

    @classmethod
    def coerce(cls, kind: str) -> "AgentRuntimeKind | str":
        """Return the member for a full or short name, and a third party's name as it is."""
        if not isinstance(kind, str) or not kind.strip():
            raise ValueError(f"A runtime kind is a name such as 'claude', not {kind!r}.")
        return _BY_NAME.get(kind.strip(), kind.strip())

    @property
    def short_name(self) -> str:
        """The name without `-agent-sdk`. `get_runtime` and the command line take either form."""
        return self.removesuffix("-agent-sdk")

    @property
    def adapter_name(self) -> str:
        """The adapter that runs it. A vendor's extra has the same name."""
        is_preset = self is not AgentRuntimeKind.FAKE and self == self.short_name
        return "acp" if is_preset else self.short_name


_BY_NAME = {name: kind for kind in AgentRuntimeKind for name in (kind.value, kind.short_name)}


def runtime_kind_value(kind: str) -> str:
    """Return the form of a kind that appears in events and JSON."""
    return str(AgentRuntimeKind.coerce(kind))
