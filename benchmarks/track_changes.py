"""Time `track_changes` on a large workspace, beside git's own ways to look at it.

python benchmarks/track_changes.py [--files 50000] [--size 4000] [--repeat 3]
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import TypeVar

from agent_runtime_kit import PermissionProfile
from agent_runtime_kit._sandbox.boundary import draw_boundary
from agent_runtime_kit._workspace.changes import Snapshot

T = TypeVar("T")
EDITS = 100


def git(workspace: Path, *arguments: str) -> None:
    settings = ["-c", "user.name=b", "-c", "user.email=b@example.com", "-c", "gc.auto=0"]
    env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
    command = ["git", *settings, *arguments]
    subprocess.run(command, cwd=workspace, env=env, check=True, capture_output=True)


def timed(work: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def fill(workspace: Path, count: int, size: int) -> list[Path]:
    files = [workspace / f"p{n // 1000}" / f"m{n // 25}" / f"f{n}.py" for n in range(count)]
    lines = "".join(f"value_{line} = compute({line})\n" for line in range(size // 20))
    for n, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"# {n}\n{lines}"[:size] + "\n")
    (workspace / ".gitignore").write_text("".join(f"*.out{n}\nbuild{n}/\n" for n in range(50)))
    return files


def measure(workspace: Path, edited: list[Path]) -> tuple[float, float, int]:
    boundary = draw_boundary(PermissionProfile(), workspace, ())
    with tempfile.TemporaryDirectory() as name:
        before, snapshot = timed(lambda: Snapshot.take(boundary, Path(name)))
        stored = sum(file.stat().st_size for file in Path(name).rglob("*"))
        for file in edited:
            file.write_text(file.read_text() + "edited = True\n")
        after, changes = timed(snapshot.changes)
    assert len(changes) == len(edited)
    assert all("+edited = True" in (change.diff or "") for change in changes)
    return before, after, stored


def report(label: str, workspace: Path, files: list[Path], repeat: int) -> float:
    step = max(len(files) // EDITS, 1)
    runs = [measure(workspace, files[n::step]) for n in range(repeat)]
    before, after, stored = (median(column) for column in zip(*runs, strict=True))
    print(f"{label:<14} before {before:.2f} s, after {after:.2f} s, {stored / 1e6:.0f} MB stored")
    return float(before + after)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--size", type=int, default=4000, help="bytes in each file")
    parser.add_argument("--repeat", type=int, default=3)
    options = parser.parse_args()
    workspace = Path(tempfile.mkdtemp()).resolve()
    try:
        files = fill(workspace, options.files, options.size)
        print(f"{options.files:,} files of {options.size:,} bytes, {EDITS} edited; medians")
        plain = report("plain folder", workspace, files, options.repeat)
        git(workspace, "init")
        # Straight into one pack, as in a clone.
        add, _ = timed(lambda: git(workspace, "-c", "core.bigFileThreshold=1", "add", "-A"))
        git(workspace, "commit", "-m", "start")
        tracked = report("repository", workspace, files, options.repeat)
        status = median(timed(lambda: git(workspace, "status"))[0] for _ in range(options.repeat))
        print(f"first git add  {add:.2f} s; the plain folder takes {plain / add:.2f} times that")
        print(
            f"git status     {status:.2f} s; the repository takes {tracked / status:.1f} times that"
        )
    finally:
        shutil.rmtree(workspace)


if __name__ == "__main__":
    main()
