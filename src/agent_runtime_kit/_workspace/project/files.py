"""Reads a project's agent files, and notes those that have no effect."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from ..._sandbox.boundary import Access, Boundary
from ..._sandbox.git import find_git_layout
from ..._sandbox.paths import upwards, within
from ..._sandbox.view.disk import Disk
from ..._sandbox.view.repository import ignores
from ..._values.errors import FieldError
from ..._values.text import saved_text

MAX_FILE_BYTES = 500_000

# What other programs read. `settings.json`, `CLAUDE.md`, `rules` and `skills` are looked into.
_UNUSED = {
    "a project's hooks, commands and agents are not loaded": (
        *(".claude/agents", ".claude/commands", ".claude/hooks", ".claude/output-styles"),
        *(".agents/rules", ".agents/workflows", ".agents/hooks.json", ".codex", ".gemini"),
        *(".agents/agents", ".qwen", ".kimi-code", ".github/hooks", ".github/agents", ".vibe"),
    ),
    "only the task's mcp_servers are started": (".mcp.json",),
    "it is not read. Import it from AGENTS.md with @": (
        *("AGENTS.override.md", "CLAUDE.local.md", "GEMINI.md", ".cursorrules", ".cursor/rules"),
        *(".github/copilot-instructions.md", ".windsurfrules", ".clinerules", "QWEN.md"),
    ),
    "it hides nothing. Use Read rules, or hidden_paths": (
        *(".claudeignore", ".cursorignore", ".geminiignore", ".aiexclude"),
    ),
}


class Unusable(Exception):
    """A file is not used. The message says why."""


class NotUtf8(Unusable):
    """A file is in another encoding, or is not text."""


def refuse(path: str, problem: Unusable) -> NoReturn:
    """Refuse a task that would otherwise run without its project's instructions or limits."""
    reason = f"{printable(path)} cannot be used: {problem}, or set project_instructions=False."
    raise FieldError("project_instructions", reason) from None


class Project:
    def __init__(self, boundary: Boundary, room: int) -> None:
        self.workspace = str(boundary.workspace)
        self.root = _root(boundary)
        self.folders = [f for f in upwards(self.workspace) if within(f, self.root)][::-1]
        """From the root down to the workspace."""
        self.ignored: dict[str, str] = {}
        """The reason for each file or rule, by its name."""
        self.has_agent_files = False
        self._room = room

    def make_room(self, text: str) -> None:
        """Count text for the model against the bytes that are left."""
        if (size := len(text.encode()) + 2) > self._room:
            raise Unusable("the goal and the other instructions leave no room for it")
        self._room -= size

    def find(self, *names: str) -> Iterator[str]:
        """Yield the paths with these names in each of `folders`."""
        for folder in self.folders:
            for name in names:
                if os.access(path := f"{folder}/{name}", os.F_OK, follow_symlinks=False):
                    self.has_agent_files = True
                    yield path

    def name(self, path: str) -> str:
        """Return a path as users know it: from the root, if it lies below."""
        return printable(os.path.relpath(path, self.root) if within(path, self.root) else path)

    def ignore(self, path: str, reason: object, part: str = "") -> None:
        self.ignored[self.name(path) + (part and f": {printable(part)}")] = str(reason)

    def note_unused_files(self) -> None:
        for reason, names in _UNUSED.items():
            for path in self.find(*names):
                self.ignore(path, reason)

    def resolve(self, path: str, boundary: Boundary | None) -> str:
        """Follow a path's links, unless it is outside the repository or hidden by a boundary."""
        if "\0" in path or not within(target := os.path.realpath(path), self.root):
            raise Unusable("it leads out of the repository")
        if boundary and boundary.access(target) is Access.NONE:
            raise Unusable("it is hidden from the task")
        return target

    def read(self, file: str, *, exact: bool = False) -> str:
        """Return the text of a resolved path, with plain line ends.

        Unless it must be `exact`, a stray byte costs only its own character, and is noted.
        """
        data = read_bytes(file)
        try:
            text = saved_text(data, "strict" if exact else "replace")
        except ValueError as error:
            raise NotUtf8(str(error).removesuffix(".")) from None
        if "\ufffd" in text and "\ufffd".encode() not in data:
            reason = "they are not UTF-8, so the model gets \ufffd for them. Save the file as UTF-8"
            self.ignore(file, reason, "some characters")
        return text


def read_bytes(file: str) -> bytes:
    disk = Disk()
    if (data := disk.read(file, MAX_FILE_BYTES + 1)) is None:
        if stat.S_ISREG(disk.mode(file)):
            raise Unusable("it cannot be read. Check its permissions")
        raise Unusable("it is missing, or is not a file")
    if len(data) > MAX_FILE_BYTES:
        raise Unusable(f"it is over {MAX_FILE_BYTES:,} bytes. Shorten it")
    return data


def printable(text: str) -> str:
    """A file's name may hold a line end, or bytes that are no UTF-8."""
    return re.sub("[\0-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text)


def is_around_home(folder: str) -> bool:
    return within(os.path.realpath(os.path.expanduser("~")), folder)


def _root(boundary: Boundary) -> str:
    """Return the top of the repository that the workspace is a part of, or else the workspace."""
    workspace = str(boundary.workspace)
    top = next((f for f in upwards(workspace) if os.access(f"{f}/.git", os.F_OK)), workspace)
    if top == workspace or is_around_home(top) or boundary.access(top) is Access.NONE:
        return workspace
    git = find_git_layout(Path(workspace))
    return str(git.top) if git and git.folders and not ignores(git, workspace) else workspace
