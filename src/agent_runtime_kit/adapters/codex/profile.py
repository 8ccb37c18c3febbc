"""What Codex can keep, as data."""

from agent_runtime_kit import AgentRuntimeKind, ToolKind
from agent_runtime_kit.adapter import ADAPTER_FIELDS, AdapterProfile

KIND = AgentRuntimeKind.CODEX_AGENT_SDK

PROFILE = AdapterProfile(
    kind=KIND,
    fields=ADAPTER_FIELDS,
    package="openai-codex",
    versions=">=0.173.0,<0.174",
    provider="openai",
    tools={
        "exec_command": ToolKind.SHELL,
        "apply_patch": ToolKind.EDIT,
        "view_image": ToolKind.READ,
        "web_search": ToolKind.WEB,
    },
    reasoning_efforts=("low", "medium", "high", "xhigh", "max"),
    strict_schema=True,
    steering=True,
    limitations=(
        "Subagents are off in every mode.",
        "Web search runs at OpenAI, out of approve's reach, so a task with approve has none.",
        "A confined agent cannot create .git, .codex, .agents or .aws at the top of a writable "
        "folder, and a task is refused if one of these is a link.",
        "A writable, hidden or git path with *, ?, [ or ] in it is refused, unless that is in the "
        "workspace's own path.",
        "Codex refuses commands with `rm -f`, and those that the user's rules forbid.",
        "A hidden path that first appears while a task runs is hidden from the next task on.",
        "In a resumed session, a script's call of a tool that is not on offer has no audit.",
        "An AGENTS.md in CODEX_HOME reaches the model.",
    ),
)
