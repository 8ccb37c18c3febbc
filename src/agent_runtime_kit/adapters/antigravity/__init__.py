"""Google Antigravity, through the `google-antigravity` SDK and its bundled harness."""

import os
from collections.abc import Mapping
from typing import Unpack

from agent_runtime_kit.adapter import AdapterRuntime, RuntimeOptions, VendorOptions

from .adapter import AntigravityAdapter
from .login import LoginOptions

__all__ = ["AntigravityAgentRuntime"]


class AntigravityAgentRuntime(AdapterRuntime):
    """Runs tasks on the Gemini API, or on Vertex AI with `vertex`, `project` or `location`."""

    def __init__(
        self,
        *,
        api_key: str | None = None,
        data_dir: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        vertex: bool | None = None,
        project: str | None = None,
        location: str | None = None,
        **options: Unpack[RuntimeOptions],
    ) -> None:
        login = LoginOptions(VendorOptions.of(api_key, data_dir, env), vertex, project, location)
        super().__init__(AntigravityAdapter(login), **options)
