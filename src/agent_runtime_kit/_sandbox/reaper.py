"""End the processes that belong to a scratch folder, and remove it.

Processes are found by a variable that they inherit, which survives `setsid` and the death of a
parent. This file also runs as a script after the program has died, so it imports nothing of ours.
"""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

MARK = "AGENT_RUNTIME_SCRATCH"
WILLS = "wills"
_PATIENCE = 2.0


def end_processes(folder: Path) -> None:
    deadline = time.monotonic() + _PATIENCE
    # A process may fork between the search and the signal, so search until none is left.
    while (marked := _marked(folder)) and time.monotonic() < deadline:
        doomed = set(marked)
        for process in marked:
            with suppress(psutil.Error):
                doomed.update(process.children(recursive=True))
        for process in doomed:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.002)


def _marked(folder: Path) -> list[psutil.Process]:
    found, entry = [], os.fsencode(f"{MARK}={folder}")
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            # Parsing the variables of every process would take several times as long.
            if sys.platform == "linux" and entry not in Path(f"/proc/{pid}/environ").read_bytes():
                continue
            process = psutil.Process(pid)
            if f"{process.environ().get(MARK)}/".startswith(f"{folder}/"):
                found.append(process)
    return found


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        # Some package caches are made of read-only folders.
        with suppress(OSError):
            folder.chmod(0o700)
            for parent, names, _ in os.walk(folder):
                for path in (Path(parent, name) for name in names):
                    if not path.is_symlink():
                        path.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def reap(folder: Path) -> None:
    end_processes(folder)
    for will in folder.glob(f"{WILLS}/*"):
        subprocess.run(["/bin/sh", will], stdin=subprocess.DEVNULL, capture_output=True, cwd="/")
    remove(folder)
    # The one in /tmp stays, empty: other programs' sandboxes mount over it to hide it.
    if folder.parent.parent != Path("/tmp").resolve():
        with suppress(OSError):
            folder.parent.rmdir()


if __name__ == "__main__":
    reap(Path(sys.argv[1]))
