"""A project's instructions: from the root down to the workspace, with their imports and rules."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from ..._sandbox.boundary import Boundary
from .files import Project, Unusable, is_around_home, printable
from .search import literal, search

MAX_FOLDERS = 10_000
MAX_NAMED = 200
MAX_IMPORT_DEPTH = 10

_NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
# Code and comments come first, so that an @ inside them is passed over.
_MENTION = re.compile(
    r"^[ \t]*(?P<fence>```|~~~).*?(?:^[ \t]*(?P=fence)|\Z) | `[^`\n]*` | <!--.*?(?:-->|\Z)"
    r"| (?<![^\s(*_])@(?P<path>(?:\\[ ]|[^\s`])+)",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
# Unlike @alice or @types/node, such a mention was meant as an import.
_LIKE_A_FILE = re.compile(r"[.~]*/.+|.+\.(md|mdc|txt|rst|json|ya?ml|toml)")
_SCOPED = re.compile(r"---\n(?:(?!---\n).*\n)*?(paths|globs):")
_DEEPER = (
    "These folders have instructions of their own. Before you work on files in one of them, read "
    "its file. Paths start at the workspace."
)


class Instructions:
    def __init__(self, project: Project, boundary: Boundary) -> None:
        self._project = project
        self._boundary = boundary
        self._blocks: list[str] = []
        self._added: dict[str, str] = {}
        """The text of each file, by its resolved path."""

    def gather(self) -> list[str]:
        found = list(self._project.find(*_NAMES))
        rules = list(self._project.find(".claude/rules"))
        shadowed: list[str] = []
        for folder in self._project.folders:
            files = (path for name in _NAMES if (path := f"{folder}/{name}") in found)
            if any(map(self._add, files)):
                shadowed += files
            if f"{folder}/.claude/rules" in rules:
                self._add_rules(f"{folder}/.claude/rules", set())
        for path in shadowed:
            if not self._adds_nothing(path):
                self._project.ignore(path, "another file of this folder comes first")
        return [*self._blocks, *self._deeper()]

    def _add(self, path: str, depth: int = 0) -> bool:
        """Add a file and then its imports. Tell whether it has any text."""
        try:
            file = self._project.resolve(path, self._boundary)
            if file in self._added:
                return True
            if depth > MAX_IMPORT_DEPTH:
                raise Unusable(f"it is more than {MAX_IMPORT_DEPTH} imports deep")
            if not (text := self._project.read(file).strip()):
                return False
            self._project.make_room(block := self._block(path, text))
        except Unusable as problem:
            self._project.ignore(path, problem)
            return False
        self._added[file] = text
        self._blocks.append(block)
        for imported in self._imports(path, text):
            self._add(imported, depth + 1)
        return True

    def _block(self, path: str, text: str) -> str:
        name = json.dumps(self._from_workspace(path), ensure_ascii=False)
        scope = ' applies="only to the paths in its front matter"' if _SCOPED.match(text) else ""
        return f"<project-instructions file={name}{scope}>\n{text}\n</project-instructions>"

    def _imports(self, path: str, text: str) -> Iterator[str]:
        folders = (os.path.dirname(os.path.realpath(path)), os.path.dirname(path))
        for mention in dict.fromkeys(m["path"] for m in _MENTION.finditer(text) if m["path"]):
            name = mention.replace("\\ ", " ").partition("#")[0].rstrip(".,;:!?)*_")
            if not name or len(name) > 1000:
                continue
            spelled = os.path.expanduser(name) if name.startswith("~/") else name
            places = [os.path.normpath(os.path.join(folder, spelled)) for folder in folders]
            if file := next(filter(os.path.isfile, places), None):
                yield file
            elif _LIKE_A_FILE.fullmatch(name):
                self._project.ignore(path, "there is no such file", f"@{name}")

    def _add_rules(self, folder: str, entered: set[str]) -> None:
        try:
            if (real := self._project.resolve(folder, self._boundary)) in entered:
                return
            entered.add(real)
            names = sorted(os.listdir(real))
        except (Unusable, OSError) as problem:
            self._project.ignore(folder, getattr(problem, "strerror", problem))
            return
        for name in names:
            if os.path.isdir(path := f"{folder}/{name}"):
                self._add_rules(path, entered)
            elif name.endswith(".md"):
                self._add(path)
            elif not name.startswith("."):
                self._project.ignore(path, "a rule's name ends in .md")

    def _adds_nothing(self, path: str) -> bool:
        """It is often a link to the file that came first, a copy of it, or just an import."""
        with suppress(Unusable):
            text = self._project.read(self._project.resolve(path, self._boundary)).strip()
            return text in ("", "AGENTS.md", "@AGENTS.md", "@../AGENTS.md", *self._added.values())
        return False

    def _deeper(self) -> list[str]:
        workspace = self._project.workspace
        if is_around_home(workspace):
            return []
        folders = search(workspace, ("AGENTS.md", "CLAUDE.md"), skipped=self._skipped())
        files: dict[str, str] = {}
        for path in chain.from_iterable(islice(folders, MAX_FOLDERS)):
            folder = os.path.dirname(path).removesuffix("/.claude")
            if folder != workspace and folder not in files and self._has_text(path):
                files[folder] = path
                if len(files) > MAX_NAMED:
                    break
        lines = sorted(f"- {self._from_workspace(path)}" for path in [*files.values()][:MAX_NAMED])
        if next(folders, None) is not None or len(files) > MAX_NAMED:
            lines.append("- Further folders may have an AGENTS.md or a CLAUDE.md too.")
        block = "\n".join(["<more-instructions>", _DEEPER, *lines, "</more-instructions>"])
        try:
            self._project.make_room(block if lines else "")
        except Unusable as problem:
            for path in files.values():
                self._project.ignore(path, problem)
            return []
        return [block] if lines else []

    def _skipped(self) -> tuple[str, ...]:
        """Pass over dot folders, and the folders that the root's `.gitignore` names."""
        root, rules = self._project.root, []
        with suppress(Unusable):
            rules = self._project.read(f"{root}/.gitignore", quietly=True).split("\n")
        lines = []
        for rule in map(str.strip, rules):
            sign, pattern = ("!", rule[1:]) if rule.startswith("!") else ("", rule)
            if pattern and not rule.startswith("#"):
                anywhere = "" if "/" in pattern.rstrip("/") else "**/"
                lines.append(f"{sign}{literal(root)}/{anywhere}{pattern.lstrip('/')}")
        return (*lines, ".*", "!.claude", "!.github", "**/.claude/*")

    def _has_text(self, path: str) -> bool:
        with suppress(Unusable, OSError):
            file = self._project.resolve(path, self._boundary)
            return file not in self._added and os.path.isfile(file) and os.stat(file).st_size > 1
        return False

    def _from_workspace(self, path: str) -> str:
        return printable(os.path.relpath(path, self._project.workspace))
