"""A project's instructions: from the root down to the workspace, with their imports and rules."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from ..._sandbox.boundary import Boundary
from ..._values.text import saved_text
from .files import NotUtf8, Project, Unusable, is_around_home, printable, read_bytes, refuse
from .search import literal, search

MAX_FOLDERS = 10_000
MAX_NAMED = 200
MAX_IMPORT_DEPTH = 10
MAX_RULE_FOLDERS = 200
# Some projects have megabytes of rules for single paths, most of which no task needs.
MAX_SCOPED_CHARACTERS = 20_000

_NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
# Code and comments come first, so that an @ inside them is passed over.
_MENTION = re.compile(
    r"^[ \t]*(?P<fence>```|~~~).*?(?:^[ \t]*(?P=fence)|\Z) | `[^`\n]*` | <!--.*?(?:-->|\Z)"
    r"| (?<![^\s(*_])@(?P<path>(?:\\[ ]|[^\s`])+)",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
# Unlike @alice or @types/node, such a mention was meant as an import.
_LIKE_A_FILE = re.compile(r"[.~]*/.+|.+\.(md|mdc|txt|rst|json|ya?ml|toml)")
_SCOPE = re.compile(
    r"---[ \t]*\n(?:(?!---[ \t]*\n).*\n)*?(?:paths|globs):(.*(?:\n(?:[ \t]|- ).*)*)"
)
_DEEPER = (
    "Each of these files has instructions for its own folder, or for the paths beside its name. "
    "Read it before you work on such files. Its path starts at the workspace."
)


class Instructions:
    def __init__(self, project: Project, boundary: Boundary) -> None:
        self._project = project
        self._boundary = boundary
        self._blocks: list[str] = []
        self._added: dict[str, str] = {}
        """The text of each file, by its resolved path."""
        self._scoped_room = MAX_SCOPED_CHARACTERS
        self._named: dict[str, str] = {}
        """A line for each file that the model is to read itself."""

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
                self._project.ignore(
                    path, "another file in this folder comes first. Import it there"
                )
        return [*self._blocks, *self._list_of_more()]

    def _add(self, path: str, depth: int = 0, *, is_rule: bool = False) -> bool:
        """Add a file and then its imports. Tell whether it has any text."""
        try:
            file = self._project.resolve(path, self._boundary)
            if file in self._added:
                return True
            if depth > MAX_IMPORT_DEPTH:
                raise Unusable(f"it is more than {MAX_IMPORT_DEPTH} imports deep")
            if not (text := self._project.read(file).strip()):
                return False
            scope = _SCOPE.match(text) if is_rule else None
            if scope and len(text) > self._scoped_room:
                paths = printable(" ".join(scope[1].split())[:500])
                self._named[path] = f"- {self._from_workspace(path)}, for {paths}"
                return True
            self._scoped_room -= len(text) if scope else 0
            self._project.make_room(block := self._block(path, text, scoped=bool(scope)))
        except Unusable as problem:
            if isinstance(problem, NotUtf8) and path.endswith(".md"):
                refuse(path, problem)
            self._project.ignore(path, problem)
            return False
        self._added[file] = text
        self._blocks.append(block)
        for imported in self._imports(path, text):
            self._add(imported, depth + 1)
        return True

    def _block(self, path: str, text: str, *, scoped: bool) -> str:
        name = json.dumps(self._from_workspace(path), ensure_ascii=False)
        scope = ' applies="only to the paths in its front matter"' if scoped else ""
        return f"<project-instructions file={name}{scope}>\n{text}\n</project-instructions>"

    def _imports(self, path: str, text: str) -> Iterator[str]:
        if "@" not in text:
            return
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
            if len(entered) >= MAX_RULE_FOLDERS:
                raise Unusable(f"the rules have more than {MAX_RULE_FOLDERS} folders")
            entered.add(real)
            names = sorted(os.listdir(real))
        except (Unusable, OSError) as problem:
            self._project.ignore(folder, getattr(problem, "strerror", problem))
            return
        for name in names:
            if os.path.isdir(path := f"{folder}/{name}"):
                self._add_rules(path, entered)
            elif name.endswith(".md"):
                self._add(path, is_rule=True)
            elif not name.startswith("."):
                self._project.ignore(path, "only .md files are read as rules. Rename it")

    def _adds_nothing(self, path: str) -> bool:
        """It is often a link to the file that came first, a copy of it, or just an import."""
        with suppress(Unusable):
            text = self._project.read(self._project.resolve(path, self._boundary)).strip()
            return text in ("", "AGENTS.md", "@AGENTS.md", "@../AGENTS.md", *self._added.values())
        return False

    def _list_of_more(self) -> list[str]:
        is_complete = self._name_deeper_files()
        lines = sorted(self._named.values())
        if not is_complete:
            lines.append("- Further folders may have an AGENTS.md or a CLAUDE.md too.")
        if not lines:
            return []
        block = "\n".join(["<more-instructions>", _DEEPER, *lines, "</more-instructions>"])
        try:
            self._project.make_room(block)
        except Unusable as problem:
            for path in self._named:
                self._project.ignore(path, problem)
            return []
        return [block]

    def _name_deeper_files(self) -> bool:
        """Tell whether those are all."""
        workspace = self._project.workspace
        if is_around_home(workspace):
            return True
        listings = search(workspace, ("AGENTS.md", "CLAUDE.md"), skipped=self._skipped())
        covered = {workspace}
        for path in chain.from_iterable(islice(listings, MAX_FOLDERS)):
            folder = os.path.dirname(path).removesuffix("/.claude")
            if folder not in covered and self._has_text(path):
                if len(covered) > MAX_NAMED:
                    return False
                covered.add(folder)
                self._named[path] = f"- {self._from_workspace(path)}"
        return next(listings, None) is None

    def _skipped(self) -> tuple[str, ...]:
        """Pass over dot folders, and the folders that the root's `.gitignore` names."""
        root, rules = self._project.root, []
        with suppress(Unusable, ValueError):
            rules = saved_text(read_bytes(f"{root}/.gitignore"), "replace").split("\n")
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
