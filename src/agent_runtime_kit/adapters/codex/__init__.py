"""OpenAI Codex, through its app-server."""

from .runtime import CodexAgentRuntime

__all__ = ["CodexAgentRuntime"]
