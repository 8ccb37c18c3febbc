"""How a repository's refs and index get back to where they were before a run."""

import os
import re
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..changes.files import chunks
from ..changes.private_git import PrivateGit
from ..changes.walk import STAGING
from . import git_state
from .edits import Edits
from .git_keeping import HISTORY, saved_index
from .records import GitChange

_LOCK_PATIENCE = 2.0
# The folders that git expects even when they are empty.
_LASTING = r"|logs|(logs/)?refs(/[^/]+)?|worktrees(/[^/]+)?"


class GitPlan:
    """`files` has the edits that are planned for the workspace."""

    def __init__(self, change: GitChange, git: PrivateGit, files: Edits, folder: Path) -> None:
        self._change = change
        self._git = git
        self._folder = folder
        self._workspace = workspace = files.tree.root
        self._repository = repository = change.repository
        self._common = Path(repository.common)
        self._worktrees = [
            own
            for own, pointer in git_state.list_worktrees(repository).items()
            if pointer == change.worktrees.get(own)
            if not files.leaves(os.path.relpath(pointer, workspace))
        ]
        now = self._now = git_state.read_state(repository)
        self._state = {name: old for name, (old, _) in change.state.items() if now.get(name) != old}
        moved = [name for name in self._state if self._has_moved(name)]
        if change.spare:
            moved += [n for n in now if self._state and _is_ref(n) and n not in change.state]
            moved = [name for name in moved if name in now]
        else:
            taken = git_state.in_other_checkouts(repository, self._worktrees)
            moved += [name for name in self._state if name in taken and name not in moved]
        self._index: git_state.Index = {}
        self._index_written = None
        if change.index:
            self._index_written = repository.copy_index(git)
            self._index = git_state.list_index(git)
        self._entries = {
            path: old for path, (old, _) in change.index.items() if self._index.get(path, []) != old
        }
        # The user has switched back and taken the run's work along, as by a merge.
        is_back = "HEAD" in change.state and "HEAD" not in self._state
        if is_back and self._entries and not any(self._common.glob(f"{STAGING}*")):
            moved.append("HEAD")
        staged = [p for p in self._entries if self._index.get(p, []) != change.index[p][1]]
        self.conflicts = [*map(self._label, moved), *(self._label(f"index: {p}") for p in staged)]
        names = [name for name in self._state if name == "HEAD" or _is_ref(name)]
        self.refs = [self._label(name) for name in (*names, *(["index"] if self._entries else ()))]

    def stage(self, edits_in: Callable[[Path], Edits]) -> None:
        if not (self._state or self._entries or self._worktrees):
            return
        if spare := self._change.spare:
            inside = self._common.is_relative_to(self._workspace)
            root = self._workspace if inside else self._common.parent
            edits_in(root).put_git_folder(str(self._common.relative_to(root)), self._folder / spare)
            return
        if "HEAD" not in self._now or self._common.resolve() != self._common:
            raise OSError(f"the repository {self._common} is gone")
        self._wait_for_git()
        edits = edits_in(self._common)
        self._stage_objects(edits)
        self._stage_state(edits)
        for own in self._worktrees:
            edits.remove(own)
        if self._entries:
            self._stage_index(edits)

    def log_moves(self) -> None:
        """The reflog is where git users look for a commit that a branch has left."""
        for name, old in self._state.items():
            log, new = self._common / "logs" / name, self._now.get(name)
            if old and new and name.startswith("refs/heads/") and not self._change.spare:
                who = f"agent-runtime <> {int(time.time())} +0000"
                with suppress(OSError):
                    if log.resolve() == log and log.is_file():
                        with log.open("a") as lines:
                            lines.write(f"{new.strip()} {old.strip()} {who}\tundo\n")

    def _has_moved(self, name: str) -> bool:
        now, left = self._now.get(name), self._change.state[name][1]
        if name == git_state.STASH_LIST:  # `git gc` can expire entries, which is no one's work.
            stashes, known = (git_state.objects_in([(name, text)]) for text in (now, left))
            return name in self._change.disputed or not stashes <= known
        if name == "refs/stash" and now is None:
            return False
        return name in self._change.disputed or now != left

    def _stage_objects(self, edits: Edits) -> None:
        needed = git_state.objects_in((n, old) for n, old in self._state.items() if _is_ref(n))
        if self._git.program and (lost := needed - self._git.sizes(needed).keys()):
            raise OSError(f"{self._common} no longer has commit {min(lost)}")
        for file in (self._git.home / "objects/pack").glob(f"{HISTORY}-*"):
            if not edits.tree.status(path := f"objects/pack/{file.name}"):
                edits.put(path, stat.S_IFREG | 0o444, chunks(file, file.stat().st_size))

    def _stage_state(self, edits: Edits) -> None:
        removed = set()
        for name, old in self._state.items():
            path = self._path_of(name)
            if old is not None:
                edits.put(path, self._mode(edits), [os.fsencode(old)])
                continue
            removed.add(name)
            for gone in (path, f"logs/{name}") if _is_ref(name) else (path,):
                if (status := edits.tree.status(gone)) and not stat.S_ISDIR(status.st_mode):
                    edits.remove(gone)
                while not re.fullmatch(_LASTING, gone := gone.rpartition("/")[0]):
                    edits.remove_if_empty(gone)
        packed = git_state.read_packed_refs(self._repository)
        kept = re.sub(r"(?m)^\w+ (.+)\n(\^.+\n)?", lambda m: m[0] * (m[1] not in removed), packed)
        if kept != packed:
            edits.put("packed-refs", self._mode(edits), [os.fsencode(kept)])

    def _stage_index(self, edits: Edits) -> None:
        """An index keeps its time, by which git tells whether it can trust an entry."""
        path, change, git = self._path_of("index"), self._change, self._git
        if git_state.digest_of(self._index) != change.index_digest:
            nothing = "0" * (64 if self._repository.algorithm == "sha256" else 40)
            lines = (
                f"{entry}\t{name}\0"
                for name, old in self._entries.items()
                for entry in (f"0 {nothing} 0", *(line[2:] for line in old))
            )
            given = os.fsencode("".join(lines))
            git.run("update-index", "-z", "--index-info", given=given, check=True)
            data = (git.home / "index").read_bytes()
            edits.put(path, self._mode(edits), [data], self._index_written)
        elif saved := saved_index(git):
            edits.put(path, self._mode(edits), [saved], change.index_written)
        else:
            edits.remove(path)

    def _wait_for_git(self) -> None:
        names = (*self._state, *(["index"] if self._entries else ()))
        files = [
            *(git_state.file_of(self._repository, n) for n in names),
            self._common / "packed-refs",
        ]
        deadline = time.monotonic() + _LOCK_PATIENCE
        while locks := [lock for file in files if os.path.lexists(lock := f"{file}.lock")]:
            if time.monotonic() > deadline:
                raise OSError(f"git is at work, or has left {locks[0]} behind")
            time.sleep(0.05)

    def _mode(self, edits: Edits) -> int:
        """A repository may be shared with a group."""
        return stat.S_IFREG | (edits.tree.root.stat().st_mode & 0o666)

    def _path_of(self, name: str) -> str:
        return str(git_state.file_of(self._repository, name).relative_to(self._common))

    def _label(self, name: str) -> str:
        top = Path(self._repository.top)
        if self._workspace.is_relative_to(top):
            return name
        return f"{name} (in {top.relative_to(self._workspace)})"


def _is_ref(name: str) -> bool:
    return name.startswith("refs/")
