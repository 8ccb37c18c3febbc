"""Reads `hidden_paths`: plain paths, and git-style patterns with the files that they match now."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from ..._values.errors import FieldError
from ..boundary import Access, lookup
from ..ignore import compiled, first_match
from ..paths import nearest, upwards, within

MAX_MOUNTS = 500
"""Each match and each folder above one is a mount, and bubblewrap's time grows with the square."""
_SEARCH_SECONDS = 20
_WILDCARD = re.compile(r"[*?[]")
_MISTAKES = (
    (r"\$[{(A-Za-z_]|%[A-Za-z_]+%", "variables are not expanded. Write the full path, or use ~"),
    (r"\{[^}]*,[^}]*\}", "braces are not expanded. List each path separately"),
    (r"(?<!\\)\[[^\]/]*(/|$)", r"a [ is not closed. Write \[ for the character itself"),
    (r"[*?[].*/\.\.(/|$)", "a pattern cannot go back up with '..'. Remove it"),
    (r"\\(?![*?[\]\\ !#])", "folders are separated by /. Replace the backslash"),
    (r"^\s|\s$|\n", "it starts or ends with a space, or has a line break. Remove it"),
)


def is_pattern(entry: str | Path) -> bool:
    return bool(_WILDCARD.search(str(entry))) or str(entry).startswith("!")


class HiddenPaths:
    def __init__(self, entries: Iterable[Path], workspace: str) -> None:
        self.plain: set[str] = set()
        self.patterns: list[str] = []
        """As the lines of an ignore file that lies in /."""
        self._workspace = workspace
        self._depths: dict[str, float] = {}
        for entry in entries:
            self._add(str(entry))
        if workspace in self.plain or "/" in self.plain:
            raise FieldError(
                "permissions", "hidden_paths contains the workspace or /. Hide only paths below it."
            )

    def matches(self, rules: Mapping[str, Access]) -> set[str]:
        """Return what the patterns match among the files that these rules show."""
        found: set[str] = set()
        mounts: set[str] = set()
        for path in self._search(rules):
            found.add(target := os.path.realpath(path))
            mounts.update(takewhile(lambda step: step not in rules, upwards(target)))
            if len(mounts) > MAX_MOUNTS:
                raise FieldError(
                    "permissions",
                    f"hidden_paths matches too many paths, such as {path}: more than "
                    f"{MAX_MOUNTS}, counting their parent folders. Hide whole folders instead, or "
                    "narrow the pattern.",
                )
        return found - {self._workspace, "/"}

    def _add(self, entry: str) -> None:
        if "\0" in entry:
            raise _refusal(entry, "a path cannot contain a NUL character. Remove it")
        path = os.path.join(self._workspace, os.path.expanduser(entry))
        if not os.path.lexists(path):
            self._add_checked(entry, path)
            return
        # Names such as [id].tsx and $route.tsx are real. But an agent could make a file that is
        # named like a pattern, which must not turn the pattern off.
        self.plain.add(os.path.realpath(path))
        if _WILDCARD.search(entry):
            with suppress(FieldError):
                self._add_checked(entry, path)

    def _add_checked(self, entry: str, path: str) -> None:
        text = entry.removeprefix("!")
        if os.path.expanduser(text).startswith("~") and "/" in text:
            raise _refusal(entry, "there is no such user. Write the full path")
        for mistake, problem in _MISTAKES:
            if re.search(mistake, text):
                raise _refusal(entry, problem)
        if is_pattern(entry):
            self._add_pattern(entry)
        elif entry.startswith("/") and os.path.lexists(self._workspace + entry):
            raise _refusal(
                entry,
                f"that is an absolute path. For the workspace's {entry[1:]}, remove the leading /",
            )
        else:
            self.plain.add(os.path.realpath(path))

    def _add_pattern(self, entry: str) -> None:
        sign, text = ("!", entry[1:]) if entry.startswith("!") else ("", entry)
        if sign and not self.patterns:
            raise _refusal(entry, "an exception needs a pattern before it. Add one")
        steps = text.split("/") if "/" in text else ["**", text]
        fixed = next((n for n, step in enumerate(steps) if re.search(r"[*?[\\]", step)), -1)
        start, rest = "/".join([*steps[:fixed], ""]), steps[fixed:]
        bases = [os.path.join(self._workspace, os.path.expanduser(start))]
        if text.startswith("/"):  # For git this is the top of the work, so it stands for both.
            bases = [self._workspace + start, *([] if start == "/" else bases)]
        for base in map(os.path.realpath, bases):
            escaped = re.sub(r"[*?[\\]", r"\\\g<0>", base.rstrip("/")).replace("\n", "?")
            line = "/".join([escaped, *rest])
            named = (first_match((line,), path, 0) for path in self.plain)
            if sign and (any(named) or within(nearest(self.plain, base) or "/", self._workspace)):
                raise _refusal(
                    entry,
                    "an exception cannot reveal a path that another entry names exactly. Remove "
                    "one of the two",
                )
            self.patterns.append(sign + line)
            if not sign:
                depth = float("inf") if "**" in rest else len(rest)
                self._depths[base] = max(depth, self._depths.get(base, 0))

    def _search(self, rules: Mapping[str, Access]) -> Iterator[str]:
        deadline = time.monotonic() + _SEARCH_SECONDS
        for base, depth in self._depths.items():
            tops = [path for path in rules if within(path, base)]
            for top in dict.fromkeys([base, *tops]):
                if lookup(rules, top) is Access.NONE:
                    continue
                if match := first_match(tuple(self.patterns), top, 0):
                    yield match
                below = depth - (len(Path(top).parts) - len(Path(base).parts))
                yield from self._walk(top, below, rules, deadline)

    def _walk(
        self, top: str, depth: float, rules: Mapping[str, Access], deadline: float
    ) -> Iterator[str]:
        verdict = compiled(tuple(self.patterns)).verdict
        pending = [(top, Path(top).parts[1:], depth)]
        while pending:
            folder, steps, depth = pending.pop()
            if depth < 1 or ".git" in steps[-1:] or folder == "/proc":
                continue
            if time.monotonic() > deadline:
                problem = f"searching {top} takes over {_SEARCH_SECONDS} seconds"
                raise FieldError("permissions", f"hidden_paths: {problem}. Narrow the pattern.")
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    below = (*steps, entry.name)
                    if verdict(below, True) and entry.name != ".git":
                        yield entry.path
                    elif entry.is_dir(follow_symlinks=False) and entry.path not in rules:
                        pending.append((entry.path, below, depth - 1))


def _refusal(entry: str, problem: str) -> FieldError:
    return FieldError("permissions", f"hidden_paths contains {entry!r}, but {problem}.")
