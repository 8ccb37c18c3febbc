"""Reads the deny rules of a project's `.claude/settings.json`. Nothing else in it has an effect."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from ..._values.errors import FieldError
from .files import Project, Unusable, refuse

_RULE = re.compile(r"\s*([\w*-]+)(?:\(([^\0]{0,1000})\))?\s*")
_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT = r"//[^\n]*+|/\*(?:[^*]|\*(?!/))*+(?:\*/|\Z)"
_DENY_LIST = re.compile(rf'"deny"\s*:\s*\[((?:{_STRING}|{_COMMENT}|[\s,])*+)')


@dataclass(frozen=True)
class DenyRule:
    file: str
    text: str
    tool: str
    argument: str | None

    @property
    def folder(self) -> str:
        """The folder that holds `.claude`."""
        return os.path.dirname(os.path.dirname(self.file))


def deny_rules(project: Project) -> Iterator[DenyRule]:
    for folder in project.find(".claude"):
        if os.path.isdir(folder) and not os.access(folder, os.X_OK):  # A task may have closed it.
            raise FieldError(
                "project_instructions",
                f"{folder} cannot be entered, so its deny rules are not known. "
                "Correct its permissions, or set project_instructions=False.",
            )
    for path in project.find(".claude/settings.json", ".claude/settings.local.json"):
        try:
            # To hide this file from the agent does not lift its rules.
            entries = _entries(project, path, _text(project, project.resolve(path, None)))
        except Unusable as problem:
            project.ignore(path, problem)
            continue
        for entry in entries:
            if isinstance(entry, str) and (rule := _RULE.fullmatch(entry)):
                yield DenyRule(path, entry, rule[1], rule[2] and rule[2].strip())
            else:
                project.ignore(path, "a rule is written Tool or Tool(...)", str(entry)[:200])


def _text(project: Project, file: str) -> str:
    try:
        return project.read(file, exact=True)
    except Unusable as problem:
        if os.path.isfile(file):  # It may have deny rules, which must not be lost.
            refuse(file, problem)
        raise


def _entries(project: Project, path: str, text: str) -> list[object]:
    try:
        settings = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        # A stray comma or a comment must not uncover what the team has hidden.
        found = _strings_of_deny_lists(text)
        project.ignore(path, f"it is not JSON ({error}). {len(found)} deny rules were read from it")
        return found
    permissions = settings.get("permissions", {}) if isinstance(settings, dict) else None
    if not isinstance(permissions, dict):
        raise Unusable('it does not have the form {"permissions": {"deny": [...]}}')
    others = {**settings, **{f"permissions.{key}": value for key, value in permissions.items()}}
    for key, value in others.items():
        if key not in ("$schema", "permissions", "permissions.deny") and value not in ([], {}):
            project.ignore(path, "only permissions.deny is applied", key)
    entries = permissions.get("deny") or []
    return entries if isinstance(entries, list) else [entries]


def _strings_of_deny_lists(text: str) -> list[object]:
    found: list[object] = []
    for items in _DENY_LIST.findall(text):
        for item in re.findall(f"{_STRING}|{_COMMENT}", items):
            with suppress(ValueError):
                found.append(json.loads(item))
    return found
