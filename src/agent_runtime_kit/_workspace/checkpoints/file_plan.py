"""How a workspace's files get from one side of a run's changes to the other."""

import os
import stat
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from ..changes.compare import digest_of
from ..changes.contents import Contents
from ..changes.entries import Change, Entry, is_before, stamp_of
from .edits import Edits


class FilePlan:
    """Each change leads from what should be there now, `old`, to what is wanted, `new`.

    `during` is when the run began and ended.
    """

    def __init__(
        self,
        edits: Edits,
        changes: Mapping[str, Change],
        disputed: Collection[str],
        during: tuple[int, int],
    ) -> None:
        self.conflicts: list[str] = []
        self.impossible: list[str] = []
        self.files: list[str] = []
        """The files and links that change."""
        self._edits = edits
        self._tree = edits.tree
        self._during = during
        self._changes = changes
        self._wanted: dict[str, Entry] = {}
        self._leaving = {path.casefold(): path for path, (_, new) in changes.items() if not new}
        for path, change in changes.items():
            self._consider(path, change, path in disputed)
        self._check_parents()

    @property
    def size(self) -> int:
        """The bytes that `stage` writes."""
        return sum(entry.size for entry in self._wanted.values() if not entry.is_folder)

    def stage(self, contents: Contents) -> None:
        files = {path: entry for path, entry in self._wanted.items() if not entry.is_folder}
        for path, content in contents.read(files):
            self._edits.put(path, files[path].mode, content)
        for path in self._wanted.keys() - files.keys():
            self._edits.put_folder(path, self._wanted[path].mode)

    def _consider(self, path: str, change: Change, is_disputed: bool) -> None:
        expected, wanted = change
        status = self._status(path)
        is_folder = status is not None and stat.S_ISDIR(status.st_mode)
        if self._matches(path, wanted, status):
            return
        if wanted and not (wanted.is_held or (wanted.is_folder and is_folder)):
            self.impossible.append(path)
            return
        if is_folder and expected and expected.is_folder and not wanted:
            if expected.is_held:
                self._edits.remove_if_empty(path)
            elif self._is_all_the_runs(path):
                self._edits.remove(path)
            return
        if is_folder and wanted and wanted.is_folder:
            # Someone has made the folder again, which harms nothing.
            is_expected = not (expected and expected.is_folder) or self._edits.was_interrupted
            is_expected = is_expected or self._matches(path, expected, status)
        elif is_folder:
            is_expected = bool(expected and expected.is_folder) and self._has_no_news(path)
            self._edits.remove_if_empty(path)
        else:
            is_expected = self._matches(path, expected, status)
            is_expected = is_expected or (status is None and self._edits.was_interrupted)
        if is_disputed or not is_expected:
            self.conflicts.append(path)
        if wanted:
            self._wanted[path] = wanted
        else:
            self._edits.remove(path)
        if (status and not is_folder) or (wanted and not wanted.is_folder):
            self.files.append(path)

    def _status(self, path: str) -> os.stat_result | None:
        """Where the file system ignores case, a renamed file answers to its former name too."""
        status, twin = self._tree.status(path), self._leaving.get(path.casefold(), path)
        other = self._tree.status(twin) if status and twin != path else None
        return None if status and other and os.path.samestat(status, other) else status

    def _matches(self, path: str, entry: Entry | None, status: os.stat_result | None) -> bool:
        if entry is None or status is None:
            return entry is None and status is None
        unlocked = self._tree.modes.get(path)
        if entry.mode != (status.st_mode if unlocked is None else stat.S_IFDIR | unlocked):
            return False
        if entry.is_folder or entry[:4] == stamp_of(status):
            return True
        is_comparable = entry.digest is not None and entry.size == status.st_size
        return is_comparable and entry.digest == digest_of(self._tree, path, status, entry)

    def _check_parents(self) -> None:
        """A file or a link may have taken the place of a folder that the run did not change."""
        checked = set(self._wanted)
        for path in self._wanted:
            while (path := path.rpartition("/")[0]) and path not in checked:
                checked.add(path)
                if (status := self._tree.status(path)) and not stat.S_ISDIR(status.st_mode):
                    self.conflicts.append(path)

    def _has_no_news(self, folder: str) -> bool:
        """Tell whether a folder that has to make way holds nothing that came after the run."""
        return all(
            path in self._changes or changed <= self._during[1]
            for path, changed in self._files_in(folder)
        )

    def _is_all_the_runs(self, folder: str) -> bool:
        """An ignored folder is not looked into, so only its files' times tell whose they are."""
        began, ended = self._during
        return all(not is_before(at, began) and at <= ended for _, at in self._files_in(folder))

    def _files_in(self, folder: str) -> Iterator[tuple[str, int]]:
        top = self._tree.root
        for parent, _, names in os.walk(top / folder):
            for path in (Path(parent, name) for name in names):
                yield str(path.relative_to(top)), path.lstat().st_ctime_ns
