"""Read the MCP servers from a file that was written for another program."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ._values.errors import AgentRuntimeError
from ._values.mcp import McpServerConfig
from ._values.text import saved_text

MAX_FILE_BYTES = 20_000_000

_SECTIONS = ("mcpServers", "servers", "mcp_servers")
_ADDRESSES = ("url", "httpUrl", "serverUrl")
_SETTINGS_FOLDERS = (".vscode", ".cursor", ".gemini", ".codex")
_TRANSPORTS = {"stdio": "stdio", "http": "http", "streamablehttp": "http", "sse": "http"}
_ALLOW_LISTS = ("enabledTools", "enabled_tools", "includeTools", "allowedTools", "tools")
_DENY_LISTS = ("disabledTools", "disabled_tools", "excludeTools")
_READ = {"type", "transport", "transportType", "command", "args", "env", "env_vars", "cwd"}
_READ |= {"headers", "http_headers", "env_http_headers", "bearer_token_env_var"}
_READ |= {"disabled", "enabled", "default_tools_approval_mode"}
_READ |= {*_ADDRESSES, *_ALLOW_LISTS, *_DENY_LISTS}
# Labels, waiting times and advance approvals. Without them a server can do no more than with them.
_PASSED_OVER = {"name", "description", "icon", "gallery", "version", "dev", "source", "comment"}
_PASSED_OVER |= {"timeout", "startup_timeout_sec", "startup_timeout_ms", "tool_timeout_sec"}
_PASSED_OVER |= {"autoApprove", "alwaysAllow", "trust", "required", "alwaysLoad"}
_PASSED_OVER |= {"supports_parallel_tool_calls"}
_WAYS_OUT = {
    "envFile": "Load that file into the environment, and name its variables in env as ${NAME}",
    "oauth": "Pass a token in headers instead",
    "headersHelper": "Pass the values in headers instead",
}
_STRING = r'("(?:[^"\\]|\\.?)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])", re.DOTALL)
_VARIABLE = re.compile(r"\$\{([^${}]*)\}")
# Some programs also expand $NAME. It counts only where it cannot be a part of a script or password.
_BARE_VARIABLE = re.compile(r"(Bearer |)\$([A-Z_][A-Z0-9_]*)")


class McpFileError(AgentRuntimeError, ValueError):
    """An MCP file that cannot be used. The message names the file, the server and the key."""


def load_mcp_servers(path: str | os.PathLike[str]) -> tuple[McpServerConfig, ...]:
    """Return the enabled servers of a `.mcp.json`, an editor's MCP file or Codex's TOML.

    A file that cannot be used raises an error that is both a `ValueError` and an
    `AgentRuntimeError`. The servers' commands run outside the task's sandbox, so name only a
    file that you trust.
    """
    file = Path(path).expanduser()
    try:
        document = parse_settings(file)
        servers = [_Entry(file, name, entry).read() for name, entry in _section(document).items()]
        found = tuple(server for server in servers if server)
        names = [server.name for server in found]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"two servers would both be named {twice!r}. Rename one.")
    except OSError as error:
        raise McpFileError(f"{file}: {error.strerror}. Check the path.") from None
    except RecursionError:
        raise McpFileError(f"{file}: it is nested too deeply. Flatten it.") from None
    except ValueError as error:
        raise McpFileError(f"{file}: {error}") from None
    return found


def parse_settings(file: Path) -> Any:
    with file.open("rb") as stream:
        data = stream.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"it is over {MAX_FILE_BYTES:,} bytes. Name a smaller file.")
    if not (text := saved_text(data)).strip():
        raise ValueError("it is empty. Check the path.")
    try:
        if file.suffix.lower() == ".toml":
            return tomllib.loads(text)
        # Editors allow comments and trailing commas. Blanks keep the line and column of an error.
        for extra in (_COMMENT, _TRAILING_COMMA):
            text = extra.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"it is not JSON: {error}. Correct it. Only *.toml is read as TOML."
        ) from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"it is not TOML: {error}. Correct it.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value and not key.startswith("//"):
            raise ValueError(f"the key {key!r} is given twice. Remove one.")
        found[key] = value
    return found


def _section(document: Any) -> Mapping[str, Any]:
    document = document if isinstance(document, dict) else {}
    settings = document["mcp"] if isinstance(document.get("mcp"), dict) else {}
    sections = [part[key] for part in (document, settings) for key in _SECTIONS if key in part]
    if not sections and any(map(_is_server, document.values())):
        return _servers_in(document)
    if len(sections) != 1 or not isinstance(sections[0], dict):
        raise ValueError(
            f"it must list servers by name, at its top or under exactly one of "
            f"{', '.join(_SECTIONS)}. Give each a command or a url."
        )
    # A settings file can restrict servers and their tools outside their own entries.
    limits = {f"mcp.{key}": settings.get(key) for key in ("allowed", "excluded")}
    limits |= {key: document.get(key) for key in ("allowMCPServers", "excludeMCPServers")}
    limits |= {key: document.get(key) for key in ("excludeTools", "disabledMcpjsonServers")}
    for part, key in (("tools", "exclude"), ("permissions", "deny"), ("permissions", "ask")):
        if isinstance(document.get(part), dict):
            limits[f"{part}.{key}"] = document[part].get(key)
    for key, value in limits.items():
        if value or (value == [] and "allow" in key):
            raise ValueError(
                f"{key} restricts servers or tools, which only a task's permissions can. "
                "Copy the servers to a file of their own, and set disallowed_tools."
            )
    return _servers_in(sections[0])


def _is_server(entry: Any) -> bool:
    return isinstance(entry, dict) and not entry.keys().isdisjoint(("command", *_ADDRESSES))


def _servers_in(section: Mapping[str, Any]) -> Mapping[str, Any]:
    return {k: entry for k, entry in section.items() if not k.startswith(("//", "$schema"))}


class _Entry:
    def __init__(self, file: Path, name: str, fields: Any) -> None:
        if not isinstance(fields, dict):
            raise ValueError(f"server {name!r} is not an object. Give it a command or a url.")
        self._file = file.absolute()
        folder = self._file.parent
        self._project = folder.parent if folder.name in _SETTINGS_FOLDERS else folder
        self._written_name = name
        # Other programs allow names such as "My Notes" and "io.github/notes".
        self._name = re.sub(r"[^A-Za-z0-9]+", _joiner, name).strip("-_") or name
        self._fields = {key: value for key, value in fields.items() if value is not None}

    def read(self) -> McpServerConfig | None:
        if self._get("disabled", bool, False) or not self._get("enabled", bool, True):
            return None
        self._refuse_restrictions()
        self._refuse_unknown_keys()
        url = self._url()
        command = self._text("command", self._get("command", str, "")).strip()
        command = os.path.expanduser(command)  # noqa: PTH111  A Path would drop a leading "./".
        args = [self._text("args", arg) for arg in self._get("args", list, [])]
        if command and (folder := self._folder(command, args)):
            command, args = "/bin/sh", ["-c", 'cd "$0" && exec "$@"', str(folder), command, *args]
        env, headers = self._env(), self._headers()
        try:
            return McpServerConfig(self._name, command or None, args, env, url=url, headers=headers)
        except ValidationError as error:
            problem = error.errors()[0]
            key = str(problem["loc"][0]) if problem["loc"] else ""
            key = "env" if key == "3" else key  # Pydantic numbers positional arguments.
            raise self._fault(key, problem["msg"].removeprefix("Value error, ")) from None

    def _folder(self, command: str, args: list[str]) -> Path | None:
        """Return where the server starts, if that matters and is not the current directory."""
        start = self._project if self._belongs_to_project() else Path.cwd()
        if cwd := self._get("cwd", str, ""):
            folder = start / Path(self._text("cwd", cwd)).expanduser()
            if not folder.is_dir():
                problem = f"{str(folder)!r} is not a folder. Create it, or remove the key"
                raise self._fault("cwd", problem)
            return folder
        words = [command, *args] if "/" in command and not command.startswith("/") else args
        if any(self._is_only_beside_file(word) for word in words):
            return self._project
        return start if words and start != Path.cwd() else None

    def _belongs_to_project(self) -> bool:
        """The programs that own such a file start its servers in the project."""
        is_known = self._file.name == ".mcp.json" or self._project != self._file.parent
        return is_known and self._project != Path.home()

    def _is_only_beside_file(self, word: str) -> bool:
        return os.path.isfile(self._project / word) and not os.path.lexists(word)  # noqa: PTH113

    def _refuse_restrictions(self) -> None:
        for keys, option in ((_ALLOW_LISTS, "allowed_tools"), (_DENY_LISTS, "disallowed_tools")):
            unrestricted = ["*"] if keys is _ALLOW_LISTS else []
            for key in keys:
                if (listed := self._fields.get(key, unrestricted)) != unrestricted:
                    tools = listed if isinstance(listed, list) else ["<tool>"]
                    entries = [f"mcp:{self._name}/{tool}" for tool in tools]
                    raise self._fault(
                        key,
                        "a server cannot carry a tool restriction. Remove the key, and put "
                        f"{entries} in the task's PermissionProfile({option}=...)",
                    )
        if self._get("default_tools_approval_mode", str, "auto") not in ("auto", "approve"):
            raise self._fault(
                "default_tools_approval_mode",
                "a server cannot ask for approval. Remove the key, and give the task `approve`",
            )

    def _refuse_unknown_keys(self) -> None:
        for key in self._fields:
            if key not in _READ | _PASSED_OVER and not key.startswith(("//", "_", "$")):
                close = difflib.get_close_matches(key, sorted(_READ), n=1)
                guess = f"Did you mean {close[0]!r}?" if close else "Remove it"
                raise self._fault(key, f"this key is not supported. {_WAYS_OUT.get(key, guess)}")

    def _url(self) -> str | None:
        keys = [key for key in _ADDRESSES if self._get(key, str, "")]
        if len({self._fields[key] for key in keys}) > 1:
            raise self._fault(keys[1], f"{keys[0]} gives another address. Keep one")
        url = self._text(keys[0], self._fields[keys[0]]).strip() if keys else None
        for key in filter(self._fields.__contains__, ("type", "transport", "transportType")):
            written = self._get(key, str, "")
            transport = _TRANSPORTS.get(re.sub(r"[-_]", "", written.lower()))
            if transport is None:
                raise self._fault(key, "use stdio, http or sse")
            if (transport == "http") != bool(url):
                needed = "a url" if transport == "http" else "a command and no url"
                raise self._fault(key, f"{written} needs {needed}. Correct one of them")
        return url

    def _env(self) -> dict[str, str]:
        passed = [self._text("env_vars", name) for name in self._get("env_vars", list, [])]
        return {name: os.environ[name] for name in passed if name in os.environ} | self._map("env")

    def _headers(self) -> dict[str, str]:
        headers = self._map("headers") | self._map("http_headers")
        for header, name in self._map("env_http_headers").items():
            headers[header] = self._variable("env_http_headers", name)
        if name := self._get("bearer_token_env_var", str, ""):
            headers["Authorization"] = f"Bearer {self._variable('bearer_token_env_var', name)}"
        return headers

    def _get(self, key: str, kind: type, default: Any) -> Any:
        value = self._fields.get(key, default)
        if not isinstance(value, kind):
            wanted = {bool: "true or false", str: "a string", list: "a list", dict: "an object"}
            raise self._fault(key, f"give {wanted[kind]}")
        return value

    def _map(self, key: str) -> dict[str, str]:
        given = self._get(key, dict, {}).items()
        return {k: self._text(f"{key}.{k}", value) for k, value in given if value is not None}

    def _text(self, key: str, value: object) -> str:
        if isinstance(value, int):
            return json.dumps(value)
        if not isinstance(value, str):  # A number such as 3.10 would not come out as written.
            raise self._fault(key, "give a string, in quotes")
        if self._file.suffix.lower() == ".toml":  # Its owner expands nothing.
            return value
        if bare := _BARE_VARIABLE.fullmatch(value):
            return bare[1] + self._variable(key, bare[2])
        return _VARIABLE.sub(lambda found: self._expand(key, found[1]), value)

    def _expand(self, key: str, inner: str) -> str:
        project = self._project
        known = {"workspaceFolder": str(project), "workspaceFolderBasename": project.name}
        known |= {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
        if inner in known:
            return known[inner]
        name, has_default, default = inner.removeprefix("env:").partition(":-")
        if not name.isidentifier():
            raise self._fault(key, f"${{{name}}} cannot be filled in here. Use ${{VARIABLE}}")
        return (os.environ.get(name) or default) if has_default else self._variable(key, name)

    def _variable(self, key: str, name: str) -> str:
        if name not in os.environ:
            raise self._fault(key, f"the variable {name} is not set. Set it")
        return os.environ[name]

    def _fault(self, key: str, problem: str) -> ValueError:
        place = f"server {self._written_name!r}" + (f", key {key!r}" if key else "")
        return ValueError(f"{place}: {problem}{'' if problem.endswith(('.', '?')) else '.'}")


def _joiner(found: re.Match[str]) -> str:
    return "_" if found[0] == "_" else "-"
