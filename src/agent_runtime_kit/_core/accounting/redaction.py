"""Keeps secrets out of events, audits and error texts: by key, and by known value."""

import dataclasses
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from ..._interface.profile import Login
from ..._values.result import AgentResult
from ..._values.task import AgentTask
from ..._workspace.changes.masking import masked_diff

MASK = "[redacted]"
MIN_SECRET = 6  # Masking a shorter value, such as "1" or "true", would only garble the text.
MAX_DEPTH = 32
_MAX_VALUES = 1_000_000

_SECRET_KEY = re.compile(
    r"(token|(api|access|private|secret|signing)key(id)?|secrets?|password|passwd|passphrase"
    r"|credentials?|authorization|cookie)$"
)
_SECRET_VARIABLE = re.compile(r"(^|_)(KEY|PAT|PASS|DSN|SECRET|TOKEN|PASSWORD|HEADERS)(_|$)")


@lru_cache(maxsize=4096)
def is_secret_key(name: str) -> bool:
    return bool(_SECRET_KEY.search(re.sub(r"[^a-z]", "", name.lower())))


@lru_cache(maxsize=4096)
def _is_secret_variable(name: str) -> bool:
    return is_secret_key(name) or bool(_SECRET_VARIABLE.search(name.upper()))


def known_secrets(task: AgentTask[Any], login: Login | None) -> Iterator[str]:
    login = login or Login(source=None)
    yield from login.secrets
    for variables in (login.environment, task.env, *(server.env for server in task.mcp_servers)):
        for name, value in variables.items():
            # A number under such a name is a setting, as in MAX_TOKEN_COUNT.
            if _is_secret_variable(name) and (is_secret_key(name) or not value.isdigit()):
                yield value
    for server in task.mcp_servers:
        for value in server.headers.values():
            yield from (value, value.rpartition(" ")[2])  # A token may show without its "Bearer".


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        long_enough = {secret for secret in secrets if len(secret) >= MIN_SECRET}
        self.secrets = sorted(long_enough, key=lambda secret: (-len(secret), secret))
        self.longest = len(self.secrets[0]) if self.secrets else 0
        self.pattern = re.compile("|".join(map(re.escape, self.secrets)) or "(?!)")

    def text(self, text: str) -> str:
        return self.pattern.sub(MASK, text) if self.secrets else text

    def preview(self, text: str, size: int) -> str:
        """Keep the start and the end, where a failure shows. No cut leaves part of a secret."""
        if len(text) <= size:
            return self.text(text)
        head, cut = RedactedStream(self).feed(text[: size // 2]), len(text) - size // 2
        for secret in self.secrets:
            across = text.find(secret, max(0, cut - len(secret) + 1), cut + len(secret) - 1)
            cut = cut if across < 0 else across + len(secret)
        return f"{head}\n... [{len(text):,} characters in all] ...\n{self.text(text[cut:])}"

    def diff(self, diff: str) -> str:
        return masked_diff(diff, self.text)

    def result(self, result: AgentResult[Any]) -> AgentResult[Any]:
        """Mask what a result keeps whole for its caller: the answer and the diffs."""
        output, parsed = self.text(result.output), result.parsed_output
        if parsed is not None:
            plain = json.loads(result.output)
            if (safe := self.data(plain)) != plain:
                output, parsed = json.dumps(safe, ensure_ascii=False), safe
        diffs = [
            dataclasses.replace(a, diff=a.diff and self.diff(a.diff)) for a in result.artifacts
        ]
        return dataclasses.replace(
            result, output=output, parsed_output=parsed, artifacts=tuple(diffs)
        )

    def data(self, data: object) -> Any:
        """Return a masked copy as JSON data, whatever cycles, depth or objects it holds."""
        above: set[int] = set()
        budget = _MAX_VALUES

        def copy(value: object) -> Any:
            nonlocal budget
            budget -= 1
            if isinstance(value, str):
                return self.text(value)
            if value is None or isinstance(value, int):
                return value
            if isinstance(value, float) and math.isfinite(value):
                return value
            if not isinstance(value, Mapping | list | tuple | set | frozenset):
                return self.text(_describe(value))
            if id(value) in above or len(above) >= MAX_DEPTH or budget < 0:
                return "[cycle]" if id(value) in above else "[cut]"
            above.add(id(value))
            copied: object
            if isinstance(value, Mapping):
                named = ((_describe(key), item) for key, item in list(value.items()))
                copied = {self.text(k): MASK if is_secret_key(k) else copy(v) for k, v in named}
            else:
                copied = [copy(item) for item in list(value)]
            above.remove(id(value))
            return copied

        return copy(data)


class RedactedStream:
    """Masks text that comes in pieces, by holding back an end that may begin a secret."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._initials = {secret[0] for secret in redactor.secrets}
        self._held = ""

    def feed(self, piece: str) -> str:
        if not self._initials:
            return piece
        text, safe, done = self._held + piece, [], 0
        hold = self._unfinished(text, 0)
        for found in self._redactor.pattern.finditer(text):
            if found.start() >= hold:
                break
            safe += [text[done : found.start()], MASK]
            done = found.end()
            if done > hold:
                hold = self._unfinished(text, done)
        self._held = text[hold:]
        return "".join(safe) + text[done:hold]

    def flush(self) -> str:
        held, self._held = self._held, ""
        return self._redactor.text(held)

    def _unfinished(self, text: str, start: int) -> int:
        """Return the first place from which the text could still grow into a secret."""
        for place in range(max(start, len(text) - self._redactor.longest + 1), len(text)):
            if text[place] in self._initials:
                end = text[place:]
                for secret in self._redactor.secrets:
                    if len(secret) > len(end) and secret.startswith(end):
                        return place
        return len(text)


def _describe(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return f"[{type(value).__name__}]"
