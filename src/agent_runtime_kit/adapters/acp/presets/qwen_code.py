"""Alibaba's Qwen Code."""

from agent_runtime_kit import ToolKind
from agent_runtime_kit.adapter import WireFormat

from ..preset import Account, AgentTool, Preset, Release
from . import OPENAI

_DASHSCOPE = Account(
    key_variable="DASHSCOPE_API_KEY",
    url="https://dashscope.aliyuncs.com/compatible-mode/v1",
    model="qwen3-coder-plus",
)
# They ask the user, leave the workspace, outlast the task or act on the agent's own history.
_WITHHELD = (
    *("ask_user_question", "enter_plan_mode", "exit_plan_mode", "skill", "report_findings"),
    *("enter_worktree", "exit_worktree", "list_agents", "send_message", "read_mcp_resource"),
    *("monitor", "get_goal", "update_goal", "get_context_remaining", "prune_tool_result"),
)
_SETTINGS = {
    # With this no folder is trusted, so the workspace's `.env` is not loaded.
    "security": {"auth": {"selectedType": "openai"}, "folderTrust": {"enabled": True}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {
        "gitCoAuthor": {"commit": False, "pr": False},
        **dict.fromkeys(("enableAutoUpdate", "chatRecording", "preventSystemSleep"), False),
    },
    "model": {
        "catalogRefresh": False,
        "maxToolCallsPerTurn": 0,
        "generationConfig": {
            # The gateway holds a reply while it retries, and while `approve` or a function works.
            "timeout": 2**31 - 1,
            "streamIdleTimeoutMs": 0,
            # The kit compacts the history that the model sees, and the agent's own only grows.
            "contextWindowSize": 100_000_000,
            "modalities": {"image": True},
        },
    },
    "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False},
    "ui": {"enableFollowupSuggestions": False},
    "experimental": dict.fromkeys(("artifact", "cron", "emitToolUseSummaries"), False),
    "tools": {
        # With a search for tools, calls would hide from the gate inside `tool_call`.
        "toolSearch": {"enabled": False},
        "shell": {"enableInteractiveShell": False},
        "disabled": _WITHHELD,
    },
}
_ARGUMENTS = ("--acp", "--safe-mode")
_SEARCH = AgentTool(ToolKind.READ, paths=("path",), defaults={"path": "."})
_READ = AgentTool(ToolKind.READ, paths=("file_path",))
_EDIT = AgentTool(ToolKind.EDIT, paths=("file_path",))

PRESET = Preset(
    kind="qwen-code",
    command=("qwen", *_ARGUMENTS),
    warm_up=_ARGUMENTS,
    rehearses=True,
    wire=WireFormat.CHAT_COMPLETIONS,
    accounts=(_DASHSCOPE, OPENAI),
    release=Release(
        package="@qwen-code/qwen-code",
        versions=">=0.35,<0.36",
        install="npm install -g @qwen-code/qwen-code@0.35",
    ),
    environment={
        "QWEN_HOME": "${home}",
        "OPENAI_BASE_URL": "${url}",
        "OPENAI_API_KEY": "${key}",
        "OPENAI_MODEL": "${model}",
        "QWEN_CODE_NO_RELAUNCH": "1",
        "QWEN_STREAM_MAX_LIFETIME_MS": "0",
        "QWEN_DISABLE_AUTO_TITLE": "1",
        "QWEN_CODE_DISABLE_PRECONNECT": "1",
        "NODE_COMPILE_CACHE": "${cache}",
    },
    runs_bash=True,
    files={"settings.json": _SETTINGS},
    # Qwen Code 0.35 rewrites a workspace's settings, even where it does not apply them.
    masks=(".qwen",),
    tools={
        "run_shell_command": AgentTool(
            ToolKind.SHELL,
            command="command",
            # Qwen Code 0.35 takes a leading `sh -c` off, and refuses a leading `sleep`.
            command_prefix=":\n",
            noise=r"\nProcess Group PGID: \d+",
        ),
        "task_stop": AgentTool(ToolKind.SHELL),
        "read_file": _READ,
        "zoom_image": _READ,
        "glob": _SEARCH,
        "grep_search": _SEARCH,
        "write_file": _EDIT,
        "edit": _EDIT,
        "notebook_edit": AgentTool(ToolKind.EDIT, paths=("notebook_path",)),
        "web_fetch": AgentTool(ToolKind.WEB),
        "agent": AgentTool(
            ToolKind.SUBAGENT,
            defaults={"run_in_background": False},
            # A fork runs in the background, and `codex` and `claude-code` run past the gate.
            choices={
                "run_in_background": (False,),
                "subagent_type": ("general-purpose", "Explore"),
            },
        ),
    },
    withheld=_WITHHELD,
    unsaid=(
        r"(?s)\A<system-reminder>\n(The following skills are|Effective permissions) .*",
        r'(?m)^- "(claude-code|codex|review-agent|statusline-setup)": .*\n',
        r"(?m)^(# Outside of Sandbox\n|Interaction mode reminder: ).*",
    ),
    compact_at=160_000,
    limitations=(
        "A `.qwen` folder is hidden, since Qwen Code would rewrite its settings.",
        "It holds up to 64 MB of a command's output, and a flood takes about 700 MB of memory.",
        "Its subagents run in the foreground, and none is a fork of the conversation.",
    ),
)
