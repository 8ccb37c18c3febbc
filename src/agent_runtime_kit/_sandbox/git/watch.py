"""Tells from a few `stat` calls that nothing has changed. Git replaces its files by renaming."""

import os
import time
from collections.abc import Callable, Iterable

# A second change within one tick of the file system's clock would leave the same time.
_TICK_NS = 12_000_000
_SECOND_NS = 10**9

_Stamp = tuple[int, int, int] | None


class Watch:
    def __init__(self, paths: Callable[[], Iterable[str]]) -> None:
        self._paths = paths
        self._stamps: dict[str, _Stamp] | None = None

    def changed(self) -> bool:
        """Tell whether something may have changed since the last call. Read only afterwards."""
        if self._stamps is not None and all(_stamp(p) == s for p, s in self._stamps.items()):
            return False
        self._stamps, now = None, time.time_ns()
        stamps = {path: _stamp(path) for path in self._paths()}
        if not any(stamp and _is_recent(stamp[0], now) for stamp in stamps.values()):
            self._stamps = stamps
        return True

    def forget(self) -> None:
        self._stamps = None


def _is_recent(changed: int, now: int) -> bool:
    return changed > now - (_TICK_NS if changed % _SECOND_NS else 2 * _SECOND_NS)


def _stamp(path: str) -> _Stamp:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_ino, status.st_size
