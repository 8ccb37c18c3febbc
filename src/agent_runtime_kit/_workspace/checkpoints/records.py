"""A checkpoint's folder. Each file appears whole or not at all, so a kill leaves a usable state.

about.json            written once the start is complete
start.json.z, .bin    the snapshot and its copies, until no further run can continue it
end.json.z, .bin      what the run changed, and the bytes of that alone
git-N/                a private git for each repository, with the objects that we keep
spare-N/              a git folder that the agent could destroy
git.jsonl             what the sandbox changed in the real repositories
copy/, copy.git/      an isolated task's workspace, and its sandbox's private git folders
replaced/             what an undo or an apply overwrote
"""

import json
import os
import zlib
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

from ..._values.errors import CheckpointError
from ..changes.contents import Contents
from ..changes.entries import Change, Entry
from ..changes.private_git import PrivateGit
from ..changes.repository import Repository
from ..changes.snapshot import Snapshot
from ..changes.walk import Extent

VERSION = 1


class CheckpointState(StrEnum):
    """Where a checkpoint's run stands, or what was last done with it."""

    RUNNING = "running"
    """Its run is still going."""
    CRASHED = "crashed"
    """The run's end was not recorded."""
    ENDED = "ended"
    """Its run has ended. It can be undone or, if the run was isolated, applied."""
    APPLIED = "applied"
    """Its isolated run's changes have been brought to the workspace."""
    UNDONE = "undone"
    """Its changes have been taken back."""


@dataclass(frozen=True, kw_only=True)
class About:
    workspace: str
    task_id: str
    isolated: bool
    created: float
    git: str | None
    left_out: list[str]
    state: CheckpointState = CheckpointState.RUNNING
    wrote: float | None = None
    """When the real folder was last changed, if it was or may have been."""
    size: int | None = None

    @classmethod
    def read(cls, folder: Path) -> Self:
        fields = json.loads((folder / "about.json").read_bytes())
        if (version := fields.pop("version")) != VERSION:
            raise CheckpointError(
                f"Checkpoint {folder.name} has format version {version!r}, and this release reads "
                f"version {VERSION}. Upgrade agent-runtime-kit."
            )
        return cls(**fields | {"state": CheckpointState(fields["state"])})

    def write(self, folder: Path) -> None:
        _write(folder / "about.json", json.dumps({"version": VERSION, **vars(self)}).encode())


@dataclass(frozen=True, kw_only=True)
class GitStart:
    repository: Repository
    state: dict[str, str]
    """The refs, `HEAD`, and the files of a merge or rebase in progress."""
    index_written: int | None
    exposed: bool
    """The agent works on the real git folder, and not on a private one."""
    spare: str | None
    worktrees: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Start:
    snapshot: Snapshot
    repositories: list[GitStart]

    @classmethod
    def read(cls, folder: Path) -> Self:
        fields = _load(folder / "start.json.z")
        entries = {path: tuple(entry) for path, entry in fields["entries"].items()}
        snapshot = Snapshot(Extent(*fields["extent"]), fields["began"], entries, fields["absent"])
        return cls(snapshot, [GitStart(**_with_repository(git)) for git in fields["repositories"]])

    def write(self, folder: Path) -> None:
        at = self.snapshot.extent
        extent = (at.workspace, at.visible, at.hidden_patterns, at.rules, at.tops)
        fields = {**vars(self.snapshot), "extent": extent, "repositories": self.repositories}
        _dump(folder / "start.json.z", fields)


@dataclass(frozen=True, kw_only=True)
class GitChange:
    repository: Repository
    state: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)
    index: dict[str, tuple[list[str], list[str]]] = field(default_factory=dict)
    """By path, its entries before and after."""
    index_written: int | None = None
    index_digest: str | None = None
    """Of all entries after the run, if the run is the only one that changed any."""
    spare: str | None = None
    """Set if the run destroyed the git folder."""
    disputed: list[str] = field(default_factory=list)
    worktrees: dict[str, str] = field(default_factory=dict)
    """Those that the run added in the workspace, as `list_worktrees` gives them."""


@dataclass(frozen=True, kw_only=True)
class End:
    began: int
    ended: int
    changes: dict[str, Change]
    repositories: list[GitChange]
    disputed: list[str]
    """Paths that changed after a crashed run's last sign of life."""
    moved: list[str]
    """New paths of files that the checkpoint does not hold. An undo must not remove them."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        fields = _load(folder / "end.json.z")
        changes = {
            path: Change(*(entry and Entry(*entry) for entry in change))
            for path, change in fields["changes"].items()
        }
        repositories = [GitChange(**_with_repository(git)) for git in fields["repositories"]]
        return cls(**fields | {"changes": changes, "repositories": repositories})

    def write(self, folder: Path) -> None:
        _dump(folder / "end.json.z", vars(self))


def private_git(folder: Path, about: About, number: int) -> PrivateGit:
    return PrivateGit(about.git, folder / f"git-{number}")


def contents(folder: Path, about: About, of: Start | End) -> Contents:
    lenders = [private_git(folder, about, number) for number in range(len(of.repositories))]
    return Contents(folder / ("start.bin" if isinstance(of, Start) else "end.bin"), lenders)


def _with_repository(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"repository": Repository(**fields["repository"])}


def _load(file: Path) -> Any:
    return json.loads(unpack(file))


def _dump(file: Path, fields: object) -> None:
    pack(
        file, json.dumps(fields, default=vars, check_circular=False, separators=(",", ":")).encode()
    )


def pack(file: Path, data: bytes) -> None:
    _write(file, zlib.compress(data, 1))


def unpack(file: Path) -> bytes:
    try:
        return zlib.decompress(file.read_bytes())
    except zlib.error as error:
        raise OSError(f"{file} is damaged") from error


def _write(file: Path, data: bytes) -> None:
    with (draft := file.with_suffix(".draft")).open("wb") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)
