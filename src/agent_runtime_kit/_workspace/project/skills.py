"""Skills: folders with a `SKILL.md`. The model is told of each, and reads it when it needs to."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

from ..._import_lock import import_lock
from ..._sandbox.boundary import Access, Boundary
from ..._sandbox.paths import within
from ..._values.errors import FieldError
from .files import Project, Unusable, printable

MAX_DESCRIPTION = 1_024
MAX_FRONT_MATTER = 20_000
_MAX_NAME = 64
_MAX_DEPTH = 3
_MAX_FOLDERS = 2_000

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_ENTRY = re.compile(r"^([\w-]+):[ \t]*(?:[|>][-+]?$)?(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
_INLINE_COMMAND = re.compile(r"(?<!\S)!`[^`\n]+`|^```!", re.MULTILINE)
_INERT = ("hooks", "allowed-tools", "context", "agent", "model")
_INTRODUCTION = (
    "A skill holds instructions for one kind of work. When the task fits a skill's description, "
    "read its SKILL.md first and follow it. Paths in it start at its folder, and you may run its "
    "scripts."
)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    file: str
    """The resolved path of its `SKILL.md`."""
    text: str
    fields: Mapping[str, object]

    @property
    def entry(self) -> str:
        return f"- {self.name}: {self.description}\n  {printable(self.file)}"


def given_folders(entries: Iterable[Path]) -> list[str]:
    """Resolve `task.skills`. An entry is a skill, or a folder of skills."""
    folders: list[str] = []
    for entry in entries:
        path = os.path.expanduser(entry.parent if entry.name == "SKILL.md" else entry)
        if "\0" in path or not (found := list(_skill_folders(path))):
            raise FieldError(
                "skills", f"there is no SKILL.md in or below {str(entry)!r}. Check the path."
            )
        folders += map(os.path.realpath, found)
    return list(dict.fromkeys(folders))


class Skills:
    def __init__(self, project: Project, boundary: Boundary) -> None:
        self._project = project
        self._boundary = boundary
        self._by_name: dict[str, Skill] = {}

    @property
    def blocks(self) -> list[str]:
        entries = [self._by_name[name].entry for name in sorted(self._by_name)]
        return [_block(entries)] if entries else []

    def add_given(self, folder: str) -> None:
        """The caller counts on these, so one that cannot be used is refused."""
        file = os.path.realpath(f"{folder}/SKILL.md")
        try:
            if self._boundary.access(file) is Access.NONE:
                raise Unusable("it is hidden from the task")
            self._add(self._read(folder, file))
        except Unusable as problem:
            raise FieldError(
                "skills",
                f"{folder}/SKILL.md cannot be used: {problem}. "
                "Correct it, or remove it from skills.",
            ) from None

    def add_projects(self) -> None:
        """Of two with one name, the one nearer to the workspace counts."""
        for top in reversed([*self._project.find(".claude/skills", ".agents/skills")]):
            try:
                self._project.resolve(top, self._boundary)
                entries = [f"{top}/{name}" for name in sorted(os.listdir(top)) if name[0] != "."]
            except (Unusable, OSError) as problem:
                self._project.ignore(top, getattr(problem, "strerror", problem))
                continue
            for entry in entries:
                self._add_below(entry)

    def _add_below(self, entry: str) -> None:
        inside = within(os.path.realpath(entry), self._project.root)
        folders = list(_skill_folders(entry)) if inside else [entry]
        if not folders and os.path.basename(entry) != "README.md":
            self._project.ignore(entry, "a skill is a folder with a SKILL.md")
        for folder in folders:
            try:
                file = self._project.resolve(f"{folder}/SKILL.md", self._boundary)
                skill = self._read(folder, file)
                if str(skill.fields.get("disable-model-invocation")).lower() == "true":
                    raise Unusable("it sets disable-model-invocation. Name it in the task's skills")
                self._add(skill)
            except Unusable as problem:
                if not self._knows(folder):
                    self._project.ignore(f"{folder}/SKILL.md", problem)

    def _knows(self, folder: str) -> bool:
        file = os.path.realpath(f"{folder}/SKILL.md")
        return any(skill.file == file for skill in self._by_name.values())

    def _read(self, folder: str, file: str) -> Skill:
        text = self._project.read(file).strip()
        front = _FRONT_MATTER.match(text)
        if not front and text.startswith("---"):
            raise Unusable("its front matter does not end with a line of ---")
        if front and front.end() > MAX_FRONT_MATTER:
            raise Unusable(f"its front matter is over {MAX_FRONT_MATTER:,} characters")
        fields = _fields(front[1]) if front else {}
        opening = text[front.end() if front else 0 :].strip().partition("\n\n")[0].lstrip("# ")
        name = _line(fields.get("name")) or _line(os.path.basename(folder))
        if not (description := _line(fields.get("description")) or _line(opening)):
            raise Unusable("it has no description")
        return Skill(name[:_MAX_NAME], description[:MAX_DESCRIPTION], file, text, fields)

    def _add(self, skill: Skill) -> None:
        if known := self._by_name.get(skill.name):
            if known.text == skill.text:
                return
            raise Unusable(f"{self._project.name(known.file)} has the same name")
        self._project.make_room(skill.entry if self._by_name else _block([skill.entry]))
        self._by_name[skill.name] = skill
        for key in _INERT:
            if key in skill.fields:
                self._project.ignore(skill.file, "a skill only instructs the model", key)
        if _INLINE_COMMAND.search(skill.text):
            self._project.ignore(skill.file, "the model reads them as text", "inline commands")


def _block(entries: list[str]) -> str:
    return "\n".join(["<skills>", _INTRODUCTION, *entries, "</skills>"])


def _skill_folders(top: str) -> Iterator[str]:
    """Teams sort their skills into folders, and link to those of others."""
    pending = [(top, 0)]
    for _ in range(_MAX_FOLDERS):
        if not pending:
            return
        folder, depth = pending.pop()
        if os.path.lexists(f"{folder}/SKILL.md"):
            yield folder
        elif depth < _MAX_DEPTH:
            with suppress(OSError), os.scandir(folder) as entries:
                below = [e.path for e in entries if e.name[0] != "." and e.is_dir()]
                pending += [(path, depth + 1) for path in sorted(below, reverse=True)]


@cache
@import_lock()
def _yaml() -> ModuleType:
    return import_module("yaml")


@lru_cache(maxsize=1024)
def _fields(front_matter: str) -> Mapping[str, object]:
    yaml = _yaml()
    # This loader makes only strings, lists and dicts.
    with suppress(yaml.YAMLError, RecursionError, ValueError):
        if isinstance(fields := yaml.load(front_matter, yaml.BaseLoader), dict):
            return fields
    # Many skills have a description such as "Use when: ...", which is no valid YAML.
    return dict(_ENTRY.findall(front_matter))


def _line(value: object) -> str:
    return printable(" ".join(value.split())[:MAX_DESCRIPTION]) if isinstance(value, str) else ""
