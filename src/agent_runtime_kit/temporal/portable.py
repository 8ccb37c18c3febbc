"""Which tasks may enter a workflow's history: data alone, and no secret."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from .._core.accounting.redaction import is_secret_key, known_secrets
from .._values.errors import UnsupportedTaskInputError
from .._values.mcp import McpServerConfig
from .._values.task import LOCAL_FIELDS, AgentTask
from ..adapter import Login

_BIND = "on the worker, with AgentPlugin(bind=...)"
_BY_NAME = (
    "a server's settings often hold keys, and its command runs outside the sandbox. Give it to "
    "the worker, and ask for it by name: run_agent(..., mcp_servers=['name'])."
)
_SECRET_SHAPE = re.compile(
    r"(?<![\w-])(sk-(ant|proj|svcacct|admin)-[\w-]{20}|sk-[A-Za-z0-9]{40}|AIza[\w-]{35}"
    r"|gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{22}|glpat-[\w-]{20}|xox[abp]-[\w-]{20}"
    r"|AKIA[A-Z0-9]{16})"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----\s+[A-Za-z0-9+/]{20}"
    # A password in a URL, unless it is a placeholder.
    r"|://[^\s/:@]{0,256}:(?![$<{*]|(?i:pass|password|secret|token)@)[^\s/?@\"']{1,512}@"
)


def check_portable(task: AgentTask[Any], kind: str = "temporal") -> None:
    for field, reason in _problems(task):
        raise UnsupportedTaskInputError(kind, field, reason)


def check_payload(value: object) -> None:
    """Refuse a workflow's input, signal or result if a task anywhere in it is not portable."""
    for part in _parts(value):
        if isinstance(part, AgentTask):
            check_portable(part)
        elif isinstance(part, McpServerConfig):
            raise UnsupportedTaskInputError("temporal", "mcp_servers", _BY_NAME)


def _problems(task: AgentTask[Any]) -> Iterator[tuple[str, str]]:
    for name in LOCAL_FIELDS:
        if getattr(task, name) not in (None, ()):
            place = "in the workflow, or use output_schema" if name == "output_type" else _BIND
            yield name, f"it lives in one process, and only data crosses. Set it {place}."
    if task.mcp_servers:
        yield "mcp_servers", _BY_NAME
    kept = "which would stay in the workflow's history"
    secrets = set(known_secrets(task, Login(source=None)))
    for name, value in task.env.items():
        if value and value in secrets:
            yield "env", f"{name} is a secret, {kept}. Add it {_BIND}."
    for part in _parts(task.metadata):
        for key, value in part.items() if isinstance(part, Mapping) else ():
            if value and isinstance(value, str) and is_secret_key(str(key)):
                yield "metadata", f"{key!r} names a secret, {kept}. Remove or rename it."
    for name in ("goal", "system", "verify_command", "env", "metadata"):
        texts = (part for part in _parts(getattr(task, name)) if isinstance(part, str))
        if any(map(_SECRET_SHAPE.search, texts)):
            yield name, f"it holds a key or a URL with a password, {kept}. Add that {_BIND}."


def _parts(value: object) -> Iterator[object]:
    seen: set[int] = set()
    pending = [value]
    while pending:
        part = pending.pop()
        if id(part) in seen:
            continue
        seen.add(id(part))
        yield part
        if isinstance(part, Mapping):
            pending += part.values()
        elif isinstance(part, list | tuple | set | frozenset):
            pending += part
        elif isinstance(part, BaseModel):
            pending += (item for _, item in part)
        elif dataclasses.is_dataclass(part) and not isinstance(part, type | AgentTask):
            pending += (getattr(part, field.name) for field in dataclasses.fields(part))
