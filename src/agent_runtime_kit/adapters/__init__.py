"""The built-in runtimes. None loads its vendor's SDK before a task needs it."""

from typing import TYPE_CHECKING

from .._lazy import lazy_exports

if TYPE_CHECKING:
    from .antigravity import AntigravityAgentRuntime
    from .claude import ClaudeAgentRuntime
    from .codex import CodexAgentRuntime
    from .fake import FakeAgentRuntime
else:
    __getattr__, __dir__ = lazy_exports(
        __name__,
        {
            ".antigravity": "AntigravityAgentRuntime",
            ".claude": "ClaudeAgentRuntime",
            ".codex": "CodexAgentRuntime",
            ".fake": "FakeAgentRuntime",
        },
    )

__all__ = ["AntigravityAgentRuntime", "ClaudeAgentRuntime", "CodexAgentRuntime", "FakeAgentRuntime"]
