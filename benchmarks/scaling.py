"""The core's own speed on the fake, and how time grows with ten times the work.

python benchmarks/scaling.py [fake | VENDOR | bare-antigravity ...] [--only deltas calls output]

On bare-antigravity the deltas take half a minute.
"""

import argparse
import asyncio
import os
import tempfile
import time
from contextlib import asynccontextmanager, suppress

import psutil
from arena import KEYS

from agent_runtime_kit import AgentTask, FakeAgentRuntime
from agent_runtime_kit.testing import CallTool, Reply, ScriptedModel

SECRETS = {"API_TOKEN": "sk-a-made-up-secret", "OTHER_KEY": "another-made-up-one"}
TEXT = "some text, as a model streams it. "


def echo(number: int) -> int:
    """Return the number."""
    return number


WORK = {
    "deltas": (2_000, "deltas", lambda n: [Reply(TEXT * n, chunk_size=len(TEXT))]),
    "calls": (10, "tool calls", lambda n: [CallTool("echo", {"number": i}) for i in range(n)]),
    "output": (500, "KB of output", lambda n: [Reply("x" * 1000 * n)]),
}


@asynccontextmanager
async def ours(runtime, folder):
    async def work():
        async with runtime.stream(task) as run:
            async for _ in run:
                pass
        run.result.raise_for_failure()
        return last[0]

    def note(_):
        last.append(binary_seconds())  # The binary ends with the task, and its clock with it.

    last = []
    task = AgentTask("Go.", working_directory=folder, env=SECRETS, tools=[echo], verify=note)
    async with runtime:
        await runtime.warm(task)
        yield work


@asynccontextmanager
async def bare_antigravity(model, folder):
    from floors.antigravity import Agent, config

    async def work():
        await (await agent.chat("Go.")).text()
        return binary_seconds()

    options = model.options("antigravity")
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"
    with tempfile.TemporaryDirectory() as temp:
        async with Agent(config(options, folder, temp, tools=[echo])) as agent:
            yield work


def binary_seconds():
    total = 0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(child.cpu_times()[:4])
    return total


async def timed(contestant):
    """Return seconds: on the wall, of this process's CPU, and of the vendor's binary's."""
    async with contestant as work:
        binary, began, cpu = binary_seconds(), time.perf_counter(), time.process_time()
        binary = await work() - binary
        return time.perf_counter() - began, time.process_time() - cpu, binary


async def core(folder):
    async with FakeAgentRuntime() as runtime:
        began, cpu = time.perf_counter(), time.process_time()
        for _ in range(2_000):
            await runtime.run(AgentTask("Go.", working_directory=folder, env=SECRETS))
        rate, each = 2_000 / (time.perf_counter() - began), (time.process_time() - cpu) / 2
        print(f"fake: {rate:,.0f} tasks a second, with {each:.2f} ms of CPU each")
    wall, *_ = await timed(ours(FakeAgentRuntime(script=WORK["deltas"][2](200_000)), folder))
    print(f"fake: {200_000 / wall:,.0f} deltas a second, streamed")


async def main(kinds, names):
    with ScriptedModel() as model, tempfile.TemporaryDirectory() as folder:

        def contestant(kind, script):
            model.play(script)
            if kind == "bare-antigravity":
                return bare_antigravity(model, folder)
            fake = kind == "fake"
            return ours(FakeAgentRuntime(script=script) if fake else model.runtime(kind), folder)

        if "fake" in kinds:
            await core(folder)
        for kind in kinds:
            await timed(contestant(kind, []))
            for size, unit, script in map(WORK.get, names):
                small, large = [await timed(contestant(kind, script(n))) for n in (size, size * 10)]
                print(
                    f"{kind}: {size * 10:,} {unit} in {large[0]:.2f} s, "
                    f"{large[0] / small[0]:.1f}x a tenth. CPU seconds: "
                    f"{small[1]:.2f} to {large[1]:.2f} in Python, with the scripted model; "
                    f"{small[2]:.2f} to {large[2]:.2f} in the vendor's binary",
                    flush=True,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=["fake", *KEYS])
    parser.add_argument("--only", nargs="+", choices=WORK, default=list(WORK))
    args = parser.parse_args()
    asyncio.run(main(args.kinds, args.only))
