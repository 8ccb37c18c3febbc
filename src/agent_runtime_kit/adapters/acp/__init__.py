"""Any agent that speaks the Agent Client Protocol, inside the sandbox and behind the gateway."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Unpack
from urllib.parse import urlsplit

from agent_runtime_kit import RuntimeAvailability
from agent_runtime_kit.adapter import (
    AdapterRuntime,
    LoginProblem,
    RuntimeOptions,
    VendorOptions,
    WireFormat,
)

from .adapter import AcpAdapter
from .catalog import named_preset, preset_for_command
from .formats import FORMATS
from .preset import Account, AgentTool, Preset, Release, Script, Template

__all__ = ["Account", "AcpAgentRuntime", "AgentTool", "Preset", "Release", "Script"]


class AcpAgentRuntime(AdapterRuntime):
    """Runs the agent of a `preset`, or one that has none by its `command`.

    `wire`, `environment` and `files` go with `command`, and mean what they do in a `Preset`.
    """

    def __init__(
        self,
        *,
        preset: Preset | str | None = None,
        command: Sequence[str] | None = None,
        wire: WireFormat | str | None = None,
        environment: Mapping[str, Template] | None = None,
        files: Mapping[str, Template] | None = None,
        api_key: str | None = None,
        base_url: str | None = None,
        data_dir: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        **options: Unpack[RuntimeOptions],
    ) -> None:
        if preset is None and command is not None:
            preset = preset_for_command(command, wire, environment, files)
        elif preset is None or (command, wire, environment, files) != (None,) * 4:
            raise ValueError("Give either preset, or command with wire, environment and files.")
        elif isinstance(preset, str):
            preset = named_preset(preset)
        if preset.wire not in FORMATS:
            raise ValueError(
                f"wire is {preset.wire}, which is not supported. Use {' or '.join(FORMATS)}."
            )
        if base_url is not None and urlsplit(base_url).scheme not in ("http", "https"):
            raise ValueError("base_url is not an HTTP URL. Start it with http:// or https://.")
        given = VendorOptions.of(api_key, data_dir, env)
        self._acp = AcpAdapter(preset, given, base_url)
        super().__init__(self._acp, **options)

    def availability(self) -> RuntimeAvailability:
        """As on any runtime, with the agent's `program` and `program_version` in `metadata`."""
        state = super().availability()
        with suppress(LoginProblem):
            if program := self._acp.login().program:
                found = {"program": str(program.files[-1]), "program_version": program.version}
                return replace(state, metadata={**state.metadata, **found})
        return state
