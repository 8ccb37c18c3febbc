"""What Codex can keep, as data."""

from agent_runtime_kit import AgentRuntimeKind, ToolKind
from agent_runtime_kit.adapter import ADAPTER_FIELDS, AdapterProfile

KIND = AgentRuntimeKind.CODEX_AGENT_SDK

PROFILE = AdapterProfile(
    kind=KIND,
    fields=ADAPTER_FIELDS | {"compact_at", "isolated"},
    package="openai-codex",
    versions=">=0.173.0,<0.174",
    provider="openai",
    tools={
        "exec_command": ToolKind.SHELL,
        "apply_patch": ToolKind.EDIT,
        "view_image": ToolKind.READ,
        # It reads images, reaches only the model's endpoint, and changes none of the task's files.
        "imagegen": ToolKind.READ,
        "web_search": ToolKind.WEB,
    },
    reasoning_efforts=("low", "medium", "high", "xhigh", "max"),
    strict_schema=True,
    steering=True,
    subagents=True,
    kit_runs_mcp=True,
    max_tool_result=32_000,
    limitations=(
        "With approve, only OpenAI has web search: other providers search inside a model call.",
        "Codex refuses the commands that the user's rules in CODEX_HOME forbid.",
        "Denying text that is typed into a running command also ends that command.",
        "A patch or an image that needs a file of over 48 MB ends the run.",
        "A CODEX_HOME with an environments.toml is refused.",
        "In a resumed session, a code-mode script's call of an unavailable tool has no audit.",
        "An AGENTS.md and the subagents' roles in CODEX_HOME reach the model.",
        "A subagent cannot be sent a file or resumed from another task: Codex would read the host.",
        "Goals are off, as they start turns after the answer. So are questions for the user.",
        "Codex's own skills and plugins are off: a task names its skills and MCP servers itself.",
        "Apps are off: they act on the user's accounts from OpenAI's servers, outside any sandbox.",
        "Memories are off, as in Codex's defaults: they carry one task's content into the next.",
    ),
)
