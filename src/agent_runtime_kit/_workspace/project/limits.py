"""A project's deny rules, as what they take away from a task."""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

from ..._sandbox.boundary import Access, Boundary
from ..._sandbox.paths import nearest, within
from ..._shell.rules import CommandRules, leading_words
from ..._values.errors import FieldError
from ..._values.permissions import PermissionProfile
from .files import Project, Unusable
from .paths import Pattern, existing, patterns, refusal
from .settings import DenyRule, deny_rules

_KINDS: Mapping[str, str] = {
    **{"Bash": "shell", "Read": "read", "Edit": "edit"},
    **dict.fromkeys(("WebFetch", "WebSearch"), "web"),
    **dict.fromkeys(("Agent", "Task"), "subagent"),
}
_EDITS = ("Edit", "Write", "MultiEdit", "NotebookEdit")


class Limits:
    def __init__(self, project: Project, tools: Collection[str], servers: Collection[str]) -> None:
        """`tools` are the vendor's own names, and `servers` the task's MCP servers."""
        self._project = project
        self._known_tools = tools
        self._servers = servers
        self.tools: list[str] = []
        """Entries for `disallowed_tools`."""
        self.commands = CommandRules()
        self.unreadable: list[Pattern] = []
        self.unwritable: list[Pattern] = []
        self._files: set[str] = set()
        for rule in deny_rules(project):
            try:
                self._take(rule)
                self._files.add(os.path.realpath(rule.file))
            except (Unusable, UnicodeError) as problem:
                project.ignore(rule.file, problem, rule.text)

    def hidden_paths(self, profile: PermissionProfile) -> list[Path]:
        for pattern in self.unreadable:
            if pattern.covers(self._project.workspace):
                raise refusal(pattern.rule, self._project, "hides the workspace")
        found = existing(self.unreadable, self._project, self._granted(profile))
        return [Path(path) for path in sorted(found) if not within(self._project.workspace, path)]

    def protect(self, boundary: Boundary, profile: PermissionProfile) -> Boundary:
        """Make what the rules name read-only. What was hidden stays so."""
        paths = existing(self.unwritable, self._project, self._granted(profile))
        if paths or boundary.confines:
            paths |= self._files  # Or one task could lift the rules for the next.
        below = (str(path) for path in boundary.paths(Access.WRITE) if nearest(paths, str(path)))
        closed = [Path(p) for p in (*paths, *below) if boundary.access(p) is Access.WRITE]
        return boundary.with_rules(dict.fromkeys(closed, Access.READ)) if closed else boundary

    def _granted(self, profile: PermissionProfile) -> list[str]:
        named = (*profile.readable_paths, *profile.writable_paths)
        workspace = self._project.workspace
        return [os.path.realpath(os.path.join(workspace, os.path.expanduser(p))) for p in named]

    def _take(self, rule: DenyRule) -> None:
        if not rule.argument or (rule.argument == "*" and rule.tool not in _EDITS):
            self.tools.append(self._list_entry(rule.tool))
        elif rule.tool == "Bash":
            self._take_command(" ".join(rule.argument.split()))
        elif rule.tool == "Read" or rule.tool in _EDITS:
            # An accent has two spellings that look alike, and a file's name may have either.
            forms = [rule.argument, *(normalize(form, rule.argument) for form in ("NFC", "NFD"))]
            spelled = (replace(rule, argument=form) for form in dict.fromkeys(forms))
            found = [pattern for one in spelled for pattern in patterns(one, self._project)]
            root = self._project.root
            if any(p.base != root and p.covers(root) for p in found):
                raise Unusable("it covers a folder around the repository")
            (self.unreadable if rule.tool == "Read" else self.unwritable).extend(found)
        else:
            raise Unusable("only rules for Read, Edit and Bash can have a pattern")

    def _list_entry(self, tool: str) -> str:
        if tool in _KINDS or tool in self._known_tools:
            return _KINDS.get(tool, tool)
        for server in self._servers:
            if named := re.fullmatch(rf"mcp__{re.escape(server)}(?:__\*|__([\w-]+))?", tool):
                return f"mcp:{server}/{named[1]}" if named[1] else f"mcp:{server}"
        raise Unusable("this task has no such tool")

    def _take_command(self, text: str) -> None:
        """`git push:*` and `git push *` are leading words. Any other rule is a whole command."""
        rules, start = self.commands, re.sub(r"[: ]\*$", "", text)
        with suppress(FieldError):
            if start != text and " ".join(words := leading_words("", start)) == start:
                self.commands = replace(rules, denied=(*rules.denied, words))
                return
        whole = (text,) if start == text else (start, f"{start} *")
        self.commands = replace(rules, denied_patterns=(*rules.denied_patterns, *whole))
