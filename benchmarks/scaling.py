"""The core's own speed on the fake, and how time grows with ten times the work.

python benchmarks/scaling.py [fake | VENDOR ...]
"""

import asyncio
import sys
import tempfile
import time

from agent_runtime_kit import AgentTask, FakeAgentRuntime
from agent_runtime_kit.testing import CallTool, Reply, ScriptedModel

SECRETS = {"API_TOKEN": "sk-a-made-up-secret", "OTHER_KEY": "another-made-up-one"}
TEXT = "some text, as a model streams it. "


def echo(number: int) -> int:
    """Return the number."""
    return number


WORK = {
    "deltas": (2_000, lambda n: [Reply(TEXT * n, chunk_size=len(TEXT))]),
    "tool calls": (10, lambda n: [CallTool("echo", {"number": i}) for i in range(n)]),
    "KB of output": (500, lambda n: [Reply("x" * 1000 * n)]),
}


async def seconds(runtime, folder):
    task = AgentTask("Go.", working_directory=folder, env=SECRETS, tools=[echo])
    async with runtime:
        await runtime.warm(task)
        began = time.perf_counter()
        async with runtime.stream(task) as run:
            async for _ in run:
                pass
        run.result.raise_for_failure()
        return time.perf_counter() - began


async def core(folder):
    async with FakeAgentRuntime() as runtime:
        began = time.perf_counter()
        for _ in range(5_000):
            await runtime.run(AgentTask("Go.", working_directory=folder, env=SECRETS))
        print(f"fake: {5_000 / (time.perf_counter() - began):,.0f} tasks a second")
    flood = FakeAgentRuntime(script=WORK["deltas"][1](200_000))
    print(f"fake: {200_000 / await seconds(flood, folder):,.0f} deltas a second, streamed")


async def main(kinds):
    with ScriptedModel() as model, tempfile.TemporaryDirectory() as folder:

        async def timed(kind, script):
            model.play(script)
            fake = kind == "fake"
            return await seconds(
                FakeAgentRuntime(script=script) if fake else model.runtime(kind), folder
            )

        if "fake" in kinds:
            await core(folder)
        for kind in kinds:
            await timed(kind, [])
            for name, (size, script) in WORK.items():
                small, large = [await timed(kind, script(n)) for n in (size, size * 10)]
                print(
                    f"{kind}: {size * 10:,} {name} in {large:.2f} s, {large / small:.1f}x a tenth"
                )


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or ["fake", "claude", "codex", "antigravity"]))
