"""Ours against the baseline and the floor, interleaved in one run.

python benchmarks/compare.py --baseline PATH/TO/ITS/python [--only overhead cold ...] [VENDOR ...]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from importlib import import_module
from pathlib import Path
from statistics import median

from agent_runtime_kit.testing import CallTool, Reply, ScriptedModel, Shell

MODEL_SECONDS = 0.3
SHELL_STEPS = 8
KEYS = {"claude": "ANTHROPIC_API_KEY", "codex": "OPENAI_API_KEY", "antigravity": "GEMINI_API_KEY"}


class Contestant:
    def __init__(self, who, vendor, arena):
        python = arena.baseline if who.startswith("baseline") else sys.executable
        options = arena.models[who].options(vendor)
        self.process = subprocess.Popen(
            [python, Path(__file__).with_name("contestant.py"), who, vendor, json.dumps(options)],
            env={"PATH": os.environ["PATH"], KEYS[vendor]: options["api_key"], **options["env"]},
            cwd=arena.workspace,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def order(self, goal="Say ok.", tasks=1, at_once=1, watch=False):
        order = {"goal": goal, "tasks": tasks, "at_once": at_once, "watch": watch}
        print(json.dumps(order), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def close(self):
        self.process.communicate()


class Arena:
    """One vendor's contestants. Each has its own model and home, so none warms another's."""

    def __init__(self, vendor, baseline, rounds, stack):
        self.vendor, self.baseline, self.rounds = vendor, baseline, rounds
        self.workspace = stack.enter_context(tempfile.TemporaryDirectory())
        subprocess.run(["git", "init", "-q", self.workspace], check=True)
        self.models = defaultdict(lambda: stack.enter_context(ScriptedModel(self.script)))
        # The baseline's reuse mode crashes on the other two vendors.
        self.all = ["ours", "floor", "baseline", *["baseline-reuse"] * (vendor == "codex")]

    def script(self, request):
        if "Use the shell" not in request.user_text:
            return Reply("ok", delay=MODEL_SECONDS)
        if ": none" in request.user_text or len(request.tool_results) == SHELL_STEPS:
            return Reply("ok")
        if "your own" in request.user_text:
            return CallTool(*import_module(f"floors.{self.vendor}").OWN_SHELL)
        return Shell("true")

    def interleaved(self, measure, entrants, *, fresh):
        """Return each entrant's median. A fresh entrant is a new process in each round."""
        samples = defaultdict(list)
        with ExitStack() as stack:
            kept = {} if fresh else {who: self.enter(who, stack) for who in entrants}
            for _ in range(self.rounds):
                for who in entrants:
                    with ExitStack() as round_:
                        samples[who] += measure(kept.get(who) or self.enter(who, round_), who)
                    time.sleep(0.5)  # Whatever it does in the background is not the next one's.
        return {who: median(values) for who, values in samples.items()}

    def enter(self, who, stack):
        return stack.enter_context(closing(Contestant(who, self.vendor, self)))


def overhead(arena):
    """ms over the model's time, per task, back to back from the third on"""

    def measure(contestant, _):
        return [(t - MODEL_SECONDS) * 1000 for t in contestant.order(tasks=8)["times"][2:]]

    return arena.interleaved(measure, arena.all, fresh=False)


def cold(arena):
    """ms over the model's time, for a program that imports, runs one task and exits"""

    def measure(contestant, _):
        began = time.perf_counter()
        contestant.order()
        contestant.process.stdin.close()
        contestant.process.wait()
        contestant.process.stdin = None
        return [(time.perf_counter() - began - MODEL_SECONDS) * 1000]

    return arena.interleaved(measure, arena.all[:3], fresh=True)


def throughput(arena):
    """tasks a second: 32 tasks, 8 at a time"""

    def measure(contestant, _):
        contestant.order()  # The baseline's Codex processes fail if they make a new home at once.
        return [32 / contestant.order(tasks=32, at_once=8)["wall"]]

    return arena.interleaved(measure, arena.all, fresh=False)


def shell(arena):
    """ms per step that runs `true`; the floor uses the vendor's own sandboxed shell"""

    def measure(contestant, who):
        goal = "Use the shell" + (", your own" if who == "floor-shell" else "")
        seconds = []
        for ending in (": none", ": none", ": some"):  # The first warms it up.
            time.sleep(0.5)
            seconds.append(contestant.order(goal + ending)["wall"])
        return [(seconds[2] - seconds[1]) / SHELL_STEPS * 1000]

    own = "floor" if arena.vendor == "codex" else "floor-shell"
    return arena.interleaved(measure, ["ours", own], fresh=False)


def stall(arena):
    """ms, the longest stall of the caller's loop over a program's first three tasks"""

    def measure(contestant, _):
        return [contestant.order(tasks=3, watch=True)["stall"] * 1000]

    return arena.interleaved(measure, ["ours", "baseline"], fresh=True)


def imports(baseline, rounds):
    commands = {
        "import, ours": [sys.executable, "-c", "import agent_runtime_kit"],
        "import, baseline": [baseline, "-c", "import agent_runtime_kit"],
        "agent-runtime --help": [Path(sys.executable).with_name("agent-runtime"), "--help"],
        "import AgentTask, ours": [sys.executable, "-c", "from agent_runtime_kit import AgentTask"],
    }
    samples = defaultdict(list)
    for _ in range(rounds * 3):
        for name, command in commands.items():
            began = time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            samples[name].append((time.perf_counter() - began) * 1000)
    return {name: median(values) for name, values in samples.items()}


def show(label, figures):
    print(
        f"  {label:12}",
        ", ".join(f"{who} {value:.1f}" for who, value in figures.items()),
        flush=True,
    )


def main():
    contests = {f.__name__: f for f in (overhead, cold, throughput, shell, stall)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vendors", nargs="*", default=list(KEYS))
    parser.add_argument("--baseline", required=True, help="the Python of the baseline's venv")
    parser.add_argument("--only", nargs="+", choices=[*contests, "imports"])
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    for name in args.only or [*contests, "imports"]:
        if name == "imports":
            print("imports: ms for the whole process")
            show("", imports(args.baseline, args.rounds))
            continue
        print(f"{name}: {contests[name].__doc__}")
        for vendor in args.vendors:
            with ExitStack() as stack:
                show(vendor, contests[name](Arena(vendor, args.baseline, args.rounds, stack)))


if __name__ == "__main__":
    main()
