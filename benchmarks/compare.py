"""Ours against the baseline, the bare SDK and an earlier commit, which take turns in one run.

python benchmarks/compare.py [VENDOR ...] [--baseline PYTHON] [--against COMMIT] [--only ROW ...]

After each other figure comes how many times better ours is. Below 1, ours is worse.
"""

import argparse
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import psutil
from arena import KEYS, MODEL_SECONDS, Arena
from tokens import priced_tokens

THREE = ["ours", "floor", "baseline"]
# The baseline's reuse mode crashes on the other two vendors.
REUSE = {"codex": ["baseline-reuse"]}


def _overheads(times):
    return [(seconds - MODEL_SECONDS) * 1000 for seconds in times]


def _one_task(contestant):
    contestant.order()  # The baseline's Codex processes fail if they make a new home at once.


def warm(arena):
    """ms over the model's time for one reply, back to back in one workspace"""
    further = REUSE | {"antigravity": ["floor-ahead"]}
    return arena.interleaved(
        lambda contestant: _overheads(contestant.order(tasks=5)["times"][1:]),
        THREE + further.get(arena.vendor, []),
        warm_up=lambda contestant: contestant.order(tasks=2),
    )


def workspace(arena):
    """ms over the model's time for one reply, back to back, each in a new repository"""
    return arena.interleaved(
        lambda contestant: _overheads(contestant.order(tasks=4, moving=True)["times"][1:]),
        THREE,
        warm_up=_one_task,
    )


def shell(arena):
    """ms over the model's time for a task of ten shell steps; the floor has its own sandbox"""
    floors = ["floor"] if arena.vendor == "codex" else ["floor-shell", "floor-unconfined"]
    return arena.interleaved(
        lambda contestant: _overheads(contestant.order("Take 10 steps.")["times"]),
        ["ours", *floors, "earlier"],
        warm_up=lambda contestant: contestant.order("Take 1 steps.", tasks=2),
    )


def repositories(arena):
    """tasks a second: 32 tasks in 32 repositories, 8 at a time"""
    return arena.interleaved(
        lambda contestant: [32 / contestant.order(tasks=32, at_once=8, moving=True)["wall"]],
        THREE,
        warm_up=_one_task,
    )


def throughput(arena):
    """tasks a second: 32 tasks in one workspace, 8 at a time"""
    return arena.interleaved(
        lambda contestant: [32 / contestant.order(tasks=32, at_once=8)["wall"]],
        THREE + REUSE.get(arena.vendor, []),
        warm_up=_one_task,
    )


def cold(arena):
    """ms over the model's time, for a program that imports, runs one task and exits"""

    def measure(contestant):
        began = time.perf_counter()
        contestant.order()
        contestant.close()
        return _overheads([time.perf_counter() - began])

    return arena.interleaved(measure, THREE)


def tokens(arena, goal="Take 49 steps."):
    """thousands of input tokens over 50 model calls, priced with caching"""

    def measure(contestant):
        contestant.order(goal)
        return [priced_tokens(arena.vendor, contestant.model.requests) / 1000]

    return arena.interleaved(measure, ["ours", "stock"], rounds=1)


def logs(arena):
    """the same as tokens, where every fifth command prints 220 KB"""
    return tokens(arena, "Take 49 steps, with logs.")


def memory(arena):
    """MB of proportional set size, while four tasks in four repositories wait for the model"""
    found = {}

    def measure(contestant):
        python = psutil.Process(contestant.process.pid)
        arena.go_on.clear()
        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(contestant.order, "Wait.", 4, at_once=4, moving=True)
            while len(contestant.model.requests) < 4 and not running.done():
                time.sleep(0.05)
            time.sleep(1)  # Until the checkpoints are taken.
            sizes = [(p.name(), p.memory_full_info().pss) for p in python.children(recursive=True)]
            found[contestant.who] = python.memory_full_info().pss / 2**20, sizes
            arena.go_on.set()
            running.result()
        return [0]

    arena.interleaved(measure, ["ours", "floor"], rounds=1)
    (python, sizes), (floors_python, floors) = found["ours"], found["floor"]
    kits = [size for name, size in sizes if name.startswith(("python", "bwrap", "sh"))]
    return {
        "per task": sum(size for _, size in sizes) / 4 / 2**20,
        "of which the kit's": sum(kits) / 4 / 2**20,
        "floor per task": sum(size for _, size in floors) / 4 / 2**20,
        "once, in Python, above the floor": python - floors_python,
    }


def stall(arena):
    """ms, the longest stall of the caller's loop over a program's first three tasks"""
    return arena.interleaved(
        lambda contestant: [contestant.order(tasks=3, watch=True)["stall"] * 1000],
        ["ours", "baseline"],
    )


def imports(args):
    commands = {
        "import": [sys.executable, "-c", "import agent_runtime_kit"],
        "import AgentTask": [sys.executable, "-c", "from agent_runtime_kit import AgentTask"],
        "agent-runtime --help": [Path(sys.executable).with_name("agent-runtime"), "--help"],
    }
    if args.baseline:
        commands["the baseline's import"] = [args.baseline, "-c", "import agent_runtime_kit"]
    samples = defaultdict(list)
    for _ in range(args.rounds * 3):
        for name, command in commands.items():
            began = time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            samples[name].append((time.perf_counter() - began) * 1000)
    return {name: median(values) for name, values in samples.items()}


def show(label, figures, *, more_is_better=False):
    def told(who, value):
        if who == "ours" or "ours" not in figures:
            return f"{who} {value:.1f}"
        ratio = figures["ours"] / value if more_is_better else value / figures["ours"]
        return f"{who} {value:.1f} ({ratio:.2f}x)"

    print(f"  {label:12}", ", ".join(told(*figure) for figure in figures.items()), flush=True)


def main():
    rows = (warm, workspace, shell, repositories, throughput, cold, tokens, logs, memory, stall)
    contests = {row.__name__: row for row in rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vendors", nargs="*", default=list(KEYS))
    parser.add_argument("--baseline", help="the Python of the baseline's venv")
    parser.add_argument("--against", help="an earlier commit of ours, for the row shell")
    parser.add_argument("--only", nargs="+", choices=[*contests, "imports"])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    for name in args.only or [*contests, "imports"]:
        if name == "imports":
            print("imports: ms for the whole process")
            show("", imports(args))
            continue
        print(f"{name}: {contests[name].__doc__}")
        for vendor in args.vendors:
            with Arena(vendor, args) as arena:
                figures = contests[name](arena)
            show(vendor, figures, more_is_better=name in ("repositories", "throughput"))


if __name__ == "__main__":
    main()
