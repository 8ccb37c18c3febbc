"""What a worker hides from every task, wherever the task puts its workspace."""

import os
from collections.abc import Sequence
from pathlib import Path

from .._sandbox.ignore import first_match
from .._sandbox.view.patterns import HiddenPaths, is_pattern


class Hiding:
    """A plain path starts at `here`. A pattern starts at each folder, and at the workspace too."""

    def __init__(self, entries: Sequence[Path], here: Path, folders: Sequence[Path]) -> None:
        patterns = [entry for entry in entries if is_pattern(entry)]
        # A file may really have a name such as [id].tsx.
        plain = [e for e in entries if e not in patterns or os.path.lexists(here / e.expanduser())]
        self.paths = tuple(Path(os.path.realpath(here / path.expanduser())) for path in plain)
        anchored = (line for f in folders for line in HiddenPaths(patterns, str(f)).patterns)
        self._lines = tuple(anchored)
        self._entries = (*self.paths, *patterns, *map(Path, self._lines))

    def matches(self, path: Path) -> bool:
        """Tell whether a pattern hides a resolved path, or a folder above it."""
        return first_match(self._lines, str(path), 0) is not None

    def joined_with(self, asked: Sequence[Path]) -> tuple[Path, ...]:
        """The last match decides, so no exception of the task's may follow ours."""
        if _has_exceptions(self._entries) and not _has_exceptions(asked):
            return (*self._entries, *asked)
        return (*asked, *self._entries)


def _has_exceptions(entries: Sequence[Path]) -> bool:
    return any(str(entry).startswith("!") for entry in entries)
