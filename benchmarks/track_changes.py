"""Time checkpoints, `track_changes` and isolated copies on a large workspace.

python benchmarks/track_changes.py [--files 50000] [--size 4000] [--modules 500] [--repeat 3]

Each figure is of whole tasks on a vendor's binary, with a scripted model that takes one second.
"""

import argparse
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from agent_runtime_kit import AgentResult, AgentTask
from agent_runtime_kit.testing import ModelRequest, Reply, ScriptedModel, Shell, Step

EDITS = 100
MODULE_BYTES = 12_500  # Of each file in node_modules, so that 500 MB are 40,000 files.


@dataclass(frozen=True)
class Timing:
    start: float
    """From `run` to the first model call."""
    command: float
    """From the first model call to the start of the command that it asks for."""
    end: float
    """From the last model call to the result."""
    stored: float
    """Bytes in the store while the command runs."""
    restore: float
    """Of the undo, or the apply."""


def git(workspace: Path, *arguments: str) -> None:
    settings = ["-c", "user.name=b", "-c", "user.email=b@example.com", "-c", "gc.auto=0"]
    env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
    command = ["git", *settings, *arguments]
    subprocess.run(command, cwd=workspace, env=env, check=True, capture_output=True)


def fill(folder: Path, count: int, size: int) -> None:
    lines = "".join(f"value_{line} = compute({line})\n" for line in range(size // 18))
    for n in range(count):
        file = folder / f"p{n // 1000}" / f"m{n // 25}" / f"f{n}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"# {n}\n{lines}"[:size] + "\n")
    os.sync()


def bytes_in(folder: Path) -> int:
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sum(path.lstat().st_size for path in paths)


def bytes_at_rest(folder: Path) -> int:
    """An isolated copy is removed in the background, after its task's result."""
    while True:
        with suppress(FileNotFoundError):
            if (size := bytes_in(folder)) == bytes_in(folder):
                return size


def measure(runtime: Any, model: ScriptedModel, task: AgentTask[Any], store: Path) -> Timing:
    edit = f"find p0 -name '*.py' | head -{EDITS} | xargs sed -i '$ a edited = True'"
    before, seen = bytes_at_rest(store), {}

    def answer(request: ModelRequest) -> Step:
        if not request.tool_results:
            seen["first"] = time.time()
            return Shell(f"echo at=$EPOCHREALTIME; {edit}", delay=1)
        seen["command"] = float(request.tool_results[0].partition("at=")[2][:17])
        seen["stored"] = bytes_in(store) - before
        seen["last"] = time.time()
        return Reply("Done.")

    model.play(answer)
    began = time.time()
    result: AgentResult[Any] = runtime.run_sync(task).raise_for_failure()
    ended = time.time()
    if result.checkpoint_id:
        assert len((result.apply() if task.isolated else result.undo()).files) == EDITS
    restored = time.time()
    if task.isolated:
        result.undo()
    if (workspace := task.working_directory) and (workspace / ".git").exists():
        time.sleep(1.1)  # Git trusts an index only if it is a second younger than the files.
        git(workspace, "reset", "--hard")
        git(workspace, "status")
    first, last = seen["first"], seen["last"]
    return Timing(
        first - began, seen["command"] - first, ended - last, seen["stored"], restored - ended
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runtime", default="claude")
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--size", type=int, default=4000, help="bytes in each file")
    parser.add_argument("--modules", type=int, default=500, help="megabytes in node_modules")
    parser.add_argument("--repeat", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ScriptedModel() as model:
        workspace, small, store = (Path(name).resolve() / n for n in ("large", "small", "store"))
        os.environ["AGENT_RUNTIME_CHECKPOINTS"] = str(store)
        runtime = model.runtime(options.runtime)

        def compare(label: str, task: AgentTask[Any]) -> None:
            plain = replace(task, checkpoint=False, isolated=False, track_changes=False)
            pairs = [
                [vars(measure(runtime, model, one, store)) for one in (task, plain)]
                for _ in range(options.repeat)
            ]
            more = {key: median(a[key] - b[key] for a, b in pairs) for key in pairs[0][0]}
            times = (f"{more[key] * 1000:+9.0f}" for key in ("start", "command", "end", "restore"))
            print(f"{label:<34}{''.join(times)}{more['stored'] / 1e6:9.1f}")

        def commit(folder: Path) -> None:
            rules = "".join(f"*.out{n}\nbuild{n}/\n" for n in range(50))
            (folder / ".gitignore").write_text(f"{rules}node_modules/\n")
            git(folder, "init")
            time.sleep(1.1)
            git(folder, "-c", "core.bigFileThreshold=1", "add", "-A")  # One pack, as in a clone.
            git(folder, "commit", "-m", "start")
            os.sync()

        print(f"{options.files:,} files of {options.size:,} bytes, {EDITS} edited.")
        print("Medians of the milliseconds added to a task with checkpoint=False, and MB stored.")
        print(f"{'':<34}    start  command      end  restore   stored")
        fill(workspace, options.files, options.size)
        task = AgentTask("Edit some files.", working_directory=workspace)
        compare("checkpoint, plain folder", task)
        commit(workspace)
        compare("checkpoint, clean repository", task)
        compare("track_changes, clean repository", replace(task, track_changes=True))
        fill(small, 1000, options.size)
        commit(small)
        isolated = replace(task, working_directory=small, isolated=True)
        compare("isolated, 1,000 files", isolated)
        fill(small / "node_modules", options.modules * 10**6 // MODULE_BYTES, MODULE_BYTES)
        compare(f"  and {options.modules} MB of node_modules", isolated)


if __name__ == "__main__":
    main()
