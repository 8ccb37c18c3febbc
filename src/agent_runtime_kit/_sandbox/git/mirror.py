"""One repository and its private folder, brought in step between commands."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..boundary import Access, Boundary, Checkout, Repository
from . import operations
from .folder import Folder
from .index import Index, IndexChanges
from .objects import Objects
from .operations import Operations
from .pair import Pair
from .reffiles import STASH
from .refs import Refs, oids
from .settings import Settings
from .stash import Stash
from .watch import Watch

_MARKER = "agent-runtime"
_NOTICE = b"This is a task's private git folder. Its config and hooks end with the task.\n"
_WATCHED = ("", "HEAD", "reftable", "modules", *operations.FOLDERS)
_WATCHED_ONCE = ("refs", "logs/refs", "worktrees", "hooks", "config", "info", "info/exclude")


@dataclass(frozen=True)
class _Parts:
    top: Path | None
    index: Index
    operations: Operations


class Mirror:
    def __init__(
        self,
        pair: Pair,
        repository: Repository,
        boundary: Boundary,
        lent: Path | None,
        on_gitlink: Callable[[Path], None],
    ) -> None:
        """`lent` is where commands see the real objects. None if the agent made the repository."""
        self.pair = pair
        self.repository = repository
        self._boundary = boundary
        self._lent = lent
        self._on_gitlink = on_gitlink
        self._outside = Watch(lambda: self._watched(pair.real))
        self._inside = Watch(lambda: self._watched(pair.private))
        self._reset()

    @property
    def tops(self) -> dict[str, Path | None]:
        """Each checkout's own folder, relative to the common one, and its top."""
        return {own: parts.top for own, parts in self._checkouts.items()}

    def fill(self) -> None:
        """Make the private folder a repository like the real one."""
        private = self.pair.private
        self._make_neutral()
        if self._lent is None:
            self._refs.adopt("HEAD")
            private.write(_MARKER, _NOTICE)
            return
        for name in ("refs/heads", "refs/tags", "objects/pack", "info"):
            private.make(name)
        private.write("objects/info/alternates", os.fsencode(f"{self._lent}\n"))
        if private.status(_MARKER):  # An earlier run on the same isolated copy has left it.
            return
        self._outside.changed()
        self._refs.fill()
        self._settings.copy_logs()
        self._bring_in_the_rest()
        if not private.status("hooks"):
            private.make("hooks")
        private.write(_MARKER, _NOTICE)

    def add(self, checkout: Checkout) -> None:
        """Take on a worktree that the agent has added."""
        self._refs.adopt(os.path.join(self._add(checkout), "HEAD"))
        self.forget()

    def drop(self, own: str) -> None:
        self._refs.release(f"{own}/HEAD")
        del self._checkouts[own]

    def forget(self) -> None:
        """Have the next exchange look at everything."""
        self._inside.forget()
        self._outside.forget()
        for parts in self._checkouts.values():
            parts.index.forget()

    def agent_was_active(self) -> bool:
        return self._inside.changed()

    def bring_out(self) -> list[str]:
        """Return the names of what was left behind, since its objects are missing or malformed."""
        if not self.pair.private.status(_MARKER):
            if self._lent is None:  # Its objects were never lent, so it cannot be filled again.
                return ["refs"] if any(self.pair.private.walk("refs")) else []
            self._start_over()
            return []
        refs, stash = self._refs.changes(), self._stash.read()
        wanted = {*oids(refs.values()), *self._stash.added(stash)}
        states = {own: parts.operations.changes() for own, parts in self._checkouts.items()}
        indexes: dict[str, IndexChanges] = {}
        for own, parts in self._checkouts.items():
            wanted |= operations.commits_in(states[own])
            if parts.index.has_changed():
                self._objects.stage()  # A sparse index names trees.
                if changes := parts.index.changes():
                    indexes[own] = changes
                    wanted |= changes.blobs
        whole = self._objects.bring_out(wanted, self._refs.known if wanted else ())
        broken = self._refs.bring_out(refs, whole) + self._stash.bring_out(stash, whole)
        for own, parts in self._checkouts.items():
            self._refs.save(("autostash", oid) for oid in parts.operations.autostashes(states[own]))
            parts.operations.bring_out(states[own])
            if own in indexes:
                for path in indexes[own].gitlinks:
                    if parts.top:
                        self._on_gitlink(parts.top / path)
                broken += parts.index.bring_out(indexes[own], whole)
        return broken

    def bring_in(self) -> None:
        if self._lent and self._outside.changed():
            if not self._refs.bring_in():
                self._outside.forget()
            self._bring_in_the_rest()

    def _bring_in_the_rest(self) -> None:
        self._settings.bring_in()
        self._stash.bring_in()
        for parts in self._checkouts.values():
            parts.index.bring_in()
            parts.operations.bring_in()

    def _start_over(self) -> None:
        """The agent has deleted its `.git`. That says nothing about the real refs and index."""
        changes = self._refs.changes()
        self._refs.abandon(
            changes, self._objects.bring_out(oids(changes.values()), self._refs.known)
        )
        if self.pair.real.status(f"logs/{STASH}"):
            self.pair.record.note_kept(STASH)
        for name in self.pair.private.entries():
            self.pair.private.remove(name)
        self._reset()
        self.fill()

    def _reset(self) -> None:
        self._checkouts: dict[str, _Parts] = {}
        hidden = {
            self._add(c): self._hidden(c.top) + self._placeholders(c.top)
            for c in self.repository.checkouts
        }
        self._objects = Objects(self.pair, is_new=self._lent is None)
        self._refs = Refs(self.pair, [os.path.join(own, "HEAD") for own in self._checkouts])
        self._stash = Stash(self.pair)
        self._settings = Settings(self.pair, self._boundary, hidden)

    def _add(self, checkout: Checkout) -> str:
        own = "/".join(checkout.folder.relative_to(self.repository.common).parts)
        pair, top = self.pair.below(own), checkout.top
        self._checkouts[own] = _Parts(top, Index(pair, top, self._hidden(top)), Operations(pair))
        return own

    def _hidden(self, top: Path | None) -> list[str]:
        below = [path for path in self._boundary.paths(Access.NONE) if top in path.parents]
        names = (os.path.relpath(path, top) for path in below if os.path.lexists(path))
        return [name for name in names if ".git" not in name.split("/")]

    def _placeholders(self, top: Path | None) -> list[str]:
        """Return what the sandbox has made only to protect it. Git must not add or clean it."""
        below = (p for p in self._boundary.reserved if top in p.parents and p.exists())
        empty = (p for p in below if not (os.listdir(p) if p.is_dir() else p.stat().st_size))
        return [os.path.relpath(path, top) for path in empty]

    def _make_neutral(self) -> None:
        os.makedirs(self.pair.neutral.folder, exist_ok=True)
        neutral, config = Folder(self.pair.neutral.folder), self.pair.real.text("config")
        is_long = re.search(r"(?i)objectformat\s*=\s*sha256", config)
        extension = "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
        neutral.make("refs")
        neutral.write("HEAD", b"ref: refs/heads/none\n")
        neutral.write("config", f"[core]\n{extension if is_long else ''}".encode())
        # A new submodule may be a local clone of any repository that the task has.
        lenders = [self.repository, *(() if self._lent else self._boundary.repositories)]
        lines = "".join(f"{lender.common}/objects\n" for lender in lenders)
        neutral.write("objects/info/alternates", os.fsencode(lines))

    def _watched(self, side: Folder) -> Iterator[str]:
        names = [*_WATCHED_ONCE, *side.walk("refs", stat.S_IFDIR)]
        names += (os.path.join(own, name) for own in self._checkouts for name in _WATCHED)
        return (f"{side.path}/{name}" for name in ("", "reftable", *names))
