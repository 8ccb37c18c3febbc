"""Where a sandbox keeps its private git folders, and how its commands come to see them."""

import hashlib
import os
import shlex
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..._values.base import FrozenDict
from ..boundary import Access, Boundary, Repository
from .folder import Folder

_FALLBACK_IDENTITY = "[user]\n\tname = Agent\n\temail = agent@localhost\n"
# Without mounts, this stands first on PATH, and leads git to the private folder.
_LEAD_GIT = """#!/bin/sh
checkout() (
  while case $1 in -C) cd "$2" && shift ;; -c) shift ;; --git-dir*|clone|init) exit ;;
    -*) ;; *) false ;; esac; do shift; done
  cd -P . && until [ -e .git ] || [ "$PWD" = / ]; do cd ..; done && pwd
)
[ -n "$GIT_DIR" ] || case $(checkout "$@" 2>/dev/null) in
{cases}esac
exec {git} "$@"
"""


@dataclass(frozen=True)
class Places:
    boundary: Boundary
    """As the task has it, where each real git folder is read-only."""
    home: Path
    has_mounts: bool

    def private(self, common: Path) -> Folder:
        """A submodule's lies in its parent's, as the real one does."""
        outer = next(r for r in self.boundary.repositories if common.is_relative_to(r.common))
        home = self.home / "private"
        if self.is_copied(outer):  # A further run on the same copy goes on from this one's commits.
            home = Path(f"{self.boundary.on_host(self.boundary.workspace)}.git")
        return Folder(home / _name(outer.common), "/".join(common.relative_to(outer.common).parts))

    def is_copied(self, repository: Repository) -> bool:
        """In an isolated task, nothing passes either way once the private folder is filled."""
        workspace = self.boundary.workspace
        places = (repository.common, *(c.top for c in repository.checkouts if c.top))
        overlaps = (p.is_relative_to(workspace) or p in workspace.parents for p in places)
        return self.boundary.isolated and any(overlaps)

    def lent(self, repository: Repository) -> Path:
        """Where commands see the real objects."""
        if not self.has_mounts:
            return repository.common / "objects"
        return self.home / "lent" / _name(repository.common) / "objects"

    def shown(self) -> Boundary:
        """Make the private folders, still empty, and return the boundary that shows them."""
        boundary = self.boundary
        if self.has_mounts:
            self._reserve()
        if not boundary.repositories:
            return boundary
        commons = {repository.common for repository in boundary.repositories}
        outer = {c: Path(self.private(c).path) for c in commons if commons.isdisjoint(c.parents)}
        for folder in outer.values():
            folder.mkdir(parents=True, exist_ok=True)
        if not self.has_mounts:
            return boundary.with_rules(dict.fromkeys(outer.values(), Access.WRITE))
        writable, lent = outer | self._copy_pointers(), self._lent_folders()
        workspace = boundary.workspace
        # A worktree of a bare repository often lies inside it, and must stay the real one.
        enclosed = {} if commons.isdisjoint(workspace.parents) else {workspace: workspace}

        def stays(path: Path) -> bool:
            return commons.isdisjoint(path.parents) or any(map(path.is_relative_to, enclosed))

        return replace(
            boundary,
            rules=tuple(rule for rule in boundary.rules if stays(rule[0])),
            rewritten=FrozenDict({p: text for p, text in boundary.rewritten.items() if stays(p)}),
            sources=FrozenDict({**enclosed, **boundary.sources, **writable, **lent}),
        ).with_rules(dict.fromkeys(writable, Access.WRITE) | dict.fromkeys(lent, Access.READ))

    def variables(self, readable: Path, given: Mapping[str, str]) -> dict[str, str]:
        """Write what git needs into a folder that commands can read, and say how it finds that."""
        path = given.get("PATH", os.defpath)
        if not (git := shutil.which("git", path=path)):
            return {}
        system = dict.fromkeys((Path("/etc/gitconfig"), Path(git).parent.parent / "etc/gitconfig"))
        shown = (file for file in system if file.is_file() and self._shows(file))
        includes = "".join(f'[include]\n\tpath = "{file}"\n' for file in shown)
        # Of all configs the system's counts least, so any identity of the user's outranks this.
        (config := readable / "gitconfig").write_bytes(os.fsencode(_FALLBACK_IDENTITY + includes))
        variables = {"GIT_CONFIG_SYSTEM": given.get("GIT_CONFIG_SYSTEM", str(config))}
        if self.boundary.repositories and not self.has_mounts:
            (readable / "bin").mkdir()
            script = _LEAD_GIT.format(cases="".join(self._cases()), git=shlex.quote(git))
            Folder(readable).write("bin/git", os.fsencode(script), 0o700)
            variables["PATH"] = f"{readable}/bin{os.pathsep}{path}"
        return variables

    def _cases(self) -> list[str]:
        return [
            f"{(top := shlex.quote(str(checkout.top)))}) export GIT_WORK_TREE={top} "
            f"GIT_DIR={shlex.quote(self.private(checkout.folder).path)} ;;\n"
            for repository in self.boundary.repositories
            for checkout in repository.checkouts
            if checkout.top
        ]

    def _reserve(self) -> None:
        """Only what exists can be made read-only by a mount."""
        for path, is_folder in self.boundary.reserved.items():
            is_copied = self.boundary.isolated and path.is_relative_to(self.boundary.workspace)
            if not (is_copied or os.path.lexists(path)) and os.path.realpath(path) == str(path):
                with suppress(PermissionError):  # Then no command can make it either.
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.mkdir(exist_ok=True) if is_folder else path.touch()

    def _copy_pointers(self) -> dict[Path, Path]:
        """Git rewrites a submodule's `.git` file as it is, so that must be writable."""
        copies: dict[Path, Path] = {}
        rules = dict(self.boundary.rules)
        for repository in self.boundary.repositories:
            for top in filter(None, (checkout.top for checkout in repository.checkouts)):
                if rules.get(top / ".git") is Access.READ and (content := Folder(top).read(".git")):
                    copy = copies[top / ".git"] = self.home / f"pointer-{len(copies)}"
                    copy.write_bytes(content)
        return copies

    def _lent_folders(self) -> dict[Path, Path]:
        """Git LFS looks for its files beside the objects that a repository borrows."""
        return {
            self.lent(repository).parent / name: repository.common / name
            for repository in self.boundary.repositories
            for name in ("objects", "lfs/objects")
            if (repository.common / name).is_dir()
        }

    def _shows(self, file: Path) -> bool:
        is_copied = self.has_mounts and file.resolve() in self.boundary.rewritten
        return is_copied or self.boundary.access(file) is Access.READ


def _name(common: Path) -> str:
    return hashlib.sha256(bytes(common)).hexdigest()[:12]
