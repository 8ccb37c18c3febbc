"""The processes of one case, found by descent or by its folder. Other tests run beside it."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil


class Processes:
    def __init__(self, root: Path) -> None:
        self._root = f"{root}/"
        self._before = set(psutil.process_iter())
        self._seconds = f"300.{secrets.randbelow(10**12):012}"
        self.sleep = f"sleep {self._seconds}"
        """A long command that no other test runs."""

    def all(self, wanted: Callable[[psutil.Process], bool] = bool) -> list[psutil.Process]:
        descendants = set(psutil.Process().children(recursive=True))
        found = []
        for process in set(psutil.process_iter()) - self._before:
            with suppress(psutil.Error, OSError):
                ours = process in descendants or self._is_marked(process)
                if ours and process.status() != psutil.STATUS_ZOMBIE and wanted(process):
                    found.append(process)
        return found

    def sleepers(self) -> list[psutil.Process]:
        return self.all(lambda process: process.cmdline()[-2:] == ["sleep", self._seconds])

    def with_argument(self, text: str) -> list[psutil.Process]:
        return self.all(lambda process: text in " ".join(process.cmdline()))

    def with_variable(self, name: str) -> list[psutil.Process]:
        return self.all(lambda process: name in process.environ())

    def describe(self) -> list[str]:
        lines = []
        for process in self.all():
            with suppress(psutil.Error):
                lines.append(f"{process.pid}: {' '.join(process.cmdline())[:200]}")
        return lines

    def memory(self) -> int:
        """Return the resident bytes of these processes and this one."""
        total = 0
        for process in (psutil.Process(), *self.all()):
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total

    def end_all(self) -> None:
        kill(self.all())

    def _is_marked(self, process: psutil.Process) -> bool:
        command = " ".join(process.cmdline())
        if self._seconds in command or self._root in command:
            return True
        return any(self._root in text for text in (process.cwd(), *process.environ().values()))


def kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
