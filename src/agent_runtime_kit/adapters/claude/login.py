"""Find the login and the endpoint that Claude's binary will use."""

import json
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from agent_runtime_kit.adapter import Login, LoginProblem, VendorOptions, clean_key
from agent_runtime_kit.adapter.cloud import CommandEndpoint

from .endpoint import ANTHROPIC, API_KEY, PROVIDERS, ClaudeEndpoint, is_on, make_endpoint
from .workarounds import AS_IF_FIRST_PARTY

SAVED = "saved login"
_SWITCHES = {name: f"CLAUDE_CODE_USE_{name}" for name in PROVIDERS}
_KEYS = {key for provider in (ANTHROPIC, *PROVIDERS.values()) for key in provider.keys}
# The binary keeps this token, like a saved one. With a dummy it would turn WebFetch off, since it
# could not fetch the organization's policies.
_OAUTH_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
_MANAGED = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code",
    "managed-settings.json",
)
_LOGIN_COMMANDS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
_SAVED_LOGIN_FOLDER = "CLAUDE_SECURESTORAGE_CONFIG_DIR"
_FOR_LOGIN = re.compile(
    "|".join(
        (
            *_SWITCHES.values(),
            r"(ANTHROPIC|AWS|AZURE|GOOGLE|GCLOUD|CLOUD_ML|VERTEX_REGION)_\w+",
            r"(IDENTITY|MSI|IMDS)_\w+",
            r"CLAUDE_CODE_(SKIP_\w+_AUTH|OAUTH_\w+|CLIENT_(CERT|KEY)\w*|CERT_STORE)",
            _SAVED_LOGIN_FOLDER,
            r"CLAUDE_CODE_(API_KEY_HELPER_TTL_MS|DISABLE_EXPERIMENTAL_BETAS|PROXY_\w+)",
            r"(?i:(HTTPS?|NO)_PROXY)|NODE_EXTRA_CA_CERTS",
        )
    )
)


@dataclass(frozen=True, kw_only=True)
class ClaudeLogin(Login):
    endpoint: ClaudeEndpoint
    routing: Mapping[str, str]
    """The variables that lead the binary to the gateway, with `{url}` and `{key}` in them."""
    helper: str | None
    """A stand-in for the user's `apiKeyHelper`, which the gateway runs."""
    saved_in: Path | None
    """The folder of the saved token that the binary uses and renews."""
    account: Mapping[str, Any] = field(repr=False, hash=False)
    """The part of .claude.json that says who the user is."""


def find_login(options: VendorOptions) -> ClaudeLogin:
    api_key, data_dir, home = options.api_key, options.data_dir, options.home
    named = options.variable("CLAUDE_CONFIG_DIR")
    folder = Path(named).absolute() if named else home / ".claude"
    state_file = (folder if named else home) / ".claude.json"
    # The binary loads none of the user's settings, so the part that logs in is carried over.
    settings, state = _read(folder / "settings.json"), _read(state_file)
    variables = {**_for_login(state), **_inherited(), **_for_login(settings), **options.env}
    commands = {name: settings[name] for name in _LOGIN_COMMANDS if settings.get(name)}

    # For the keychain on macOS. An empty value means the default place.
    saved_in = Path(variables.setdefault(_SAVED_LOGIN_FOLDER, named and str(folder)) or folder)
    if api_key:
        others = (*_SWITCHES.values(), *_KEYS, _OAUTH_TOKEN)
        variables |= dict.fromkeys(others, "") | {API_KEY: api_key}
        commands = {}
    variables |= (managed := _for_login(_read(_MANAGED)))
    variables |= {n: clean_key(variables.get(n), n) or "" for n in (*_KEYS, _OAUTH_TOKEN)}

    cloud = next((name for name, switch in _SWITCHES.items() if is_on(variables, switch)), "")
    source = "api_key" if api_key else _SWITCHES.get(cloud) or _named_source(variables, commands)
    if source is None:
        saved = _read(saved_in / ".credentials.json")
        if (key := state.get("primaryApiKey")) and not saved.get("claudeAiOauth"):
            source, variables[API_KEY] = SAVED, clean_key(str(key), str(state_file)) or ""
        elif variables.get("ANTHROPIC_FEDERATION_RULE_ID"):
            source = "workload identity"
        # On macOS the token is in the keychain, and only the account's name is in a file.
        elif (saved_in / ".credentials.json").is_file() or state.get("oauthAccount"):
            source = SAVED
    endpoint, routing = make_endpoint(cloud, {**os.environ, **variables}, commands)
    uses_helper = getattr(endpoint.signer, "name", None) == "apiKeyHelper"
    if endpoint.url == ANTHROPIC.url:
        routing |= AS_IF_FIRST_PARTY
    if fixed := ", ".join(sorted(managed.keys() & routing.keys())):
        # The gateway applies the administrator's values. This keeps the binary from doing so too,
        # but also from using any login of its own.
        routing["CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST"] = "1"
        if not (endpoint.key or (endpoint.signer and not uses_helper)):
            raise LoginProblem(
                f"{_MANAGED} sets {fixed}, so this login's model calls would bypass the kit's "
                "gateway. Use an API key."
            )
    headers = variables.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()
    return ClaudeLogin(
        source=source,
        fix=f"Set {API_KEY}, pass api_key, or log in with `claude auth login`.",
        price_provider=PROVIDERS.get(cloud, ANTHROPIC).prices,
        environment=variables,
        secrets=tuple(header.partition(":")[2].strip() for header in headers if ":" in header),
        data_dir=data_dir or folder,
        private_paths=(folder, state_file),
        network=endpoint.network,
        endpoint=endpoint,
        routing=dict.fromkeys(_KEYS, "") | routing,
        helper=f"echo {CommandEndpoint.DUMMY}" if uses_helper else None,
        saved_in=saved_in.resolve() if source == SAVED and saved_in.is_dir() else None,
        account={name: state[name] for name in ("oauthAccount", "userID") if name in state},
    )


def _inherited() -> dict[str, str]:
    """Blank Claude's other switches: the SDK passes on all variables, and some undo options."""
    return {
        name: os.environ[name] if _FOR_LOGIN.fullmatch(name) else ""
        for name in os.environ
        if (name.startswith("CLAUDE_") or _FOR_LOGIN.fullmatch(name))
    }


def _for_login(settings: Mapping[str, Any]) -> dict[str, str]:
    given = settings["env"] if isinstance(settings.get("env"), dict) else {}
    return {name: str(value) for name, value in given.items() if _FOR_LOGIN.fullmatch(name)}


def _named_source(variables: Mapping[str, str], commands: Mapping[str, str]) -> str | None:
    found = (name for name in (*ANTHROPIC.keys, _OAUTH_TOKEN) if variables.get(name))
    return next(found, "apiKeyHelper" if "apiKeyHelper" in commands else None)


def _read(file: Path) -> dict[str, Any]:
    try:
        status = file.stat()
        return _parse(file, (status.st_ino, status.st_size, status.st_ctime_ns))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, TypeError) as error:
        # To go on without the file could send the task to another endpoint than the user chose.
        raise LoginProblem(
            f"{file} cannot be read as a JSON object ({error}). Repair or remove it."
        ) from error


@lru_cache(maxsize=8)
def _parse(file: Path, version: object) -> dict[str, Any]:
    """The files are read before every task, and .claude.json can grow to megabytes."""
    return dict(json.loads(file.read_text(encoding="utf-8-sig").strip() or "{}"))
