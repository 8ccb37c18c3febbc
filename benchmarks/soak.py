"""Many tasks at once, one in five hit by a fault. Nothing may be lost, mixed up or left behind.

python benchmarks/soak.py [--tasks 500] [--at-once 8] [--seed 1] [VENDOR ...]
"""

import argparse
import asyncio
import gc
import random
import re
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from agent_runtime_kit import AgentTask, Usage
from agent_runtime_kit.testing import Cut, Fail, Hang, Reply, ScriptedModel, Shell

# Each fault, and how its task must end.
OUTCOMES = {
    None: ("done", None),
    "passing 500": ("done", None),
    "passing cut": ("done", None),
    "lasting 429": ("failed", "rate_limit"),
    "bad key": ("failed", "authentication"),
    "hung model": ("timed_out", "connection"),
    "cancel in model": ("interrupted", None),
    "cancel in tool": ("interrupted", None),
    "cancel at start": ("interrupted", None),
}
CHECKPOINTS = 5


@dataclass
class Report:
    seconds: float = 0
    faults: Counter = field(default_factory=Counter)
    problems: list = field(default_factory=list)
    samples: list = field(default_factory=list)
    """Megabytes, threads, descriptors and children: after each fifth, then after closing."""


class Soak:
    def __init__(self, tasks, seed, workspace):
        chance = random.Random(seed)
        faults = [fault for fault in OUTCOMES if fault]
        self.faults = [
            chance.choice(faults) if chance.random() < 0.2 else None for _ in range(tasks)
        ]
        self.workspace = workspace
        self.requests = Counter()
        self.report = Report(faults=Counter(filter(None, self.faults)))

    def script(self, request):
        numbers = set(re.findall(r"job#(\d+)", request.user_text + "".join(request.tool_results)))
        if len(numbers) != 1:
            self.report.problems.append(f"One request holds tasks {numbers}.")
        number = int(min(numbers))
        self.requests[number] += 1
        fault, usage = self.faults[number], Usage(input_tokens=number + 1, output_tokens=1)
        if fault == "cancel in tool":
            return Shell(f"touch began-{number}; sleep 300")
        if not request.tool_results:
            return Shell(f"echo job#{number} >> done-{number}", usage=usage)
        first_try = self.requests[number] == 2
        return {
            "passing 500": first_try and Fail("server"),
            "passing cut": first_try and Cut(),
            "lasting 429": Fail("rate_limit"),
            "bad key": Fail("authentication"),
            "hung model": Hang(),
            "cancel in model": Hang(),
            "cancel at start": Hang(),
        }.get(fault) or Reply(f"answer-{number}", usage=usage)

    async def run_one(self, runtime, number):
        fault = self.faults[number]
        task = AgentTask(
            f"Do job#{number}.",
            working_directory=self.workspace,
            timeout=120,
            stall_timeout=5 if fault == "hung model" else 600,
        )
        moment = {
            "cancel at start": lambda: True,
            "cancel in model": lambda: self.requests[number] > 1,
            "cancel in tool": (self.workspace / f"began-{number}").exists,
        }.get(fault)
        running = asyncio.create_task(runtime.run(task))
        while moment and not running.done():
            await asyncio.sleep(0.02)
            if moment():
                await runtime.cancel(task.task_id)
        result = await running
        seen, expected = [(result.finish_reason, result.error_kind)], [OUTCOMES[fault]]
        if result.is_success:
            done = self.workspace / f"done-{number}"
            seen += [result.output, done.read_text() if done.exists() else result.tool_calls]
            expected += [f"answer-{number}", f"job#{number}\n"]
        if fault is None:
            seen.append(result.usage.input_tokens)
            expected.append(2 * (number + 1))
        if seen != expected:
            self.report.problems.append(f"Task {number} ({fault}): {seen}, {result.error}")

    async def sample(self):
        await asyncio.sleep(1)  # Let a spare finish starting.
        gc.collect()
        me = psutil.Process()
        children = len(me.children(recursive=True))
        self.report.samples.append(
            (me.memory_info().rss >> 20, me.num_threads(), me.num_fds(), children)
        )


async def soak(vendor, tasks, at_once, seed):
    with tempfile.TemporaryDirectory() as folder:
        state, began = Soak(tasks, seed, Path(folder)), time.monotonic()
        with ScriptedModel(state.script) as model:

            async def lane(numbers):
                for number in numbers:
                    await state.run_one(runtime, number)
                    model.requests.clear()

            async with model.runtime(vendor, retry_delay=0.05) as runtime:
                for part in range(CHECKPOINTS):
                    numbers = iter(range(part, tasks, CHECKPOINTS))
                    await asyncio.gather(*(lane(numbers) for _ in range(at_once)))
                    await state.sample()
            await state.sample()
    state.report.seconds = time.monotonic() - began
    if left := state.report.samples[-1][-1]:
        state.report.problems.append(f"{left} child processes are left.")
    return state.report


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vendors", nargs="*", default=["claude", "codex", "antigravity"])
    parser.add_argument("--tasks", type=int, default=500)
    parser.add_argument("--at-once", type=int, default=8)
    parser.add_argument("--seed", type=int, default=1)
    args, failed = parser.parse_args(), False
    for vendor in args.vendors:
        report = asyncio.run(soak(vendor, args.tasks, args.at_once, args.seed))
        print(
            f"{vendor}: {args.tasks} tasks, {report.faults.total()} faults, "
            f"{len(report.problems)} problems, {report.seconds:.0f} s"
        )
        names = ("MB", "threads", "descriptors", "children")
        for name, values in zip(names, zip(*report.samples, strict=True), strict=True):
            print(f"  {name}: {', '.join(map(str, values[:-1]))}; closed: {values[-1]}")
        for problem in report.problems:
            print(f"  {problem}")
        failed |= bool(report.problems)
    sys.exit(failed)


if __name__ == "__main__":
    main()
