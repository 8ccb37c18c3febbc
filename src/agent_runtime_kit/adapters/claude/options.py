"""The SDK options, variables and private files with which Claude's binary starts."""

import json
from collections.abc import Sequence
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, HookCallback, HookMatcher

from agent_runtime_kit.adapter import (
    KIT_SERVER,
    Route,
    Sandbox,
    ToolSpec,
    direct_to_gateway,
    vet_options,
)
from agent_runtime_kit.adapter.mcp import tool_server

from .client import Client
from .gate import Gate
from .hiding import deny_rules, hidden_on_host
from .home import Home
from .plan import ClaudePlan
from .profile import KIND, PERMISSION_MODE
from .workarounds import AFTER_TOOLS, CALL_ID_KEY, NO_IDLE_TIMERS

# The core keeps time. This is close to the longest delay that a JavaScript timer holds.
_NEVER_SECONDS = 2_000_000
_NEVER = str(_NEVER_SECONDS * 1000)

_FEW_TOOLS_CHARACTERS = 40_000

# Each option that a task cannot do without, and the field that it carries.
NEEDED = {
    **dict.fromkeys(("tools", "permission_mode", "hooks", "can_use_tool", "env"), "permissions"),
    **dict.fromkeys(("settings", "setting_sources", "strict_mcp_config"), "permissions"),
    **dict.fromkeys(("wait_for_background_agents", "forward_subagent_text"), "permissions"),
    "cli_path": "permissions",
    **dict.fromkeys(("system_prompt", "extra_args"), "system"),
    **dict.fromkeys(("session_id", "resume"), "session_id"),
    "cwd": "working_directory",
    "mcp_servers": "tools",
    "model": "model",
    "effort": "reasoning_effort",
    "output_format": "output_schema",
    "fork_session": "fork_session",
}
HARMLESS = ("stderr", "max_buffer_size")

_OFF = (
    # The binary's own retries and fallbacks.
    *("NONSTREAMING_FALLBACK", "REFUSAL_RETRY", "REFUSAL_FALLBACK", "MODEL_ACCESS_FALLBACK"),
    # What it would read unasked. The core gives instructions and skills.
    *("AUTO_MEMORY", "CLAUDE_MDS", "FILE_MENTIONS", "BUNDLED_SKILLS"),
    "GIT_INSTRUCTIONS",  # Its git commands, sent through the sandbox, triple a short task's time.
    # What would outlive a turn.
    *("CRON", "MCP_TASK_BACKGROUND"),
    "IN_PROCESS_SHELL_READS",  # It would run some commands itself, outside the sandbox.
)
# Beside those that the kit sets, the binary inherits only these.
_INHERITED = ("LANG", "LC_ALL", "TZ", "USER", "SSL_CERT_DIR", "ALL_PROXY", "TRACEPARENT")
_BACKGROUND = (
    "Your final answer ends every background command. No command wakes you after it, so first "
    "wait for any command whose result you need."
)
_DEFAULT_VARIABLES = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "MAX_MCP_OUTPUT_TOKENS": "500000",  # The kit has bounded the result.
    "CLAUDE_CODE_MAX_MCP_DESCRIPTION_LENGTH": "1000000",
    "MCP_TOOL_TIMEOUT": _NEVER,
    "CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS": _NEVER,
    "CLAUDE_CODE_SDK_MCP_TOOL_IDLE_TIMEOUT": _NEVER,
}
_FIXED_VARIABLES = {
    **{f"CLAUDE_CODE_DISABLE_{feature}": "1" for feature in _OFF},
    "CLAUDE_CODE_ENTRYPOINT": "sdk-py",
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    "CLAUDE_CODE_SIMPLE": "0",  # It would turn the hooks off without a word.
    "CLAUDE_CODE_EAGER_FLUSH": "1",  # Another process may resume the session at once.
    "CLAUDE_CODE_ENABLE_APPEND_SUBAGENT_PROMPT": "1",
    "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
    "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",
    "API_TIMEOUT_MS": _NEVER,
    **NO_IDLE_TIMERS,
}


