"""Find the login and the endpoint that Claude's binary will use."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent_runtime_kit.adapter import Login, LoginProblem, VendorOptions, clean_key

_KEY = "ANTHROPIC_API_KEY"
# Both lists are in the binary's order of preference.
_PROVIDERS = tuple(
    f"CLAUDE_CODE_USE_{name}"
    for name in ("BEDROCK", "VERTEX", "FOUNDRY", "ANTHROPIC_AWS", "MANTLE")
)
_CREDENTIALS = ("ANTHROPIC_AUTH_TOKEN", _KEY, "CLAUDE_CODE_OAUTH_TOKEN")
_LOGIN_COMMANDS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
_SAVED_LOGIN_FOLDER = "CLAUDE_SECURESTORAGE_CONFIG_DIR"
_FOR_LOGIN = re.compile(
    "|".join(
        (
            *_PROVIDERS,
            r"(ANTHROPIC|AWS|AZURE|GOOGLE|GCLOUD|CLOUD_ML|VERTEX_REGION)_\w+",
            r"CLAUDE_CODE_(SKIP_\w+_AUTH|OAUTH_\w+|CLIENT_(CERT|KEY)\w*|CERT_STORE)",
            r"CLAUDE_CODE_(API_KEY_HELPER_TTL_MS|DISABLE_EXPERIMENTAL_BETAS|PROXY_\w+)",
            r"(?i:(HTTPS?|NO)_PROXY)|NODE_EXTRA_CA_CERTS",
        )
    )
)


@dataclass(frozen=True, kw_only=True)
class ClaudeLogin(Login):
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The commands in the user's settings that fetch a credential."""


def find_login(options: VendorOptions) -> ClaudeLogin:
    api_key, data_dir, home = options.api_key, options.data_dir, options.home
    named = options.variable("CLAUDE_CONFIG_DIR")
    folder = Path(named).absolute() if named else home / ".claude"
    state = (folder if named else home) / ".claude.json"
    # The binary loads none of the user's settings, so the part that logs in is carried over.
    settings = _read(folder / "settings.json")
    variables = {**_inherited(), **_for_login(settings.get("env")), **options.env}
    commands = {name: settings[name] for name in _LOGIN_COMMANDS if settings.get(name)}

    if named or data_dir:
        variables["CLAUDE_CONFIG_DIR"] = str(data_dir or folder)
    if data_dir:
        # A saved login stays where it is. An empty value means the default place.
        variables.setdefault(_SAVED_LOGIN_FOLDER, str(folder) if named else "")
    if api_key:
        variables |= dict.fromkeys(_PROVIDERS + _CREDENTIALS, "") | {_KEY: api_key}
        commands = {}
    variables |= {name: clean_key(variables.get(name), name) or "" for name in _CREDENTIALS}
    source = "api_key" if api_key else _named_source(variables, commands)
    headers = variables.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()
    return ClaudeLogin(
        source=source or _saved_source(folder, state),
        fix=f"Set {_KEY}, pass api_key, or log in with `claude auth login`.",
        environment=variables,
        secrets=tuple(header.partition(":")[2].strip() for header in headers if ":" in header),
        data_dir=data_dir or folder,
        private_paths=(folder, state),
        settings=commands,
    )


def _inherited() -> dict[str, str]:
    """Blank Claude's other switches: the SDK passes on all variables, and some undo options."""
    return {
        name: os.environ[name] if _FOR_LOGIN.fullmatch(name) else ""
        for name in os.environ
        if (name.startswith("CLAUDE_") or _FOR_LOGIN.fullmatch(name))
        and name not in (_SAVED_LOGIN_FOLDER, "CLAUDE_CONFIG_DIR")
    }


def _for_login(variables: object) -> dict[str, str]:
    given = variables if isinstance(variables, dict) else {}
    return {name: str(value) for name, value in given.items() if _FOR_LOGIN.fullmatch(name)}


def _named_source(variables: Mapping[str, str], commands: Mapping[str, str]) -> str | None:
    found = [n for n in _PROVIDERS if variables.get(n, "").lower() in ("1", "true", "yes", "on")]
    found += [name for name in _CREDENTIALS if variables.get(name)]
    return next(iter(found), "apiKeyHelper" if "apiKeyHelper" in commands else None)


def _saved_source(folder: Path, state: Path) -> str | None:
    # On macOS the token is in the keychain, and only the account's name is in a file.
    saved = (folder / ".credentials.json").is_file() or any(
        map(_read(state).get, ("oauthAccount", "primaryApiKey"))
    )
    return "saved login" if saved else None


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_text(encoding="utf-8-sig").strip() or "{}"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, TypeError) as error:
        # To go on without the file could send the task to another endpoint than the user chose.
        raise LoginProblem(
            f"{file} cannot be read as a JSON object ({error}). Repair or remove it."
        ) from error
