"""Mistral Vibe."""

from agent_runtime_kit import ToolKind
from agent_runtime_kit.adapter import WireFormat

from ..preset import Account, AgentTool, Preset, Release, Script
from . import OPENAI

_MISTRAL = Account(
    key_variable="MISTRAL_API_KEY",
    url="https://api.mistral.ai/v1",
    provider="mistral",
    model="mistral-medium-latest",
)
# The workspace stays untrusted, so none of its settings, hooks, plugins or AGENTS.md files load.
_CONFIG = """
active_model = "kit"
bypass_tool_permissions = true
disabled_skills = ["*"]
enable_background_processes = false
enable_connectors = false
enable_telemetry = false
enable_update_checks = false
enable_auto_update = false
file_watcher_for_autocomplete = false
experiments.enable = false
session_logging.generate_titles = false
# It prefers zsh, which does not read BASH_ENV.
tools.bash.shell = "bash"
# The gateway holds a reply while it retries, and while `approve` or a function works.
api_timeout = 2e6
api_stream_idle_timeout = 0

[[providers]]
name = "kit"
api_base = "${url}"
api_key_env_var = "VIBE_GATEWAY_KEY"

[[models]]
name = "${model}"
provider = "kit"
alias = "kit"
supports_images = true
# The kit compacts the history that the model sees, and the agent's own only grows.
auto_compact_threshold = 100_000_000
"""
# Vibe 3.0 has subagents only inside `run_typescript`, whose code could call any tool past the gate.
_DELEGATE = Script(
    description="Give a job to a subagent that has your tools and none of your conversation. The "
    "call returns when the subagent has ended, and its report follows as a notification.",
    parameters={
        "type": "object",
        "properties": {"prompt": {"type": "string", "description": "All that it needs to know."}},
        "required": ["prompt"],
    },
    through=("run_typescript", "code"),
    code="""async function main() {
  const name = ${call.id};  // Random numbers are the same in each program.
  await tools.agents.spawn({name, message: ${prompt}});
  for (let seconds = 0.2; ; seconds = Math.min(seconds * 1.2, 5)) {
    await tools.self.sleep({seconds});
    const agent = (await tools.agents.list({})).agents.find(each => each.name === name);
    if (agent.status === "failed") throw new Error(agent.error);
    if (agent.status === "idle") return "The subagent has ended.";
  }
}""",
)
# Vibe searches only with its shell, which a task may rule out.
_SEARCH = Script(
    description="Search the files below a path. It returns the first 200 lines that match.",
    parameters={
        "type": "object",
        "properties": {
            "pattern": {"type": "string", "description": "A regular expression, as for grep -E."},
            "path": {"type": "string", "description": "By default the working directory."},
        },
        "required": ["pattern"],
    },
    # `command -p` passes over the workspace's own programs.
    code="""command -p grep -E -e ${pattern} /dev/null; [ $? = 1 ] || exit 2
command -p ls -d -- ${path} >/dev/null || exit 2
found=$(command -p grep -rnHIsE -D skip --exclude-dir={.git,.venv,node_modules} \\
  -e ${pattern} -- ${path} | command -p head -n 200 | command -p cut -c -300)
printf '%s\\n' "${found:-No matches.}"
""",
)
_ERROR = r'\A\{"result":\{"type":"error"'

PRESET = Preset(
    kind="mistral-vibe",
    command=("vibe-acp",),
    wire=WireFormat.CHAT_COMPLETIONS,
    accounts=(_MISTRAL, OPENAI),
    release=Release(
        package="mistral-vibe",
        versions=">=3.0,<3.1",
        # In the sandbox it cannot write bytecode, and would compile itself at each start.
        install="uv tool install --compile-bytecode 'mistral-vibe==3.0.*'",
    ),
    environment={
        # Before its first command it runs a login shell, and so the profile in this folder.
        "HOME": "${home}",
        "VIBE_HOME": "${home}/.vibe",
        "VIBE_GATEWAY_KEY": "${key}",
        "VIBE_TEST_DISABLE_KEYRING": "1",
        # The task's values of these are for its commands, and not for the agent's own Python.
        **dict.fromkeys(("PYTHONPATH", "PYTHONHOME"), ""),
        # It overrides these in its shells. Named here, they get the task's values back.
        **dict.fromkeys(("CI", "TERM", "LC_ALL", "LC_CTYPE"), ""),
    },
    runs_bash=True,
    files={".vibe/config.toml": _CONFIG},
    tools={
        "bash": AgentTool(
            ToolKind.SHELL,
            command="command",
            failure=rf'{_ERROR}|"returncode": ?-?[1-9]|"timed_out": ?true',
            noise=r"(?<=/tool-results/bash-)call_\w+",
        ),
        "read_file": AgentTool(ToolKind.READ, paths=("path",), failure=_ERROR),
        "grep": AgentTool(ToolKind.READ, paths=("path",), defaults={"path": "."}, script=_SEARCH),
        "write_file": AgentTool(ToolKind.EDIT, paths=("path",), failure=_ERROR),
        "edit": AgentTool(ToolKind.EDIT, paths=("file_path",), failure=_ERROR),
        "task": AgentTool(ToolKind.SUBAGENT, script=_DELEGATE, failure=_ERROR),
    },
    withheld=("run_typescript", "search_tool_functions", "skill", "cron"),
    bookkeeping=("todo", "unified_harness_scratchpad", "wait"),
    # All that it says of the tools that are withheld.
    unsaid=(
        r" Find relevant skills with the `skill` tool.*",
        r"(?ms)^## (Using tool functions via run_typescript|Available Skills|Current time)$.*?"
        r"(?=^## |^You are Mistral Vibe)",
        r"Use the available functions in `tools\.agents`.*(?=Each child has)| Spawn admits .*",
        r"(?s)\n### Searchable connector groups\n.*",
    ),
    compact_at=160_000,
    limitations=(
        "Its `run_typescript` tool is withheld, since the gate cannot see what the code calls. "
        "Subagents are offered as a `task` tool in its place.",
        "It has no web tool. Its `grep` tool is the kit's, since it has none for searching.",
        "It stops a command after 300 seconds at most, and writes no file over 64,000 bytes.",
        "It writes each step to a journal in the temp folder, so a full disk there ends the run.",
    ),
)
