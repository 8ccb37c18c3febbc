"""Claude Code, through the Claude Agent SDK."""

from collections.abc import Mapping
from pathlib import Path
from typing import Unpack

from agent_runtime_kit.adapter import AdapterRuntime, RuntimeOptions, VendorOptions

from .adapter import ClaudeAdapter


class ClaudeAgentRuntime(AdapterRuntime):
    """Runs tasks on the binary that `claude-agent-sdk` bundles.

    `api_key` rules out every other login. `data_dir` holds the sessions, and is Claude's own
    folder by default. `env` is for the binary: the agent's shell never sees it.
    """

    def __init__(
        self,
        *,
        api_key: str | None = None,
        data_dir: str | Path | None = None,
        env: Mapping[str, str] | None = None,
        **options: Unpack[RuntimeOptions],
    ) -> None:
        super().__init__(ClaudeAdapter(VendorOptions.of(api_key, data_dir, env)), **options)


__all__ = ["ClaudeAgentRuntime"]