def sdk_options(
    plan: ClaudePlan,
    home: Home,
    sandbox: Sandbox | None,
    route: Route,
    gate: Gate,
    session_id: str,
    client: Client,
) -> tuple[ClaudeAgentOptions, tuple[str, ...]]:
    """Return the options, and the harmless ones that the installed SDK lacks."""
    job = plan.job
    vet_options(
        KIND, HookMatcher, needed=dict.fromkeys(("hooks", "timeout", "on_failure"), "permissions")
    )
    variables = _variables(plan, route) | home.variables(sandbox)
    options: dict[str, Any] = {
        "cli_path": sandbox and sandbox.launcher({*variables, *_INHERITED}),
        "cwd": job.workspace,
        "env": variables,
        "model": model_name(plan),
        "system_prompt": {"type": "preset", "preset": "claude_code"},
        "extra_args": _flags(plan, home),
        "tools": list(plan.own_tools),
        "permission_mode": PERMISSION_MODE,
        "hooks": {
            "UserPromptSubmit": _failing_closed(gate.before_prompt),
            "PreToolUse": _failing_closed(gate.before_tool),
            "PostCompact": _failing_closed(gate.after_compaction),
        },
        "can_use_tool": gate.can_use_tool,
        "settings": home.write("settings.json", json.dumps(_settings(plan, home))),
        "setting_sources": [],
        "strict_mcp_config": True,
        "wait_for_background_agents": True,
        "forward_subagent_text": True,  # Without it, the results of nested subagents do not come.
        "session_id": None if session_id == job.session_id else session_id,
        "stderr": client.stderr.append,
        "max_buffer_size": 256 * 2**20,
    }
    if plan.tools:
        options["mcp_servers"] = {KIT_SERVER: _kit_server(plan.tools, gate)}
    if job.reasoning_effort:
        options["effort"] = job.reasoning_effort
    if job.schema is not None:
        options["output_format"] = {"type": "json_schema", "schema": job.schema}
        options["hooks"][AFTER_TOOLS] = _failing_closed(gate.after_tools)
        options["hooks"]["Stop"] = _failing_closed(gate.after_text)
    if job.session_id:
        options |= {"resume": job.session_id, "fork_session": job.fork_session}

    needed = {name: field for name, field in NEEDED.items() if name in options}
    dropped = vet_options(KIND, ClaudeAgentOptions, needed=needed, harmless=HARMLESS)
    return ClaudeAgentOptions(**{k: v for k, v in options.items() if k not in dropped}), dropped


def model_name(plan: ClaudePlan) -> str:
    """Always name one, because a resumed session would go on with its earlier model."""
    return plan.job.model or plan.job.login.environment.get("ANTHROPIC_MODEL") or "default"


def _failing_closed(hook: HookCallback) -> list[HookMatcher]:
    return [HookMatcher(hooks=[hook], timeout=_NEVER_SECONDS, on_failure="block")]


def _variables(plan: ClaudePlan, route: Route) -> dict[str, str]:
    given = plan.job.login.environment
    return {
        **given,
        **{name: given.get(name) or value for name, value in _DEFAULT_VARIABLES.items()},
        **_FIXED_VARIABLES,
        **(_compaction(plan.job.compact_at) if plan.job.compact_at else {}),
        **{name: v.format(url=route.url, key=route.key) for name, v in plan.login.routing.items()},
        **direct_to_gateway(given),
    }


def _settings(plan: ClaudePlan, home: Home) -> dict[str, Any]:
    job = plan.job
    hidden = () if job.runs_commands else hidden_on_host(job.boundary)[0]
    return {
        **({"apiKeyHelper": plan.login.helper} if plan.login.helper else {}),
        "permissions": {"deny": home.deny_rules(job.boundary) + deny_rules(job.boundary, hidden)},
        "attribution": {"commit": "", "pr": ""},
        "crossSessionInbound": "refuse",
    }


def _flags(plan: ClaudePlan, home: Home) -> dict[str, str | None]:
    """Long and secret values travel in files, which the SDK has no options for."""
    job = plan.job
    # By default a resumed session keeps its first system prompt, and reasoning has no text.
    flags: dict[str, str | None] = {"system-prompt-snapshot": "off"}
    flags["thinking-display"] = "summarized"
    if job.session_id and job.runs_commands:
        flags["await-initialize"] = None  # The SDK adds it only if it starts the binary itself.
    shell = (job.surroundings, _BACKGROUND) if "Bash" in plan.own_tools else ()
    if system := "\n\n".join(filter(None, (*shell, job.system))):
        flags["append-system-prompt-file"] = home.write("system.md", system)
        flags["append-subagent-system-prompt-file"] = flags["append-system-prompt-file"]
    return flags


def _kit_server(tools: Sequence[ToolSpec], gate: Gate) -> dict[str, Any]:
    """A few tools are described in full. Of many, the model gets the names and `ToolSearch`."""
    few = sum(len(f"{tool.description}{tool.schema}") for tool in tools) <= _FEW_TOOLS_CHARACTERS
    meta = {"anthropic/alwaysLoad": few}
    server = tool_server(tools, gate.run_kit_tool, id_key=CALL_ID_KEY, tool_meta=meta)
    return {"type": "sdk", "name": KIT_SERVER, "instance": server}


def _compaction(tokens: int) -> dict[str, str]:
    """The binary takes no window below 100,000 tokens, so a share of it names the rest.

    It keeps 20,000 tokens of the window for the reply, and compacts 13,000 before those.
    """
    window = max(tokens + 33_000, 100_000)
    return {
        "CLAUDE_CODE_AUTO_COMPACT_WINDOW": str(window),
        "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": f"{100 * tokens / (window - 20_000):f}",
    }
