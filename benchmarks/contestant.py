"""One contestant of `compare`, in a process of its own: ours, the baseline or the floor.

The baseline has our import name, so the same code drives both, each under its own interpreter.
Each line of standard input is an order, and each line of standard output its timings.
"""

import asyncio
import json
import sys
import time
from contextlib import asynccontextmanager
from importlib import import_module
from pathlib import Path

who, vendor, options = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
workspace = Path.cwd()

if who.startswith("floor"):
    floor = import_module(f"floors.{vendor}").floor
else:
    from agent_runtime_kit import AgentTask, adapters

    Runtime = getattr(adapters, f"{vendor.capitalize()}AgentRuntime")


@asynccontextmanager
async def runtime():
    keywords = {"ours": options, "baseline": {}, "baseline-reuse": {"reuse_process": True}}[who]
    async with Runtime(**keywords) as agent:

        async def run(goal):
            # The baseline marks good Antigravity runs as failed, so only the output is judged.
            return (await agent.run(AgentTask(goal=goal, working_directory=workspace))).output

        yield run


async def watch_loop(stalls):
    while True:
        began = time.perf_counter()
        await asyncio.sleep(0.001)
        stalls.append(time.perf_counter() - began - 0.001)


async def carry_out(run, goal, tasks, at_once, watch):
    times, stalls, queue = [], [0.0], iter(range(tasks))

    async def lane():
        for _ in queue:
            began = time.perf_counter()
            if (answer := await run(goal)) != "ok":
                raise RuntimeError(f"The answer was {answer!r}.")
            times.append(time.perf_counter() - began)

    watcher = asyncio.create_task(watch_loop(stalls) if watch else asyncio.sleep(0))
    await asyncio.sleep(0)
    began = time.perf_counter()
    await asyncio.gather(*(lane() for _ in range(at_once)))
    wall = time.perf_counter() - began
    watcher.cancel()
    return {"times": times, "wall": wall, "stall": max(stalls)}


async def main():
    extra = {"own_shell": True} if who == "floor-shell" else {}
    agent = floor(options, workspace, **extra) if who.startswith("floor") else runtime()
    async with agent as run:
        while order := await asyncio.to_thread(sys.stdin.readline):
            print(json.dumps(await carry_out(run, **json.loads(order))), flush=True)


asyncio.run(main())
