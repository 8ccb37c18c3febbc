"""The paths that a project's `Read` and `Edit` rules name."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile

from ..._sandbox.paths import upwards, within
from ..._sandbox.view.patterns import MAX_MOUNTS
from ..._values.errors import FieldError
from .files import Project, Unusable
from .search import TOOL_FOLDERS, literal, matches, search
from .settings import DenyRule

_WILDCARD = re.compile(r"[*?[\\]")
_SYSTEM = ("/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sbin", "/sys", "/usr")
_SEARCH_SECONDS = 20
_WAY_OUT = "Change the rule, or set project_instructions=False."


@dataclass(frozen=True)
class Pattern:
    rule: DenyRule
    base: str
    """The resolved path before the first wildcard."""
    steps: tuple[str, ...]

    @property
    def line(self) -> str:
        """The pattern as a line of an ignore file in /."""
        return "/".join([literal(self.base.rstrip("/")), *self.steps])

    def covers(self, path: str) -> bool:
        if not within(path, self.base):
            return False
        return not self.steps or (path != self.base and matches((self.line,), path))


def patterns(rule: DenyRule, project: Project) -> Iterator[Pattern]:
    """As in Claude Code, `//` starts an absolute path, and `/` one in the project's folder."""
    text = rule.argument or "**"
    os.fsencode(text)  # It raises now, and not in the search, if no file can have such a name.
    if text.startswith("!") or re.search(r"\{.*,.*\}|\$[{A-Z]|[\r\n]", text):
        raise Unusable("exceptions, braces and variables are not understood")
    # All that is in a folder is the folder, and one mount in place of many.
    text = re.sub(r"(?<=[^/])(/\*\*)+(/\*)?/?$|(?<=[^/])/$", "", text)
    if text.startswith("//"):
        starts = ["/"]
    elif text == "~" or text.startswith("~/"):
        starts, text = [os.path.expanduser("~")], text[1:]
    elif text.startswith("/"):
        starts = [rule.folder]
    else:
        starts = [rule.folder, project.workspace]
        if text in ("*", "**"):
            text = "."
        elif "/" not in text and text not in (".", ".."):
            starts, text = [rule.folder], f"**/{text}"
    steps = [step for step in text.split("/") if step]
    fixed = len([*takewhile(lambda step: not _WILDCARD.search(step), steps)])
    for start in dict.fromkeys(starts):
        # A name such as [id] may be meant as it stands.
        for count in {fixed, len(steps) if os.path.lexists(f"{start}/{text}") else fixed}:
            base = os.path.realpath(os.path.join(start, *steps[:count]))
            yield Pattern(rule, base, tuple(steps[count:]))


def existing(wanted: Iterable[Pattern], project: Project, granted: Iterable[str]) -> set[str]:
    """Return the resolved paths that the sandbox has to cover. `granted` are further folders."""
    found: set[str] = set()
    searches: dict[tuple[str, float], list[Pattern]] = {}
    tops = (project.root, *granted)
    for pattern in wanted:
        if reason := _needed_by_commands(pattern, project):
            project.ignore(pattern.rule.file, reason, pattern.rule.text)
        elif pattern.covers(project.workspace):
            found.add(project.workspace)
        elif not pattern.steps:
            found.update(filter(os.path.exists, [pattern.base]))
        elif "**" not in pattern.steps:
            searches.setdefault((pattern.base, len(pattern.steps)), []).append(pattern)
        else:
            above = pattern.base != project.root and within(project.root, pattern.base)
            below = [top for top in tops if top != "/" and within(top, pattern.base)]
            for top in below if above else [pattern.base]:
                searches.setdefault((top, float("inf")), []).append(pattern)
            if above:
                reason = "commands are held to it only in the repository and the task's own paths"
                project.ignore(pattern.rule.file, reason, pattern.rule.text)
    mounts: set[str] = set()
    deadline = time.monotonic() + _SEARCH_SECONDS
    for (top, depth), group in searches.items():
        for paths in search(top, tuple(pattern.line for pattern in group), depth=depth):
            if time.monotonic() > deadline:
                raise refusal(
                    group[0].rule, project, f"takes over {_SEARCH_SECONDS} s to search for"
                )
            for path in paths:
                found.update(filter(os.path.exists, [os.path.realpath(path)]))
                mounts.update(takewhile(top.__ne__, upwards(path)))
                if len(mounts) > MAX_MOUNTS:
                    rule = next(p.rule for p in group if p.covers(path))
                    problem = f"makes the rules match more than {MAX_MOUNTS} files and folders"
                    raise refusal(rule, project, problem)
    return found


def refusal(rule: DenyRule, project: Project, problem: str) -> FieldError:
    return FieldError(
        "project_instructions", f"{rule.text!r} in {project.name(rule.file)} {problem}. {_WAY_OUT}"
    )


def _needed_by_commands(pattern: Pattern, project: Project) -> str | None:
    inside = within(pattern.base, project.root)
    steps = (*pattern.base[len(project.root) :].split("/"), *pattern.steps) if inside else ()
    needed = next((step for step in steps if step in TOOL_FOLDERS), None)
    if not inside and pattern.rule.tool == "Read":
        needed = next((folder for folder in _SYSTEM if within(pattern.base, folder)), None)
    return needed and f"only file tools are held to it, since commands need {needed}"
