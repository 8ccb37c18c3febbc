"""Moonshot's Kimi Code."""

from agent_runtime_kit import ToolKind
from agent_runtime_kit.adapter import WireFormat

from ..preset import Account, AgentTool, Preset, Release
from . import OPENAI

_MOONSHOT = Account(
    key_variable="KIMI_API_KEY",
    url_variable="KIMI_BASE_URL",
    url="https://api.moonshot.ai/v1",
    provider="moonshotai",
    model="kimi-k3",
)
# They need the user or a mode that the user sets, or would go on after the task's last reply.
_WITHHELD = (
    *("AskUserQuestion", "ExitPlanMode", "AgentSwarm", "Skill"),
    *("CreateGoal", "GetGoal", "SetGoalBudget", "UpdateGoal"),
    *("CronCreate", "CronDelete", "CronList"),
)
_OFF = ("REPEAT_BREAKER", "BUILTIN_PRODUCT_SKILLS", "WATCH")
_NEVER = str(2**31 - 1)
_WALL_TIME = r"\AWall time: .*\n"
_SEARCH = AgentTool(ToolKind.READ, paths=("path",), defaults={"path": "."})
_EDIT = AgentTool(ToolKind.EDIT, paths=("path",))

PRESET = Preset(
    kind="kimi-code",
    command=("kimi", "acp"),
    warm_up=("acp",),
    rehearses=True,
    wire=WireFormat.CHAT_COMPLETIONS,
    accounts=(_MOONSHOT, OPENAI),
    release=Release(
        package="@moonshot-ai/kimi-code",
        versions=">=2.12,<2.13",
        install="npm install -g @moonshot-ai/kimi-code@2.12",
    ),
    helpers={"rg": "Install ripgrep, with which Kimi Code searches."},
    environment={
        "KIMI_CODE_HOME": "${home}",
        "KIMI_CODE_CACHE_DIR": "${home}/cache",
        "KIMI_MODEL_NAME": "${model}",
        "KIMI_MODEL_BASE_URL": "${url}",
        "KIMI_MODEL_API_KEY": "${key}",
        "KIMI_MODEL_PROVIDER_TYPE": "openai",
        # The kit compacts the history that the model sees, and the agent's own only grows.
        "KIMI_MODEL_MAX_CONTEXT_SIZE": "100000000",
        "KIMI_MODEL_CAPABILITIES": "image_in,tool_use",
        # The gateway holds a reply while it retries, and while `approve` or a function works.
        "KIMI_CODE_LLM_HEADERS_TIMEOUT_MS": _NEVER,
        "KIMI_SUBAGENT_TIMEOUT_MS": _NEVER,
        "KIMI_DISABLE_TELEMETRY": "1",
        "KIMI_DISABLE_CRON": "1",
        "KIMI_CODE_NO_AUTO_UPDATE": "1",
        # It would run `$SHELL -l` for its PATH, and so the user's profile.
        "SHELL": "/usr/bin/false",
        # A first bash whose input is a socket reads ~/.bashrc in place of BASH_ENV.
        "SHLVL": "1",
        "NODE_COMPILE_CACHE": "${cache}",
        **{f"KIMI_CODE_{name}": "0" for name in _OFF},
    },
    runs_bash=True,
    # It loads `local.toml` and agents from these, even where it does not trust the workspace.
    masks=(".kimi-code", ".agents/agents"),
    tools={
        "Bash": AgentTool(ToolKind.SHELL, command="command", noise=_WALL_TIME),
        "TaskStop": AgentTool(ToolKind.SHELL),
        "TaskList": AgentTool(ToolKind.READ),
        "TaskOutput": AgentTool(ToolKind.READ),
        "Read": AgentTool(ToolKind.READ, paths=("path",)),
        "Glob": _SEARCH,
        "Grep": _SEARCH,
        "Write": _EDIT,
        "Edit": _EDIT,
        "FetchURL": AgentTool(ToolKind.WEB),
        "Agent": AgentTool(ToolKind.SUBAGENT, choices={"run_in_background": (False,)}),
    },
    withheld=_WITHHELD,
    bookkeeping=("TodoList",),
    # After 60 seconds it moves a command to the background, and tells the model not to wait.
    system="The task ends with your last reply, and no notification arrives after that. If you "
    "need the result of a command in the background, wait for it with TaskOutput.",
    # Kimi Code 2.12 has no setting that stops it from reading AGENTS.md files and skills.
    unsaid=(
        r"(?s)\A<system-reminder>\n(# Project information\n|# Skills\n).*",
        r"(?s)\A<system-reminder>\nThe following (new )?AGENTS\.md file.*",
    ),
    compact_at=160_000,
    limitations=(
        "The folders `.kimi-code` and `.agents/agents` are hidden, since it would load them.",
        "Its file tools refuse .env files, SSH keys and files named credentials. Its shell can "
        "read them.",
        "Its subagents run in the foreground.",
    ),
)
