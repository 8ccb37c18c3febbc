"""Changes to the user's folders, made all together or not at all.

All new content is first written to a staging folder, which is where a full disk shows. Then renames
put it in place, and are reversed if one fails. So after a kill every file is whole, old or new, and
what was overwritten is in the staging folder, from where the next attempt saves it.
"""

import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from ..._sandbox import reaper
from ..changes.files import Tree
from ..changes.walk import STAGING
from .copying import copy_git_folder


class Edits:
    """To the paths below one folder. Nothing happens to them until `commit`."""

    def __init__(self, root: Path) -> None:
        self.tree = Tree(root, unlock=True)
        self.was_interrupted = any(self._stagings())
        self._staged: dict[str, Path] = {}
        self._folders: dict[str, int | None] = {}
        self._removals: set[str] = set()
        self._emptied: set[str] = set()
        self._spares_room = False

    def spare_room(self) -> None:
        """Stage nothing but the files themselves, and allow for files that are moved out first."""
        self._spares_room = True
        with suppress(OSError):  # After a kill, this folder shows why they are missing.
            self._staging  # noqa: B018

    def drop_staged(self) -> None:
        for staging in self._stagings():
            reaper.remove(staging / "new")

    def put(self, path: str, mode: int, content: Iterable[bytes], time: int | None = None) -> None:
        file = self._place_for(path)
        if stat.S_ISLNK(mode):
            file.symlink_to(os.fsdecode(b"".join(content)))
        else:
            with file.open("xb") as stream:
                stream.writelines(content)
        self._hand_over(file)
        if not stat.S_ISLNK(mode):
            file.chmod(stat.S_IMODE(mode))
        if time is not None:
            os.utime(file, ns=(time, time))

    def put_git_folder(self, path: str, spare: Path) -> None:
        copy_git_folder(spare, folder := self._place_for(path))
        for inner in (folder, *folder.rglob("*")):
            self._hand_over(inner)

    def put_folder(self, path: str, mode: int) -> None:
        self._folders[path] = stat.S_IMODE(mode)

    def remove(self, path: str) -> None:
        self._removals.add(path)

    def remove_if_empty(self, path: str) -> None:
        self._emptied.add(path)

    def leaves(self, path: str) -> bool:
        """Tell whether a path that is there now will stay."""
        places = {path, *map(str, Path(path).parents)}
        return bool(self._status(path)) and self._removals.isdisjoint(places)

    def carry_out(self, reverse: ExitStack) -> None:
        for path in sorted(self._removals | self._emptied, reverse=True):
            if status := self._status(path):
                if path in self._removals:
                    self._set_aside(path, reverse)
                elif stat.S_ISDIR(status.st_mode):
                    self._remove_folder(path, status, reverse)
        for path in (*self._staged, *self._folders):
            while (path := path.rpartition("/")[0]) and path not in self._folders:
                self._folders[path] = None
        for path in sorted({*self._folders, *self._staged}):
            status = self._status(path)
            if staged := self._staged.get(path):
                self._move_in(staged, path, status, reverse)
            elif not (status and stat.S_ISDIR(status.st_mode)):
                if status:
                    self._set_aside(path, reverse)
                self._make_folder(path, self._folders[path] or 0o777)
                reverse.callback(self._rmdir, path)

    def note_modes(self) -> None:
        """They are set last, since a folder's own may deny the access that the edits need."""
        self.tree.modes |= {path: mode for path, mode in self._folders.items() if mode is not None}

    def finish(self, replaced: Path) -> Path | None:
        """Save what was overwritten, and return where it is."""
        found = None
        try:
            self.drop_staged()
            for staging in self._stagings():
                if any(files for _, _, files in os.walk(staging / "old")):
                    try:
                        _move_contents(staging / "old", replaced)
                    except OSError:
                        return staging / "old"
                    found = replaced
                reaper.remove(staging)
            return found
        finally:
            self.tree.close()

    def _stagings(self) -> Iterator[Path]:
        with self.tree.opened(""):
            found = list(self.tree.root.glob(f"{STAGING}*"))
        for path in found:  # An agent can make links of these names.
            if path.is_dir() and not any((path / part).is_symlink() for part in ("", "new", "old")):
                yield path

    @cached_property
    def _staging(self) -> Path:
        staging = Path(tempfile.mkdtemp(prefix=STAGING, dir=self.tree.root))
        if not self._spares_room:
            (staging / ".gitignore").write_text("*\n")
        for part in ("new", "old"):
            (staging / part).mkdir()
        return staging

    def _place_for(self, path: str) -> Path:
        self._staged[path] = self._staging / "new" / str(len(self._staged))
        return self._staged[path]

    def _hand_over(self, path: str | Path, folder: int | None = None) -> None:
        """What root restores in another user's folder must stay that user's."""
        if os.geteuid() == 0:
            owner = self.tree.root.stat()
            with suppress(PermissionError):
                os.chown(path, owner.st_uid, owner.st_gid, dir_fd=folder, follow_symlinks=False)

    def _status(self, path: str) -> os.stat_result | None:
        self.tree.forget()
        return self.tree.status(path)

    @contextmanager
    def _beside(self, path: str) -> Iterator[tuple[int, str]]:
        folder, _, name = path.rpartition("/")
        with self.tree.opened(folder) as handle:
            yield handle, name

    @contextmanager
    def _aside(self, path: str) -> Iterator[int]:
        with Tree(self._staging / "old").opened(path.rpartition("/")[0], create=True) as handle:
            yield handle

    def _set_aside(self, path: str, reverse: ExitStack) -> None:
        with self._beside(path) as (folder, name), self._aside(path) as aside:
            self.tree.unlock(path, name, folder)
            # Files that the same edits removed from this folder are there already.
            target = f"{name}~" if os.access(name, os.F_OK, dir_fd=aside) else name
            os.rename(name, target, src_dir_fd=folder, dst_dir_fd=aside)
        reverse.callback(self._bring_back, path, target)

    def _bring_back(self, path: str, source: str) -> None:
        with self._beside(path) as (folder, name), self._aside(path) as aside:
            os.rename(source, name, src_dir_fd=aside, dst_dir_fd=folder)

    def _move_in(
        self, staged: Path, path: str, status: os.stat_result | None, reverse: ExitStack
    ) -> None:
        with self._beside(path) as (folder, name):
            is_linked = False
            if status and not stat.S_ISDIR(status.st_mode) and not stat.S_ISDIR(staged.lstat()[0]):
                with suppress(OSError), self._aside(path) as aside:  # So that it is never missing.
                    os.link(name, name, src_dir_fd=folder, dst_dir_fd=aside, follow_symlinks=False)
                    reverse.callback(self._bring_back, path, name)
                    is_linked = True
            if status and not is_linked:
                self._set_aside(path, reverse)
            os.rename(staged, name, dst_dir_fd=folder)
        if not is_linked:
            reverse.callback(self._move_out, path, staged)

    def _move_out(self, path: str, staged: Path) -> None:
        with self._beside(path) as (folder, name):
            os.rename(name, staged, src_dir_fd=folder)

    def _remove_folder(self, path: str, status: os.stat_result, reverse: ExitStack) -> None:
        try:
            self._rmdir(path)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.EBUSY):
                raise
        else:
            reverse.callback(self._make_folder, path, status.st_mode)

    def _make_folder(self, path: str, mode: int) -> None:
        with self._beside(path) as (folder, name):
            os.mkdir(name, stat.S_IMODE(mode) | stat.S_IRWXU, dir_fd=folder)
            self._hand_over(name, folder)

    def _rmdir(self, path: str) -> None:
        with self._beside(path) as (folder, name):
            os.rmdir(name, dir_fd=folder)


def commit(all_edits: Collection[Edits]) -> None:
    with ExitStack() as reverse:
        for edits in all_edits:
            edits.carry_out(reverse)
        reverse.pop_all()
    for edits in all_edits:
        edits.note_modes()


def _move_contents(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for inner in source.iterdir():
        place = target / inner.name
        while os.path.lexists(place):
            place = place.with_name(f"{place.name}~")
        shutil.move(inner, place)
