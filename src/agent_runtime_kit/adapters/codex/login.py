"""Which endpoint Codex will call and with which login, as files and variables show it."""

import json
import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent_runtime_kit.adapter import Login, LoginProblem, VendorOptions, clean_key

_SYSTEM_CONFIG = Path("/etc/codex/config.toml")
_OPENAI_KEY = "OPENAI_API_KEY"
_SHAPES = {"model_provider": str, "model_providers": dict, "tokens": dict}
_STAND_IN = "agent-runtime-kit"


@dataclass(frozen=True, kw_only=True)
class CodexLogin(Login):
    provider_id: str
    provider: Mapping[str, Any] | None = field(repr=False)
    """The provider's settings. None for one that is built in and takes none, such as Bedrock."""

    @property
    def is_saved(self) -> bool:
        """Tell whether Codex signs in with what `codex login` has stored."""
        return bool(self.provider and self.provider.get("requires_openai_auth"))


def find_login(options: VendorOptions) -> CodexLogin:
    try:
        return _find_login(options)
    except LoginProblem as problem:
        return CodexLogin(source=None, fix=str(problem), provider_id="", provider=None)


def _find_login(options: VendorOptions) -> CodexLogin:
    variables, api_key, data_dir = options.variables(), options.api_key, options.data_dir
    usual_home = Path(variables.get("CODEX_HOME") or options.home / ".codex").absolute()
    home = data_dir or usual_home
    variables["CODEX_HOME"] = str(home)
    # A data folder without settings of its own must not send the key to another endpoint.
    own_config = home / "config.toml"
    config_file = own_config if os.path.exists(own_config) else usual_home / "config.toml"  # noqa: PTH110
    layers = [_read(file, tomllib.loads) for file in (_SYSTEM_CONFIG, config_file)]
    config = layers[0] | layers[1]
    providers = layers[0].get("model_providers", {}) | layers[1].get("model_providers", {})

    provider_id = config.get("model_provider", "openai")
    provider: Mapping[str, Any] | None
    if provider_id == "openai":
        provider_id, provider = _STAND_IN, _openai_provider(config.get("openai_base_url"))
    else:
        provider = None if provider_id.startswith("amazon-") else providers.get(provider_id)

    saved = _read(home / "auth.json", json.loads)
    source, key, fix = _choose(api_key, provider_id, provider, variables, saved, config)
    if provider is not None and key:
        name = provider.get("env_key", _OPENAI_KEY)
        # Codex 0.173 sends a key from the environment only if the provider names the variable.
        provider = {**provider, "env_key": name, "requires_openai_auth": False}
        if provider_id == _STAND_IN and (url := variables.get("OPENAI_BASE_URL")):
            # Codex ignores this variable, and would send a gateway's key to OpenAI.
            provider = {"base_url": url, **provider}
        variables |= {name: key, "CODEX_ACCESS_TOKEN": ""}
    secrets = (
        *(key, saved.get(_OPENAI_KEY), (provider or {}).get("experimental_bearer_token")),
        *(value for name, value in (saved.get("tokens") or {}).items() if name.endswith("token")),
    )
    return CodexLogin(
        source=source,
        fix=fix,
        environment=variables,
        secrets=tuple(filter(None, secrets)),
        data_dir=home,
        private_paths=(usual_home,),
        provider_id=provider_id,
        provider=provider,
    )


def _choose(
    api_key: str | None,
    provider_id: str,
    provider: Mapping[str, Any] | None,
    variables: Mapping[str, str],
    saved: Mapping[str, Any],
    config: Mapping[str, Any],
) -> tuple[str | None, str | None, str]:
    """Return the login's name, the key if it is one, and how to get a login."""
    if api_key is not None:
        if provider is None:
            return None, None, f"The model_provider {provider_id!r} takes no api_key. Remove it."
        return "api_key", api_key, ""
    if provider and (name := provider.get("env_key")):
        key = clean_key(variables.get(name), name)
        return name if key else None, key, f"Set {name} for {provider_id!r}, or pass api_key."
    if not provider or not provider.get("requires_openai_auth"):
        return f"model_provider {provider_id}", None, ""

    fix = (
        f"Set {_OPENAI_KEY}, pass api_key, or run `codex login` "
        f"with CODEX_HOME={variables['CODEX_HOME']}."
    )
    store = config.get("cli_auth_credentials_store")
    if key := clean_key(variables.get("CODEX_API_KEY"), "CODEX_API_KEY"):
        return "CODEX_API_KEY", key, fix
    if clean_key(variables.get("CODEX_ACCESS_TOKEN"), "CODEX_ACCESS_TOKEN"):
        return "CODEX_ACCESS_TOKEN", None, fix
    if saved or store == "keyring":
        return "saved login", None, fix
    if key := clean_key(variables.get(_OPENAI_KEY), _OPENAI_KEY):
        return _OPENAI_KEY, key, fix
    return "saved login" if store == "auto" else None, None, fix


def _openai_provider(url: str | None) -> dict[str, Any]:
    """Codex 0.173 lets nobody turn off the retries of its own `openai`, so this stands in."""
    return {
        "name": "OpenAI",
        "requires_openai_auth": True,
        "supports_standalone_web_search": True,
        "env_http_headers": {
            "OpenAI-Organization": "OPENAI_ORGANIZATION",
            "OpenAI-Project": "OPENAI_PROJECT",
        },
        **({"base_url": url} if url else {}),
    }


def _read(file: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    try:
        content = dict(parse(file.read_text(encoding="utf-8-sig")))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise LoginProblem(
            f"Codex's {file} cannot be read: {error}. Repair or remove it."
        ) from error
    for name, kind in _SHAPES.items():
        if content.get(name) is not None and not isinstance(content[name], kind):
            raise LoginProblem(f"In Codex's {file}, {name} must be a {kind.__name__}. Repair it.")
    return content
