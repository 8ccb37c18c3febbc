"""Which provider Codex will call and with which login, as files and variables show it."""

import json
import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

from agent_runtime_kit.adapter import Endpoint, Login, LoginProblem, VendorOptions, clean_key

from .endpoint import CLOUDS, LOCAL_PORTS, Provider, endpoint_of, find_provider

_SYSTEM_CONFIG = Path("/etc/codex/config.toml")
_MANAGED_CONFIG = Path("/etc/codex/managed_config.toml")
_OPENAI_KEY = "OPENAI_API_KEY"
_SAVED = "saved login"
_KEY_HEADERS = ("authorization", "api-key", "x-api-key")


@dataclass(frozen=True, kw_only=True)
class CodexLogin(Login):
    provider_id: str
    provider: Provider = field(repr=False)
    endpoint: Endpoint
    chatgpt_url: str
    is_saved: bool
    """Codex signs in by itself, as with what `codex login` has stored."""


def find_login(options: VendorOptions) -> CodexLogin:
    variables = options.variables()
    usual_home = Path(variables.get("CODEX_HOME") or options.home / ".codex").absolute()
    home = options.data_dir or usual_home
    variables["CODEX_HOME"] = str(home)
    # A data folder without settings of its own must not send the key to another endpoint.
    config_folder = home if os.path.exists(home / "config.toml") else usual_home  # noqa: PTH110
    files = (_SYSTEM_CONFIG, config_folder / "config.toml", _MANAGED_CONFIG)
    config = reduce(_merged, (_read(file, tomllib.loads) for file in files))
    saved = _read(home / "auth.json", json.loads)
    name = config.get("model_provider", "openai")
    provider = dict(find_provider(name, config, variables))

    store = config.get("cli_auth_credentials_store", "file")
    source, key = _choose(options, name, provider, saved, store)
    variable = provider.get("env_key")
    fix = f"Set {_OPENAI_KEY}, pass api_key, or run `codex login` with CODEX_HOME={home}."
    if key and variable:
        variables[variable] = key
    elif key:
        provider["experimental_bearer_token"] = key
    if key and provider.get("requires_openai_auth"):
        provider["requires_openai_auth"] = False
    if key and name == "openai" and source != _SAVED and not provider["base_url"]:
        # Codex ignores this variable, and would send a gateway's key to OpenAI.
        provider["base_url"] = variables.get("OPENAI_BASE_URL")
    key = key or _key_in_headers(name, provider, variables)
    tokens = [text for kind, text in (saved.get("tokens") or {}).items() if kind.endswith("token")]
    endpoint = endpoint_of(name, provider, key, variables)
    return CodexLogin(
        source=source,
        fix=f"Set {variable} for {name!r}, or pass api_key." if variable else fix,
        environment=variables,
        secrets=tuple(filter(None, (key, saved.get(_OPENAI_KEY), *tokens))),
        data_dir=home,
        private_paths=(usual_home,),
        price_provider="aws" if name.startswith("amazon-") else None,
        network=endpoint.network,
        provider_id=name,
        provider=provider,
        endpoint=endpoint,
        is_saved=bool(provider.get("requires_openai_auth")),
        chatgpt_url=config.get("chatgpt_base_url", "https://chatgpt.com/backend-api").rstrip("/"),
    )


def _choose(
    options: VendorOptions, name: str, provider: Provider, saved: Mapping[str, Any], store: str
) -> tuple[str | None, str | None]:
    """Return the login's name, and its key if it is a plain one."""
    if options.api_key:
        if name in (*CLOUDS, *LOCAL_PORTS) or "auth" in provider:
            raise LoginProblem(f"The model_provider {name!r} takes no api_key. Remove it.")
        return "api_key", options.api_key
    if variable := provider.get("env_key"):
        key = options.key(variable)
        return key and variable, key
    key = clean_key(provider.get("experimental_bearer_token"), "experimental_bearer_token")
    if key or not provider.get("requires_openai_auth"):
        return f"model_provider {name}", key
    if key := options.key("CODEX_API_KEY"):
        return "CODEX_API_KEY", key
    if options.key("CODEX_ACCESS_TOKEN"):
        return "CODEX_ACCESS_TOKEN", None
    if saved or store == "keyring":
        is_key = store == "file" and saved.get("auth_mode") in (None, "apikey")
        return _SAVED, clean_key(saved.get(_OPENAI_KEY), "auth.json") if is_key else None
    if key := options.key(_OPENAI_KEY):
        return _OPENAI_KEY, key
    return _SAVED if store == "auto" else None, None


def _key_in_headers(name: str, provider: Provider, variables: Mapping[str, str]) -> str | None:
    """Return a key that a provider with no other login sends in a header, as for Azure."""
    if name in CLOUDS or any(map(provider.get, ("auth", "aws", "requires_openai_auth"))):
        return None
    named = {header: variables.get(v) for header, v in provider.get("env_http_headers", {}).items()}
    headers = {**provider.get("http_headers", {}), **named}
    return next((clean_key(v, h) for h, v in headers.items() if h.lower() in _KEY_HEADERS), None)


def _merged(lower: Any, upper: Any) -> Any:
    if not (isinstance(lower, dict) and isinstance(upper, dict)):
        return upper
    return lower | {name: _merged(lower.get(name), value) for name, value in upper.items()}


def _read(file: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    try:
        return dict(parse(file.read_text(encoding="utf-8-sig")))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise LoginProblem(f"Codex's {file} cannot be read: {error}. Repair it.") from error
