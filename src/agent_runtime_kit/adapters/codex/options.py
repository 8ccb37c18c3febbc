"""The settings and variables of Codex's process, and of the agent's shell."""

import json
import os
from collections.abc import Mapping
from typing import Any

from openai_codex.client import CodexConfig

from agent_runtime_kit.adapter import Job, Scratch

from .gate import Hooks
from .login import CodexLogin
from .plan import FIXED_FEATURES
from .workarounds import failing_programs, startup_file

# All keys are dotted: in Codex 0.173 a thread's nested table replaces the process's whole table.
PROCESS_SETTINGS: Mapping[str, Any] = {
    **{f"features.{name}": enabled for name, enabled in FIXED_FEATURES.items()},
    "agents.enabled": False,
    "allow_login_shell": False,
    "notify": [],
    "project_doc_max_bytes": 0,
    "skills.bundled.enabled": False,
    "skills.include_instructions": False,
    "thread_unload_delay_secs": 0,
    "tools.experimental_request_user_input.enabled": False,
}
# With these, bash and zsh skip the user's start-up files before each command and hook.
_NO_STARTUP_FILES = {"SHLVL": "1", "BASH_ENV": "", "ZDOTDIR": "/dev/null"}


def client_config(
    login: CodexLogin, hooks: Hooks, shell: os.PathLike[str] | None, scratch: Scratch
) -> CodexConfig:
    settings = {**PROCESS_SETTINGS, **hooks.settings}
    if not login.is_saved:
        settings["cli_auth_credentials_store"] = "ephemeral"
    given = login.environment
    # The kit's MCP server is on loopback, where a proxy would not find it.
    direct = ",".join(filter(None, (given.get("NO_PROXY") or given.get("no_proxy"), "127.0.0.1")))
    return CodexConfig(
        config_overrides=tuple(f"{key}={_toml(value)}" for key, value in settings.items()),
        cwd=str(scratch.path),
        env={
            **given,
            **_NO_STARTUP_FILES,
            **dict.fromkeys(("NO_PROXY", "no_proxy"), direct),
            **({"SHELL": str(shell)} if shell else {}),
            "PATH": f"{failing_programs(scratch)}:{given.get('PATH', os.defpath)}",
            "TMPDIR": str(scratch.child("tmp-").path),
            **scratch.mark,
        },
    )


def shell_policy(job: Job, temp: Scratch) -> dict[str, Any]:
    startup = startup_file(job, temp) if job.boundary.confines else {}
    variables = _NO_STARTUP_FILES | startup | job.shell_environment(temp)
    return {
        "inherit": "none",
        "set": variables,
        # The user's own `set` merges into ours.
        "include_only": list(variables),
        "experimental_use_profile": False,
    }


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}={_toml(entry)}" for key, entry in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
