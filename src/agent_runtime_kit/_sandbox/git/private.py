"""A task's repositories, from its first command to its end. All of this blocks."""

import json
import os
import re
import shlex
import time
from collections.abc import Iterator
from pathlib import Path

from ..boundary import Access, Repository
from . import additions
from .folder import Folder
from .mirror import Mirror
from .pair import Pair
from .places import Places
from .program import Git
from .record import Record
from .sweep import Sweep
from .watch import Watch

# Read now, since a task may be able to edit this package, as in a workspace's own .venv.
_SCRIPTS = {name: Path(__file__).with_name(name).read_bytes() for name in ("sweep.py", "folder.py")}
# Seconds to wait for a lock of the user's: between two commands, and at the end.
_PATIENCE, _LAST_PATIENCE = 0.2, 5.0
_REST = 0.05


class PrivateGit:
    def __init__(self, places: Places, program: str | None, record: Record) -> None:
        self._places = places
        self._boundary = places.boundary
        self._program = program
        self._record = record
        self._mirrors: list[Mirror] = []
        self._unusable: dict[Mirror, OSError] = {}
        self._uncovered: dict[Path, Watch] = {}
        (places.home / "will").mkdir(parents=True, exist_ok=True)
        for name, text in _SCRIPTS.items():
            (script := places.home / "will" / name).write_bytes(text)
        self._sweep = _plan_sweep(places, since=script.stat().st_ctime_ns)  # By the files' clock.

    def leave_will(self, will: Path, python: Path) -> None:
        """Have the sweep run even if this program is killed."""
        if self._sweep.roots:
            folder = self._places.home / "will"
            (folder / "sweep.json").write_text(json.dumps(self._sweep))
            will.parent.mkdir(exist_ok=True)
            command = shlex.join([str(python), "-ISB", f"{folder}/sweep.py"])
            will.write_bytes(os.fsencode(f"exec {command}\n"))

    def fill(self) -> None:
        for repository in self._boundary.repositories:
            mirror = self._mirror(repository, self._places.lent(repository))
            try:
                mirror.fill()
            except OSError as error:  # A broken repository is no reason to run no command.
                self._unusable[mirror] = error
                continue
            if not self._places.is_copied(repository):
                self._mirrors.append(mirror)
        # The user's next `git status` would enter these.
        for top in (self._boundary.workspace, *self._submodule_places()):
            self._watch(top)

    def sync(self) -> None:
        for mirror in self._mirrors:  # The list grows by the submodules that are new.
            self._exchange(mirror, _PATIENCE)
        for top, watch in self._uncovered.items():
            if watch.changed():
                self._disarm(top)

    def end(self) -> None:
        """Call this once no command runs any more."""
        problems = {
            m: str(e) for m, e in self._unusable.items() if any(m.pair.private.walk("refs"))
        }
        try:
            for mirror in self._mirrors:
                mirror.forget()
                if problem := self._exchange(mirror, _LAST_PATIENCE, inward=False):
                    problems[mirror] = problem
        finally:
            self._note_disarmed(self._sweep.everything())
            self._untrack_hidden_files()
        if places := "; ".join(f"{m.pair.real.path} ({why})" for m, why in problems.items()):
            self._record.problem = (
                f"Some of the agent's work in git did not reach {places}. "
                "Its edits are in the working tree, so commit them yourself."
            )

    def _exchange(self, mirror: Mirror, patience: float, *, inward: bool = True) -> str | None:
        deadline = time.monotonic() + patience
        while True:
            try:
                broken = self._bring_out(mirror) if mirror.agent_was_active() else []
                if inward:
                    mirror.bring_in()
                return f"{', '.join(broken)} could not be verified" if broken else None
            except OSError as error:
                mirror.forget()
                if not isinstance(error, FileExistsError) or time.monotonic() > deadline:
                    return str(error)
                time.sleep(_REST)

    def _bring_out(self, mirror: Mirror) -> list[str]:
        if self._places.has_mounts:
            additions.follow_worktrees(mirror, self._boundary)
            for repository in additions.new_submodules(mirror, self._boundary):
                self._mirrors.append(added := self._mirror(repository, None))
                added.fill()
        return mirror.bring_out()

    def _mirror(self, repository: Repository, lent: Path | None) -> Mirror:
        assert self._program
        home = self._places.home
        (empty := home / "empty").mkdir(parents=True, exist_ok=True)
        git = Git(self._program, str(repository.common), str(empty))
        neutral = git.at(home / f"neutral-{os.urandom(6).hex()}")
        private = self._places.private(repository.common)
        pair = Pair(Folder(repository.common), private, git, neutral, self._record)
        return Mirror(pair, repository, self._boundary, lent, self._on_gitlink)

    # Repositories that have no private folder.

    def _submodule_places(self) -> Iterator[Path]:
        for mirror in self._mirrors:
            for top in filter(None, mirror.tops.values()):
                names = re.findall(
                    r'(?m)^\s*path\s*=\s*"?([^"\r\n\0]+)', Folder(top).text(".gitmodules")
                )
                yield from (Path(os.path.normpath(top / name)) for name in names)

    def _on_gitlink(self, top: Path) -> None:
        if self._watch(top):
            self._disarm(top)

    def _watch(self, top: Path) -> bool:
        boundary = self._boundary
        is_covered = top / ".git" in dict(boundary.rules) or boundary.on_host(top) != top
        if is_covered or boundary.resolve(top) != top or boundary.access(top) is not Access.WRITE:
            return False
        names = ("", "/config", "/config.worktree", "/hooks")
        self._uncovered.setdefault(top, Watch(lambda: (f"{top}/.git{name}" for name in names)))
        return True

    def _disarm(self, top: Path) -> None:
        if os.path.lexists(top / ".git"):
            sweep = self._sweep
            if top == self._boundary.workspace:  # It may be large, and its turn comes at the end.
                self._note_disarmed(sweep.at(str(top)) + sweep.at(f"{top}/.git"))
            else:
                self._note_disarmed(sweep.below(str(top)))

    def _note_disarmed(self, files: list[str]) -> None:
        self._record.disarmed = list(dict.fromkeys([*self._record.disarmed, *files]))

    def _untrack_hidden_files(self) -> None:
        """In a repository that the agent made, a tracked `.env` would be shown to the next task."""
        top = self._boundary.workspace
        hidden = [path.name for path in self._boundary.paths(Access.NONE) if path.parent == top]
        index = top in self._uncovered and hidden and Folder(top).status(".git/index")
        if index and self._program and index.st_ctime_ns >= self._sweep.since:
            git = Git(self._program, f"{top}/.git", str(top))
            git.succeeds("update-index", "--force-remove", "--", *hidden)


def _plan_sweep(places: Places, since: int) -> Sweep:
    boundary = places.boundary
    writable = (path for path in boundary.paths(Access.WRITE) if boundary.on_host(path) == path)
    roots = [path for path in writable if boundary.access(path.parent) is not Access.WRITE]
    closed = (path for path, access in boundary.rules if access is not Access.WRITE)
    skipped = [path for path in closed if any(root in path.parents for root in roots)]
    skipped += [boundary.workspace] if boundary.isolated else []
    skipped += (repository.common for repository in boundary.repositories)
    lent = {str(places.lent(r)): f"{r.common}/objects" for r in boundary.repositories}
    links = {str(at): to for at, to in boundary.pinned_links.items() if boundary.on_host(at) == at}
    return Sweep(list(map(str, roots)), list(map(str, skipped)), since, lent, links)
