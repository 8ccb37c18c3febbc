"""Finds a preset by its kind, or makes one for an agent that has none."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec

from agent_runtime_kit.adapter import WireFormat

from .preset import Preset, Template
from .presets import OPENAI, gemini_cli


def named_preset(kind: str) -> Preset:
    folder, name = f"{__package__}.presets", kind.replace("-", "_")
    if not (name.isidentifier() and find_spec(f"{folder}.{name}")):
        raise ValueError(f"There is no preset {kind!r}. Give a Preset, or the agent's command.")
    preset: Preset = import_module(f"{folder}.{name}").PRESET
    return preset


def preset_for_command(
    command: Sequence[str],
    wire: WireFormat | str | None,
    environment: Mapping[str, Template] | None,
    files: Mapping[str, Template] | None,
) -> Preset:
    if isinstance(command, str) or not command:
        raise ValueError(
            "command must be a list of a program and its arguments, such as ['my-agent', '--acp']."
        )
    wire = WireFormat(wire or WireFormat.CHAT_COMPLETIONS)
    account = gemini_cli.ACCOUNT if wire is WireFormat.GEMINI else replace(OPENAI, model=None)
    usual = {account.key_variable: "${key}", str(account.url_variable): "${url}"}
    return Preset(
        kind="acp",
        command=tuple(map(str, command)),
        wire=wire,
        accounts=(account,),
        environment={**usual, **(environment or {})},
        files=dict(files or {}),
    )
