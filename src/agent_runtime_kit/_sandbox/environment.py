"""The variables that an agent's shell and MCP servers inherit."""

import os
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from .hosts import CA_VARIABLES

_INHERITED = (
    *("PATH", "HOME", "USER", "LOGNAME", "TERM", "TZ", "LANG", "LANGUAGE"),
    *("LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_NUMERIC", "LC_TIME"),
    *("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"),
)
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_INHERITED_ONLINE = (
    *_PROXIES,
    *(name.lower() for name in _PROXIES),
    *CA_VARIABLES,
    "UV_NATIVE_TLS",
)


def cache_folder() -> Path:
    """Where the kit keeps what outlives a task. No confined agent can read it."""
    return platformdirs.user_cache_path("agent-runtime-kit")


def inherited_environment(*, network: bool) -> dict[str, str]:
    names = _INHERITED + _INHERITED_ONLINE if network else _INHERITED
    return {"PATH": os.defpath} | {name: os.environ[name] for name in names if name in os.environ}


def shell_environment(workspace: Path, network: bool, extra: Mapping[str, str]) -> dict[str, str]:
    variables = inherited_environment(network=network)
    variables["PATH"] = f"{workspace / '.venv' / 'bin'}{os.pathsep}{variables['PATH']}"
    return variables | dict(extra)
