"""The settings and variables of Codex's process, and of the agent's shell."""

import json
import os
from collections.abc import Mapping
from typing import Any

from openai_codex.client import CodexConfig

from agent_runtime_kit.adapter import Route, Scratch, direct_to_gateway
from agent_runtime_kit.adapter.cloud import AwsEndpoint

from .endpoint import masked
from .gate import Gate
from .login import CodexLogin
from .plan import FIXED_FEATURES
from .workarounds import NO_LOCAL_ENVIRONMENT, failing_programs, hook_shell, quick_certificates

# All keys are dotted: in Codex 0.173 a thread's nested table replaces the process's whole table.
PROCESS_SETTINGS: Mapping[str, Any] = {
    **FIXED_FEATURES,
    "allow_login_shell": False,
    # Codex would say that nothing is sandboxed.
    "include_permissions_instructions": False,
    "notify": [],
    "project_doc_max_bytes": 0,
    "project_root_markers": [],
    "skills.bundled.enabled": False,
    "skills.include_instructions": False,
    "thread_unload_delay_secs": 0,
    "tools.experimental_request_user_input.enabled": False,
}
# With these, bash and zsh skip the user's start-up files before each command.
_NO_STARTUP_FILES = {"SHLVL": "1", "BASH_ENV": "", "ZDOTDIR": "/dev/null"}
_OPENAI_LOGINS = ("OPENAI_API_KEY", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN")


def client_config(login: CodexLogin, route: Route, gate: Gate, scratch: Scratch) -> CodexConfig:
    settings = {**PROCESS_SETTINGS, **gate.settings}
    if not login.is_saved:
        settings["cli_auth_credentials_store"] = "ephemeral"
    given = _without_credentials(login, route)
    return CodexConfig(
        config_overrides=tuple(f"{key}={_toml(value)}" for key, value in settings.items()),
        cwd=str(scratch.path),
        env={
            **given,
            **direct_to_gateway(given),
            **quick_certificates(given, scratch),
            **NO_LOCAL_ENVIRONMENT,
            "HOOK_TOKEN": gate.token,
            "SHELL": str(hook_shell(scratch)),
            "TOKIO_WORKER_THREADS": "1",
            "PATH": f"{failing_programs(scratch)}:{given.get('PATH', os.defpath)}",
            "TMPDIR": str(scratch.child("tmp-").path),
            **scratch.mark,
        },
    )


def _without_credentials(login: CodexLogin, route: Route) -> dict[str, str]:
    """Return the login's variables, without those credentials that the gateway adds."""
    variables, endpoint = masked(login.environment, route), login.endpoint
    withheld = list(_OPENAI_LOGINS) if endpoint.key else []
    if isinstance(endpoint, AwsEndpoint) and not (endpoint.profile or endpoint.export_command):
        # Codex then sends the dummy and does not sign. The gateway's signature replaces either.
        variables["AWS_BEARER_TOKEN_BEDROCK"] = route.key
        withheld += ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"]
    return variables | {name: "" for name in withheld if variables.get(name) != route.key}


def shell_policy(environment: Mapping[str, str]) -> dict[str, Any]:
    variables = {**_NO_STARTUP_FILES, **environment}
    return {
        "inherit": "none",
        "set": variables,
        # The user's own `set` merges into ours.
        "include_only": list(variables),
        "experimental_use_profile": False,
    }


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", "="))
