"""Git's ignore rules, kept in memory so that editing their files during a run changes nothing."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

Matcher = Callable[[str], object]

_TOKEN = re.compile(r"\\(.)|\[[!^]?\]?(?:\[:\w+:\]|[^\]])*\]", re.DOTALL)
_CLASSES = {"alpha": "A-Za-z", "digit": "0-9", "alnum": "A-Za-z0-9", "upper": "A-Z"}
_CLASSES |= {"lower": "a-z", "space": " \t", "blank": " \t", "xdigit": "0-9A-Fa-f"}


@dataclass(frozen=True)
class _Rule:
    parts: tuple[Matcher | None, ...]
    """One for each step of a path, where None is `**`."""
    folders_only: bool
    ignores: bool


class IgnoreFile:
    """The rules of one file. It lies `depth` steps below the top of its tree."""

    def __init__(self, data: bytes, depth: int) -> None:
        self._depth = depth
        self._rules: list[_Rule] = []
        last_steps = []
        for line in data.decode("utf-8-sig", "surrogateescape").split("\n"):
            line = line.removesuffix("\r")
            trimmed = line.rstrip(" ")
            line = trimmed + " " if trimmed.endswith("\\") and trimmed != line else trimmed
            pattern = line.removeprefix("!").removesuffix("/")
            if not pattern or line.startswith("#"):
                continue
            steps = pattern.removeprefix("/").split("/") if "/" in pattern else ["**", pattern]
            if steps[-1] == "**":
                steps.append("*")
            parts = tuple(
                None if step == "**" else re.compile(_regex(step)).match for step in steps
            )
            self._rules.append(_Rule(parts, line.endswith("/"), not line.startswith("!")))
            last_steps.append(_regex(steps[-1]))
        self._rules.reverse()
        # Most names concern no rule, and one expression tells so.
        self._may_match = re.compile("|".join(last_steps) or "(?!)").match

    def verdict(self, steps: tuple[str, ...], is_folder: bool) -> bool | None:
        """Tell whether the last rule that matches ignores a path. None if no rule does."""
        if self._may_match(steps[-1]):
            for rule in self._rules:
                if (is_folder or not rule.folders_only) and _matches(rule, steps[self._depth :]):
                    return rule.ignores
        return None


def is_ignored(files: tuple[IgnoreFile, ...], steps: tuple[str, ...], is_folder: bool) -> bool:
    """Ask the files in order, the nearest first."""
    for file in files:
        if (verdict := file.verdict(steps, is_folder)) is not None:
            return verdict
    return False


@lru_cache(maxsize=64)
def compiled(lines: tuple[str, ...]) -> IgnoreFile:
    return IgnoreFile(os.fsencode("\n".join(lines)), 0)


def first_match(lines: tuple[str, ...], path: str, min_depth: int) -> str | None:
    """Return an absolute path, or the folder above it, that rules in `/` ignore.

    As in git, they do not reach into `.git`.
    """
    steps = tuple(path.split("/")[1:])
    for depth in range(max(min_depth, 1), len(steps) + 1):
        if ".git" not in steps[:depth] and compiled(lines).verdict(steps[:depth], True):
            return "/" + "/".join(steps[:depth])
    return None


def exclusions(paths: Iterable[str]) -> bytes:
    """Return rules for paths below a checkout's top. Without, `git add -A` fails at each mask."""
    names = (re.sub(r"[*?[\\ ]", r"\\\g<0>", path).replace("\n", "?") for path in paths)
    return os.fsencode("".join(f"\n/{name}" for name in sorted(names)) + "\n")


def _matches(rule: _Rule, steps: tuple[str, ...]) -> bool:
    last = rule.parts[-1]
    if last and not last(steps[-1]):
        return False
    reached = {0}
    for part in rule.parts:
        if part is None:
            reached = set(range(min(reached), len(steps) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(steps) and part(steps[at])}
        if not reached:
            return False
    return len(steps) in reached


def _regex(step: str) -> str:
    """Spell git's escapes and classes for fnmatch, whose expressions cannot run away."""

    def respell(token: re.Match[str]) -> str:
        if token[1]:
            return f"[{token[1]}]" if token[1] in "*?[" else token[1]
        named = re.sub(r"\[:(\w+):\]", lambda name: _CLASSES.get(name[1], ""), token[0])
        return "[!" + named[2:] if named.startswith("[^") else named

    return fnmatch.translate(_TOKEN.sub(respell, step))
