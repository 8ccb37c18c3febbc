"""OpenAI Codex, through its app-server."""

from collections.abc import Mapping
from pathlib import Path
from typing import Unpack

from agent_runtime_kit.adapter import AdapterRuntime, RuntimeOptions, VendorOptions

from .adapter import CodexAdapter

__all__ = ["CodexAgentRuntime"]


class CodexAgentRuntime(AdapterRuntime):
    """Runs tasks on OpenAI Codex.

    `data_dir` becomes the `CODEX_HOME` of Codex's process, and `env` adds to its variables.
    """

    def __init__(
        self,
        *,
        api_key: str | None = None,
        data_dir: str | Path | None = None,
        env: Mapping[str, str] | None = None,
        **options: Unpack[RuntimeOptions],
    ) -> None:
        super().__init__(CodexAdapter(VendorOptions.of(api_key, data_dir, env)), **options)
