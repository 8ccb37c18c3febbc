"""What a warm one-reply task adds on each ACP agent, against that agent's own cold start.

python benchmarks/agents.py [KIND...] [--latency SECONDS] [--tasks COUNT]

The cold start is the bare program's, with the preset's settings and no sandbox, from its launch to
its first request of the model. The warm tasks run back to back inside `async with`, and what each
adds is its time less the model's. Both are medians. Agents that are not installed are left out.
"""

import argparse
import asyncio
import json
import os
import pkgutil
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from subprocess import DEVNULL, PIPE

from agent_runtime_kit import AgentTask
from agent_runtime_kit.adapters.acp import presets
from agent_runtime_kit.adapters.acp.catalog import named_preset
from agent_runtime_kit.adapters.acp.templates import Values
from agent_runtime_kit.testing import Hang, Reply, ScriptedModel

KINDS = [module.name.replace("_", "-") for module in pkgutil.iter_modules(presets.__path__)]
COLD_STARTS = 3
# The first task starts its own agent, and the pool prepares none until a job has come twice.
COLD_TASKS = 2
TARGET = 0.25


async def ask(agent, number, method, params):
    request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
    agent.stdin.write(json.dumps(request).encode() + b"\n")
    async for line in agent.stdout:
        with suppress(ValueError):
            if (answer := json.loads(line)).get("id") == number and "method" not in answer:
                return answer["result"]
    raise RuntimeError(f"The agent has ended during {method}.")


async def prompt(agent, workspace):
    await ask(agent, 1, "initialize", {"protocolVersion": 1, "clientCapabilities": {}})
    session = await ask(agent, 2, "session/new", {"cwd": str(workspace), "mcpServers": []})
    text = [{"type": "text", "text": "Say hello."}]
    await ask(agent, 3, "session/prompt", {"sessionId": session["sessionId"], "prompt": text})


async def cold_start(kind, model, folder):
    preset, options = named_preset(kind), model.options(kind)
    values = Values(
        url=options["base_url"],
        key=options["api_key"],
        model=options.get("default_model") or preset.accounts[0].model,
        home=Path(tempfile.mkdtemp(dir=folder), "home"),
        cache=folder / "cache",
        workspace=folder / "workspace",
    )
    values.make_home(preset.files)
    variables = {"PATH": os.environ["PATH"], "HOME": str(values.home), "PWD": str(values.workspace)}
    variables |= {name: values.filled(value) for name, value in preset.environment.items()}
    asked = []
    model.play(lambda request: asked.append(time.monotonic()) or Hang())
    began = time.monotonic()
    agent = await asyncio.create_subprocess_exec(
        *map(values.filled, preset.command),
        cwd=values.workspace,
        env=variables,
        stdin=PIPE,
        stdout=PIPE,
        stderr=DEVNULL,
        limit=1 << 24,
        start_new_session=True,
    )
    prompting = asyncio.create_task(prompt(agent, values.workspace))
    try:
        async with asyncio.timeout(60):
            while not asked:
                if (await asyncio.wait([prompting], timeout=0.05))[0]:
                    raise RuntimeError(f"{kind} called no model.") from prompting.exception()
        return asked[0] - began
    finally:
        prompting.cancel()
        with suppress(ProcessLookupError):
            os.killpg(agent.pid, signal.SIGKILL)
        await agent.wait()


async def warm_tasks(runtime, model, workspace, latency, count):
    added = []
    async with runtime:
        for number in range(COLD_TASKS + count):
            wait = latency if number else 0
            model.play([Reply("Hello.", delay=wait)])
            began = time.monotonic()
            result = await runtime.run(AgentTask("Say hello.", working_directory=workspace))
            added.append(time.monotonic() - began - wait)
            assert result.output == "Hello.", result.error
    return added[COLD_TASKS:]


async def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", nargs="*", default=KINDS, metavar="KIND")
    parser.add_argument("--latency", type=float, default=3.0, help="The model's seconds per reply.")
    parser.add_argument("--tasks", type=int, default=3, help="How many warm tasks to time.")
    given = parser.parse_args()
    print(f"The model takes {given.latency:g} s. The target is a ratio of at most {TARGET}.\n")
    print("| Agent | Bare cold start, ms | A warm task adds, ms | Ratio |\n|---|---|---|---|")
    for kind in given.kinds:
        with ScriptedModel() as model, tempfile.TemporaryDirectory() as name:
            folder, runtime = Path(name).resolve(), model.runtime(kind)
            if not (state := runtime.availability()).available:
                print(f"| {kind} | {state.reason} | | |")
                continue
            (workspace := folder / "workspace").mkdir()
            cold = median([await cold_start(kind, model, folder) for _ in range(COLD_STARTS)])
            warm = median(await warm_tasks(runtime, model, workspace, given.latency, given.tasks))
        print(f"| {kind} | {cold * 1000:.0f} | {warm * 1000:.0f} | {warm / cold:.2f} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
