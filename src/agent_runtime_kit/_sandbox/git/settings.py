"""Config, hooks and the like, which only go in: the agent gets copies, and may change those."""

import os
import re
import stat
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from ..boundary import Access, Boundary
from ..ignore import exclusions
from ..scrub import scrub
from .pair import Pair

_CONFIG = re.compile(r"(?!.*\.lock$).*(config|\.inc$)")
_OF_WORKTREES = ("gitdir", "commondir", "locked")
# The user's keys are hidden, and the private folder keeps its refs and its index in plain files.
_OVERRIDES = b"""
[commit]\n\tgpgSign = false
[tag]\n\tgpgSign = false\n\tforceSignAnnotated = false
[push]\n\tgpgSign = false
[core]\n\tsplitIndex = false
[gc]\n\tauto = 0
[maintenance]\n\tauto = false
"""
_REF_STORAGE = re.compile(rb"(?im)^\s*refstorage\s*=.*\n?")
# A copy of the workspace has the same sizes and times, so git need not read each file again.
_IN_A_COPY = b"[core]\n\tcheckStat = minimal\n\ttrustCtime = false\n"


class Settings:
    def __init__(
        self, pair: Pair, boundary: Boundary, checkouts: Mapping[str, Collection[str]]
    ) -> None:
        """`checkouts` has each one's folder, relative to the common one, and what it excludes."""
        self._pair = pair
        self._boundary = boundary
        self._checkouts = checkouts
        self._copies: dict[str, bytes] = {}

    def copy_logs(self) -> None:
        real = self._pair.real
        heads = (os.path.join(own, "logs/HEAD") for own in self._checkouts)
        for name in (*heads, *real.walk("logs/refs/heads")):
            if content := real.read(name):
                self._pair.private.write(name, content)

    def bring_in(self) -> None:
        """Copy what is new or changed, unless the agent has changed its copy."""
        real, private = self._pair.real, self._pair.private
        for name in {*self._names()}:
            status, content = real.status(name), self._content(name)
            if status and stat.S_ISLNK(status.st_mode):
                if not private.status(name):
                    private.symlink(name, real.target(name))
            elif content is not None and content != (before := self._copies.get(name)):
                if private.read(name) == before:
                    private.write(name, content, 0o600 | (status.st_mode & 0o777 if status else 0))
                self._copies[name] = content

    def _names(self) -> Iterator[str]:
        real = self._pair.real
        yield from ("shallow", "description", "hooks", "info/exclude")
        yield from (name for name in real.walk("hooks") if not name.endswith(".sample"))
        yield from real.walk("hooks", stat.S_IFLNK)
        for worktree in (real / "worktrees").entries():
            yield from (f"worktrees/{worktree}/{name}" for name in _OF_WORKTREES)
            top = Path(real.text(f"worktrees/{worktree}/gitdir")).parent
            is_anothers = f"worktrees/{worktree}" not in self._checkouts
            if is_anothers and (top, Access.READ) in self._boundary.rules:  # For `git status`.
                yield f"worktrees/{worktree}/index"
        for own in ("", *self._checkouts):
            yield from (os.path.join(own, n) for n in (real / own).entries() if _CONFIG.match(n))
            yield from real.walk(os.path.join(own, "info"))

    def _content(self, name: str) -> bytes | None:
        content = self._pair.real.read(name)
        if name == "info/exclude" and any(self._checkouts.values()):
            return (content or b"") + exclusions(p for ps in self._checkouts.values() for p in ps)
        if (
            content is None
            or name.startswith("hooks/")
            or not _CONFIG.match(os.path.basename(name))
        ):
            return content
        if (Path(self._pair.real.path, name), Access.READ) not in self._boundary.rules:
            content = scrub("config", content)  # Unless `readable_paths` names it.
        if os.path.basename(name) not in ("config", "config.worktree"):
            return content
        in_a_copy = _IN_A_COPY if self._boundary.isolated else b""
        return _REF_STORAGE.sub(b"", content) + _OVERRIDES + in_a_copy
