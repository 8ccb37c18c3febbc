"""OpenCode."""

from agent_runtime_kit import ToolKind
from agent_runtime_kit.adapter import WireFormat

from ..preset import Account, AgentTool, Preset, Release
from . import OPENAI

_MODEL = {
    "limit": {"context": 200_000, "output": 32_000},
    "modalities": {"input": ["text", "image"], "output": ["text"]},
}
# The gateway holds a reply while it retries, and while `approve` or a function works.
_NO_TIMEOUTS = dict.fromkeys(("timeout", "headerTimeout", "chunkTimeout"), False)
_CONFIG = {
    "model": "kit/${model}",
    "enabled_providers": ["kit"],
    "provider": {
        "kit": {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": "${url}", "apiKey": "${key}", **_NO_TIMEOUTS},
            "models": {"${model}": _MODEL},
        }
    },
    "permission": {"*": "allow"},
    "agent": {"title": {"disable": True}},
    "shell": "bash",
    "share": "disabled",
    **dict.fromkeys(("autoupdate", "snapshot", "lsp", "formatter"), False),
}
_DISABLED = (
    *("AUTOUPDATE", "AUTOCOMPACT", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"),
    *("PROJECT_CONFIG", "CLAUDE_CODE", "EXTERNAL_SKILLS"),
)
_FOLDERS = {
    f"XDG_{name.upper()}_HOME": f"${{home}}/{name}" for name in ("cache", "config", "data", "state")
}
# Without these files, OpenCode 1.19 installs its plugin package from npm at each start.
_INSTALLED = {"dependencies": {"@opencode-ai/plugin": "*"}}
_PATCHED = r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to):\s*(.*\S)"
_NESTED_INSTRUCTIONS = r"(?s)\n\n<system-reminder>\nInstructions from: .*"
_SEARCH = AgentTool(ToolKind.READ, paths=("path",), defaults={"path": "."})
_EDIT = AgentTool(ToolKind.EDIT, paths=("filePath",))

PRESET = Preset(
    kind="opencode",
    command=("opencode", "acp"),
    rehearses=True,
    wire=WireFormat.CHAT_COMPLETIONS,
    accounts=(OPENAI, Account(key_variable="OPENCODE_API_KEY", url="https://opencode.ai/zen/v1")),
    release=Release(
        package="opencode-ai", versions=">=1.19,<1.20", install="npm install -g opencode-ai@1.19"
    ),
    environment={
        **_FOLDERS,
        "OPENCODE_TEST_HOME": "${home}",
        "OPENCODE_PURE": "1",
        # The kit stores the session. On disk, a command that fills the temp folder would end it.
        "OPENCODE_DB": ":memory:",
        # Reading its built-in list of all providers' models takes half of its start.
        "OPENCODE_MODELS_PATH": "${home}/models.json",
        # Bun would optimize code that runs only at the start.
        "BUN_JSC_thresholdForJITAfterWarmUp": "5000",
        "BUN_JSC_thresholdForOptimizeAfterWarmUp": "50000",
        # It serves its own API on loopback, which is the host's when the task has the network.
        "OPENCODE_SERVER_PASSWORD": "${key}",
        **{f"OPENCODE_DISABLE_{name}": "1" for name in _DISABLED},
    },
    runs_bash=True,
    files={
        "models.json": {},
        "config/opencode/opencode.json": _CONFIG,
        "config/opencode/node_modules/.keep": "",
        "config/opencode/package.json": _INSTALLED,
        "config/opencode/package-lock.json": {"packages": {"": _INSTALLED}},
    },
    helpers={"rg": "Install ripgrep, with which OpenCode searches."},
    masks=(".opencode",),
    tools={
        "bash": AgentTool(ToolKind.SHELL, command="command", exit_code=("metadata", "exit")),
        "read": AgentTool(ToolKind.READ, paths=("filePath",), instructions=_NESTED_INSTRUCTIONS),
        "glob": _SEARCH,
        "grep": _SEARCH,
        "write": _EDIT,
        "edit": _EDIT,
        "apply_patch": AgentTool(ToolKind.EDIT, paths=("patchText",), path_pattern=_PATCHED),
        "webfetch": AgentTool(ToolKind.WEB),
        "task": AgentTool(ToolKind.SUBAGENT),
    },
    withheld=("question", "skill"),
    bookkeeping=("todowrite",),
    compact_at=160_000,
    limitations=(
        "A `.opencode` folder is hidden, since OpenCode would run its plugins.",
        "Its language servers and formatters are off.",
        "It saves a command's whole output in a temp file, and holds a flood in memory meanwhile.",
    ),
)
