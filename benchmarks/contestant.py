"""One contestant of `arena`, in a process of its own: a version of ours, the baseline or a floor.

The baseline has our import name, so the same code drives both, each under its own interpreter.
Each line of standard input is an order, and each line of standard output its timings.
"""

import asyncio
import json
import logging
import sys
import time
from contextlib import asynccontextmanager
from importlib import import_module
from pathlib import Path

who, vendor, options = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
logging.basicConfig(level=logging.ERROR)  # The baseline's Antigravity warns in each task.
KEYWORDS = {
    **dict.fromkeys(("ours", "earlier"), options),
    "baseline": {},
    "baseline-reuse": {"reuse_process": True},
    "floor": {},
    "floor-shell": {"own_shell": True},
    "floor-unconfined": {"own_shell": True, "confined": False}
    | ({"ahead": True} if vendor == "antigravity" else {}),
    "floor-ahead": {"ahead": True},
    "stock": {"vendor": vendor},
}[who]

if who == "stock" or who.startswith("floor"):
    floor = import_module(f"floors.{'stock' if who == 'stock' else vendor}").floor
else:
    from agent_runtime_kit import AgentTask, adapters

    floor, Runtime = None, getattr(adapters, f"{vendor.capitalize()}AgentRuntime")


@asynccontextmanager
async def runtime():
    async with Runtime(**KEYWORDS) as agent:

        async def run(goal, workspace):
            # The baseline marks good Antigravity runs as failed, so only the output is judged.
            return (await agent.run(AgentTask(goal=goal, working_directory=workspace))).output

        yield run


async def watch_loop(stalls):
    while True:
        began = time.perf_counter()
        await asyncio.sleep(0.001)
        stalls.append(time.perf_counter() - began - 0.001)


async def carry_out(run, goal, workspaces, at_once, watch):
    times, stalls, queue = [], [0.0], map(Path, workspaces)

    async def lane():
        for workspace in queue:
            began = time.perf_counter()
            if (answer := await run(goal, workspace)) != "ok":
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
    async with floor(options, **KEYWORDS) if floor else runtime() as run:
        while order := await asyncio.to_thread(sys.stdin.readline):
            print(json.dumps(await carry_out(run, **json.loads(order))), flush=True)


asyncio.run(main())
