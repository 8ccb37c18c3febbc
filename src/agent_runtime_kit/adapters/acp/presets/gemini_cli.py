"""Google's Gemini CLI."""

from agent_runtime_kit import ToolKind
from agent_runtime_kit.adapter import WireFormat

from ..preset import Account, AgentTool, Preset, Release

ACCOUNT = Account(
    key_variable="GEMINI_API_KEY",
    url_variable="GOOGLE_GEMINI_BASE_URL",
    url="https://generativelanguage.googleapis.com",
    provider="google",
    model="gemini-3.8-flash",
)

# The workspace stays untrusted, so none of its settings, hooks, agents or GEMINI.md files load.
_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "general": {
        "maxAttempts": 1,
        "enableAutoUpdate": False,
        "plan": {"enabled": False},
        "topicUpdateNarration": False,
    },
    "privacy": {"usageStatisticsEnabled": False},
    "advanced": {"ignoreLocalEnv": True},
    # The gateway holds a reply while it retries, and while `approve` or a function works.
    "model": {"disableLoopDetection": True, "requestTimeoutMs": 2**31 - 1},
    # The sandbox decides what the file tools reach.
    "context": {"includeDirectories": ["/"], "includeDirectoryTree": False},
    "tools": {"shell": {"enableInteractiveShell": False}},
    "skills": {"enabled": False},
    "hooksConfig": {"enabled": False},
}
# Without it, a subagent's calls are denied.
_POLICY = '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 900\n'
# Node loads this first. It mends two faults that Gemini CLI 0.72 has over ACP.
_WORKAROUNDS = """
// Whatever the policy says, a subagent asks before git, rm, a redirection or the edit of a build
// file, and waits for ever, since the question is never sent. The call has passed the kit's gate.
const { prototype } = require("node:events"), { emit } = prototype;
prototype.emit = function (type, ...rest) {
  for (const { status, correlationId } of type === "tool-calls-update" ? rest[0].toolCalls : []) {
    const yes = { correlationId, confirmed: true, outcome: "proceed_once" };
    const answer = () => this.emit("tool-confirmation-response", yes);
    if (status === "awaiting_approval") setImmediate(answer);
  }
  return emit.call(this, type, ...rest);
};
// It sends up to 16 MB of a command's output to the model, or gives up since that does not fit.
const limit = "MAX_CHILD_PROCESS_BUFFER_SIZE = 16 * 1024 * 1024";
require("node:module").registerHooks?.({
  load(url, context, next) {
    const loaded = next(url, context), { source } = loaded;
    const at = Buffer.isBuffer(source) ? source.indexOf(limit) : -1;
    if (at >= 0) source.write(limit.replace("16 * 1024", "64").padEnd(limit.length), at);
    return loaded;
  },
});
"""
_ARGUMENTS = ("--acp", "--model", "${model}", "--policy", "${home}/policy.toml")
_SEARCH = AgentTool(ToolKind.READ, paths=("dir_path",), defaults={"dir_path": "."})
_EDIT = AgentTool(ToolKind.EDIT, paths=("file_path",))

PRESET = Preset(
    kind="gemini-cli",
    command=("gemini", *_ARGUMENTS),
    warm_up=_ARGUMENTS,
    wire=WireFormat.GEMINI,
    accounts=(ACCOUNT,),
    release=Release(
        package="@google/gemini-cli",
        versions=">=0.72,<0.73",
        install="npm install -g @google/gemini-cli@0.72",
    ),
    environment={
        "GEMINI_CLI_HOME": "${home}",
        "GOOGLE_GEMINI_BASE_URL": "${url}",
        "GEMINI_API_KEY": "${key}",
        "GEMINI_CLI_NO_RELAUNCH": "1",
        "NO_GCE_CHECK": "true",
        "NODE_OPTIONS": '--require "${home}/workarounds.cjs"',
        "NODE_COMPILE_CACHE": "${cache}",
    },
    runs_bash=True,
    files={
        ".gemini/settings.json": _SETTINGS,
        "policy.toml": _POLICY,
        "workarounds.cjs": _WORKAROUNDS,
    },
    tools={
        "run_shell_command": AgentTool(
            ToolKind.SHELL,
            command="command",
            # Gemini CLI 0.72 takes a leading `cmd.exe /c` or `sh -c` off, and runs what is left.
            command_prefix=":\n",
            failure=r"(?m)^(Exit Code|Signal): \w+\n(Background PIDs|Process Group)"
            r"|^Command (was automatically cancelled|injection detected)",
            noise=r"\A<untrusted_context>\n|\nProcess Group PGID: \d+|\n</untrusted_context>\Z",
        ),
        "read_file": AgentTool(ToolKind.READ, paths=("file_path",)),
        "list_directory": _SEARCH,
        "glob": _SEARCH,
        "grep_search": _SEARCH,
        "list_background_processes": AgentTool(ToolKind.READ),
        "read_background_output": AgentTool(ToolKind.READ),
        "write_file": _EDIT,
        "replace": _EDIT,
        "web_fetch": AgentTool(ToolKind.WEB),
        "google_web_search": AgentTool(ToolKind.WEB),
        "invoke_agent": AgentTool(ToolKind.SUBAGENT),
    },
    withheld=("ask_user", "read_many_files"),
    bookkeeping=("complete_task", "write_todos"),
    system="Your working directory is ${workspace}.",
    compact_at=500_000,
    limitations=(
        "Over ACP it runs the calls of one reply one at a time, so subagents take turns.",
        "Its file tools refuse .env files, .git and node_modules. Its shell can read them.",
        "The model gets the last 64 KB of a command's output. On Node before 22.15 it gets all, "
        "and more than about 4 MB ends the run.",
    ),
)
