"""What the private git folder costs: `python benchmarks/private_git.py [FILES]`."""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from agent_runtime_kit import PermissionProfile
from agent_runtime_kit._concurrency.engine import engine
from agent_runtime_kit._sandbox.proof import backend_for
from agent_runtime_kit._sandbox.scratch import private_folder
from agent_runtime_kit.adapter import Machine, Sandbox


def make_repository(top: Path, files: int) -> None:
    for number in range(files):
        folder = top / f"d{number // 1000}" / f"d{number // 20}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"f{number}").write_text(f"{number % 100}\n")
    time.sleep(1)  # Git reads again every file that is as new as its index.
    commit = "git -c user.name=a -c user.email=a@b -c commit.gpgsign=false commit -qm Start"
    subprocess.run(f"git init -q && git add -A && {commit}", shell=True, cwd=top, check=True)


async def timed(step: Callable[[], Awaitable[object]]) -> float:
    start = time.perf_counter()
    await step()
    return (time.perf_counter() - start) * 1000


async def one_task(top: Path) -> dict[str, float]:
    start = time.perf_counter()
    boundary = Machine().boundary(PermissionProfile(), top, ())
    found = {"Drawing the boundary": (time.perf_counter() - start) * 1000}
    variables = {"PATH": os.environ["PATH"], **boundary.variables}
    async with (
        private_folder() as scratch,
        Sandbox(boundary, variables, scratch, partial(backend_for, boundary)) as sandbox,
    ):
        await sandbox.ready()
        found["Before the first tool call"] = await timed(sandbox.sync_git)
        idle = [await timed(sandbox.sync_git) for _ in range(200)]
        found["An exchange with no change (two a tool call)"] = statistics.median(idle)
        for name, command in (
            ("After `git status`", "git status"),
            ("After a commit", "echo $RANDOM >> d0/d0/f0; git commit -qam Change"),
        ):
            assert (await sandbox.run(f"sleep 0.05; {command}")).exit_code == 0
            found[name] = await timed(sandbox.sync_git)
            await sandbox.run("sleep 0.05")
        found["Ending the sandbox"] = await timed(sandbox.end)
    return found


async def main(files: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        make_repository(top := Path(folder).resolve(), files)
        runs = [await engine().call(one_task(top)) for _ in range(5)]
    print(f"| {files:,} files | First task, ms | Median, ms |\n|---|---|---|")
    for name, first in runs[0].items():
        print(f"| {name} | {first:.2f} | {statistics.median(run[name] for run in runs):.2f} |")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 50_000))
