"""What an agent can do behind the gateway, as data."""

from agent_runtime_kit import ToolKind
from agent_runtime_kit.adapter import ADAPTER_FIELDS, AdapterProfile

from .preset import Preset

_LIMITATIONS = (
    "It takes an API key, and not the agent's own saved login.",
    "Every task needs the sandbox, even one with no shell, unless it has full access and network.",
    "Subagents and the agent's side calls use the task's model.",
    "The kit compacts at compact_at or the preset's default, and a context overflow ends the run.",
)
_WITHOUT_A_PRESET = (
    "The agent's tools are all of the kind other, so lists of kinds and command rules are refused.",
    "The workspace's settings, plugins and hooks for the agent are confined, but they do run.",
)


def profile_of(preset: Preset) -> AdapterProfile:
    tools = {name: tool.kind for name, tool in (preset.tools or {}).items()}
    unknown = _WITHOUT_A_PRESET if preset.tools is None else ()
    return AdapterProfile(
        kind=preset.kind,
        fields=ADAPTER_FIELDS | {"isolated", "compact_at"},
        package="agent-client-protocol",
        versions=">=1.2,<2",
        tools=tools,
        reasoning_efforts=("minimal", "low", "medium", "high"),
        steering=True,
        subagents=ToolKind.SUBAGENT in tools.values(),
        runs_in_sandbox=True,
        kit_runs_mcp=True,
        max_tool_result=32_000,
        limitations=(*_LIMITATIONS, *unknown, *preset.limitations),
    )
