"""GitHub Copilot CLI."""

from agent_runtime_kit import ToolKind
from agent_runtime_kit.adapter import WireFormat

from ..preset import Account, AgentTool, Preset, Release
from . import OPENAI

_OWN_PROVIDER = Account(
    key_variable="COPILOT_PROVIDER_API_KEY",
    url_variable="COPILOT_PROVIDER_BASE_URL",
    url=OPENAI.url,
    provider=OPENAI.provider,
    model=OPENAI.model,
)
_ARGUMENTS = (
    *("--acp", "--allow-all", "--disable-builtin-mcps"),
    *("--excluded-tools", "skill", "lsp", "ask_user"),
)
# A search that passes a hidden file exits with 2, and Copilot CLI then drops all that it has found.
_RIPGREP = """#!/bin/sh
exec 3>&1
said=$("$COPILOT_CLI_RESOLVED_DIST_DIR"/ripgrep/bin/*/rg "$@" 2>&1 >&3)
code=$?
[ -z "$said" ] || printf '%s\\n' "$said" | grep -v 'Permission denied' >&2 || code=0
exit $code
"""
_PATCHED = r"(?m)^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to):\s*(.*\S)"
_SEARCH = AgentTool(ToolKind.READ, paths=("paths",), defaults={"paths": "."})

PRESET = Preset(
    kind="copilot-cli",
    command=("copilot", *_ARGUMENTS),
    warm_up=_ARGUMENTS,
    wire=WireFormat.CHAT_COMPLETIONS,
    accounts=(OPENAI, _OWN_PROVIDER),
    release=Release(
        package="@github/copilot",
        versions=">=1.0.102,<1.1",
        install="npm install -g @github/copilot@1.0.102",
    ),
    environment={
        "HOME": "${home}",
        "COPILOT_HOME": "${home}/.copilot",
        # The program unpacks 235 MB here, unless they are there already.
        "COPILOT_PKG_CACHE_HOME": "${cache}",
        "NODE_COMPILE_CACHE": "${cache}/compiled",
        "COPILOT_PROVIDER_BASE_URL": "${url}",
        "COPILOT_PROVIDER_API_KEY": "${key}",
        "COPILOT_MODEL": "${model}",
        # The kit compacts the history that the model sees, and the agent's own only grows.
        "COPILOT_PROVIDER_MAX_PROMPT_TOKENS": "100000000",
        # "true" would also trust the workspace, and so start its MCP servers.
        "COPILOT_ALLOW_ALL": "1",
        # Its own limit is below the size of the files in which the kit stores long results.
        "COPILOT_LARGE_OUTPUT_THRESHOLD_BYTES": "50000",
        "COPILOT_OFFLINE": "true",
        "COPILOT_AUTO_UPDATE": "false",
        "COPILOT_DISABLE_LOGIN_SHELL_ENV": "1",
        # In a large repository it would build a search index anew for each task.
        "USE_TGREP": "false",
        "USE_BUILTIN_RIPGREP": "false",
    },
    shims={"rg": _RIPGREP},
    runs_bash=True,
    # Over ACP, Copilot CLI 1.0 loads these from an untrusted folder, and ignores `disableAllHooks`.
    masks=(".github/hooks", ".github/agents", ".claude/agents"),
    tools={
        "bash": AgentTool(
            ToolKind.SHELL,
            command="command",
            # It takes BASH_ENV away from its shells.
            command_prefix='. "$TASK_VARIABLES"\n',
            # A turn does not end while an attached command, such as a server, is running.
            defaults={"detach": True},
            failure=r"<shellId: [^\n]* completed with exit code (?!0>)-?\d+>\Z",
            noise=r"(?<=<)shellId: \S+ (?=completed with exit code -?\d+>\Z)",
        ),
        "stop_bash": AgentTool(ToolKind.SHELL),
        "read_bash": AgentTool(ToolKind.READ),
        "list_bash": AgentTool(ToolKind.READ),
        "view": AgentTool(ToolKind.READ, paths=("path",)),
        "glob": _SEARCH,
        "grep": _SEARCH,
        "rg": _SEARCH,
        "create": AgentTool(ToolKind.EDIT, paths=("path",), needs_folder=True),
        "edit": AgentTool(ToolKind.EDIT, paths=("path",)),
        "apply_patch": AgentTool(ToolKind.EDIT, paths=("input",), path_pattern=_PATCHED),
        "task": AgentTool(ToolKind.SUBAGENT),
        "write_agent": AgentTool(ToolKind.SUBAGENT),
    },
    withheld=("fetch_copilot_cli_documentation",),
    bookkeeping=("sql", "read_agent", "list_agents"),
    unprompted=("read_bash", "read_agent"),
    system="The end of your turn ends the task. To wait for a background command, use read_bash.",
    unsaid=(
        # The project's instructions, which it reads despite --no-custom-instructions.
        r"(?s)(?<=</tools>\n)"
        r"(.*(?=<system_notifications>\nThe runtime may send)|.*(?=<session_context>))",
        r"You are \*not\* operating in a sandboxed environment.*\n",
    ),
    limitations=(
        "`.github/hooks`, `.github/agents` and `.claude/agents` are hidden, since the agent would "
        "load them.",
        "It runs in its offline mode, which has no web tools and no GitHub tools.",
        "Its shell tool refuses `pkill`, `killall`, and `kill` without a literal process id.",
    ),
)
