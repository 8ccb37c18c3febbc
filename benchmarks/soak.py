"""Many tasks at once, one in five hit by a fault. Nothing may be lost, mixed up or left behind.

python benchmarks/soak.py [--tasks 500] [--at-once 8] [--seed 1] [--share 0.2] [VENDOR ...]
"""

import argparse
import asyncio
import gc
import os
import random
import re
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path

import psutil

from agent_runtime_kit import AgentTask, Usage
from agent_runtime_kit.testing import Cut, Fail, Hang, Poll, Reply, ScriptedModel, Shell, Subagent

# Each fault, and how its task must end.
OUTCOMES = {
    None: ("done", None),
    "passing 500": ("done", None),
    "passing cut": ("done", None),
    "passing outage": ("done", None),
    "background command": ("done", None),
    "subagent": ("done", None),
    "lasting outage": ("failed", "connection"),
    "lasting 429": ("failed", "rate_limit"),
    "bad key": ("failed", "authentication"),
    "hung model": ("timed_out", "connection"),
    "cancel in model": ("interrupted", None),
    "cancel in tool": ("interrupted", None),
    "cancel in subagent": ("interrupted", None),
    "cancel at start": ("interrupted", None),
}
CHECKPOINTS = 5
OUTAGE = {2: Fail("connection"), 3: Fail("server", status=503), 4: Fail("connection")}


@dataclass
class Report:
    seconds: float = 0
    faults: Counter = field(default_factory=Counter)
    problems: list = field(default_factory=list)
    samples: list = field(default_factory=list)
    """Megabytes, threads, descriptors and children: after each fifth, then after closing."""


class Soak:
    def __init__(self, tasks, seed, share, workspace):
        chance, kinds = random.Random(seed), [fault for fault in OUTCOMES if fault]
        # Each kind comes once before any comes again.
        faults = cycle(chance.sample(kinds, len(kinds)))
        self.faults = [next(faults) if chance.random() < share else None for _ in range(tasks)]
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
        is_first = not request.tool_results
        if "subagent" in (fault or "") and request.purpose == "main" and is_first:
            return Subagent(f"Do your part of job#{number}.")
        if request.subagent_running:
            return Poll()
        if fault in ("cancel in tool", "cancel in subagent"):
            return Shell(f"touch began-{number}; {self.sleep(number)}")
        if is_first:
            return Shell(f"echo job#{number} >> done-{number}", usage=usage)
        if fault == "background command" and len(request.tool_results) == 1:
            return Shell(self.sleep(number), background=True)
        first_try = self.requests[number] == 2
        return {
            "passing 500": first_try and Fail("server"),
            "passing cut": first_try and Cut(),
            "passing outage": OUTAGE.get(self.requests[number]),
            "lasting outage": Fail("connection"),
            "lasting 429": Fail("rate_limit"),
            "bad key": Fail("authentication"),
            "hung model": Hang(),
            "cancel in model": Hang(),
            "cancel at start": Hang(),
        }.get(fault) or Reply(f"answer-{number}", usage=usage)

    def sleep(self, number):
        """A command that no other task or program runs."""
        return f"sleep 300.{os.getpid()}0{number}"

    def is_sleeping(self, number):
        lines = (process.info["cmdline"] for process in psutil.process_iter(["cmdline"]))
        return self.sleep(number).split() in lines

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
            "cancel in subagent": (self.workspace / f"began-{number}").exists,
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
        if fault and await asyncio.to_thread(self.is_sleeping, number):
            seen.append("its command still runs")
        if seen != expected:
            self.report.problems.append(f"Task {number} ({fault}): {seen}, {result.error}")

    async def sample(self):
        await asyncio.sleep(1)  # Let a spare finish starting.
        gc.collect()
        me = psutil.Process()
        children = len(me.children(recursive=True))
        self.report.samples.append(
            (
                me.memory_info().rss >> 20,
                sys.getallocatedblocks() // 1000,
                me.num_threads(),
                me.num_fds(),
                children,
            )
        )


async def soak(vendor, tasks, at_once, seed, share):
    with tempfile.TemporaryDirectory() as folder:
        state, began = Soak(tasks, seed, share, Path(folder)), time.monotonic()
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
    parser.add_argument("--share", type=float, default=0.2, help="of the tasks that get a fault")
    args, failed = parser.parse_args(), False
    for vendor in args.vendors:
        report = asyncio.run(soak(vendor, args.tasks, args.at_once, args.seed, args.share))
        print(
            f"{vendor}: {args.tasks} tasks, {report.faults.total()} faults, "
            f"{len(report.problems)} problems, {report.seconds:.0f} s"
        )
        names = ("MB", "thousands of blocks", "threads", "descriptors", "children")
        for name, values in zip(names, zip(*report.samples, strict=True), strict=True):
            print(f"  {name}: {', '.join(map(str, values[:-1]))}; closed: {values[-1]}")
        for problem in report.problems:
            print(f"  {problem}")
        failed |= bool(report.problems)
    sys.exit(failed)


if __name__ == "__main__":
    main()
