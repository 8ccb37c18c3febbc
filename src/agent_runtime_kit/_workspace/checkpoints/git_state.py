"""Reads a repository's refs and index, with no git ever run in it."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..changes.files import read_file
from ..changes.private_git import PrivateGit
from ..changes.repository import Repository

Index = dict[str, list[str]]
"""By path, its entries: a letter for the flags, the mode, the blob and the stage."""

STASH_LIST = "logs/refs/stash"
# Remote branches are left out, since an editor may fetch them at any time.
_SHARED = ("refs/heads", "refs/tags", "refs/notes", "refs/stash", STASH_LIST)
_IN_PROGRESS = (
    *("MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "MERGE_AUTOSTASH", "SQUASH_MSG", "REVERT_HEAD"),
    *("CHERRY_PICK_HEAD", "REBASE_HEAD", "rebase-merge", "rebase-apply", "sequencer"),
)
_MAX_BYTES = 2**28
_PACKED = re.compile(r"(?m)^([0-9a-f]+) (refs/(?:heads/.+|tags/.+|notes/.+|stash))$")
_OBJECT = re.compile(r"\b[0-9a-f]{40}(?:[0-9a-f]{24})?\b")


def read_state(repository: Repository) -> dict[str, str]:
    """Return the content that each ref, `HEAD` and file of an operation has as a loose file."""
    common, own = Path(repository.common), Path(repository.own)
    # Loose refs first: `git gc` packs a ref before it removes the file.
    loose = dict(_files(common, _SHARED)) | dict(_files(own, ("HEAD", *_IN_PROGRESS)))
    packed = _PACKED.findall(read_packed_refs(repository))
    return {name: f"{value}\n" for value, name in packed} | loose


def read_packed_refs(repository: Repository) -> str:
    return os.fsdecode(read_file(Path(repository.common, "packed-refs"), _MAX_BYTES) or b"")


def is_shared(name: str) -> bool:
    """Tell whether all checkouts of a repository have it in common."""
    return name.startswith(_SHARED)


def file_of(repository: Repository, name: str) -> Path:
    return Path(repository.common if is_shared(name) else repository.own, name)


def list_worktrees(repository: Repository) -> dict[str, str]:
    """Return the `.git` file of each linked worktree, by its own folder below the common one."""
    return {
        f"worktrees/{own.name}": os.path.normpath(own / os.fsdecode(pointer).rstrip("\n"))
        for own in Path(repository.common).glob("worktrees/*")
        if (pointer := read_file(own / "gitdir"))
    }


def in_other_checkouts(repository: Repository, leaving: Iterable[str]) -> set[str]:
    """Return the branches that other worktrees are on, apart from those that an undo removes."""
    common = Path(repository.common)
    others = {*common.glob("worktrees/*"), *(() if _is_bare(common) else [common])}
    others -= {Path(repository.own), *(common / own for own in leaving)}
    heads = (os.fsdecode(read_file(other / "HEAD") or b"") for other in others)
    return {head.removeprefix("ref:").strip() for head in heads}


def objects_in(state: Iterable[tuple[str, str | None]]) -> set[str]:
    """Return the commits and tags that refs and their kin name."""
    pointers = (
        text or ""
        for name, text in state
        if name.startswith(_SHARED) or name.endswith(("HEAD", "head", "onto", "stash", "STASH"))
    )
    lines = (line.partition("\t")[0] for text in pointers for line in text.splitlines())
    return {found for line in lines for found in _OBJECT.findall(line) if found.strip("0")}


def list_index(git: PrivateGit) -> Index:
    """List the index that our git has now."""
    index: Index = defaultdict(list)
    for line in os.fsdecode(git.run("ls-files", "-z", "-v", "--stage")).split("\0")[:-1]:
        entry, _, path = line.partition("\t")
        index[path].append(entry)
    return dict(index)


def digest_of(index: Index) -> str:
    return hashlib.sha256(ascii(index).encode()).hexdigest()


def _is_bare(common: Path) -> bool:
    """Then its own `HEAD` names a branch that is not checked out."""
    configs = (read_file(common / name) or b"" for name in ("config", "config.worktree"))
    return any(re.search(rb"(?im)^\s*bare\s*=\s*true", config) for config in configs)


def _files(top: Path, names: Iterable[str]) -> Iterator[tuple[str, str]]:
    for name in names:
        path = f"{top}/{name}"
        if os.path.lexists(path) and os.path.realpath(path) == path:
            inner = (f"{parent}/{file}" for parent, _, files in os.walk(path) for file in files)
            for file in (path, *inner):
                if not file.endswith(".lock") and (data := read_file(file, _MAX_BYTES)) is not None:
                    yield file[len(str(top)) + 1 :], os.fsdecode(data)
