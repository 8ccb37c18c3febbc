"""What each feature and interface adds to a warm task, and the memory of a warm process.

python benchmarks/features.py [VENDOR ...]
"""

import asyncio
import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil
from compare import KEYS, MODEL_SECONDS

from agent_runtime_kit import AgentTask, McpServerConfig
from agent_runtime_kit.testing import CallTool, Reply, ScriptedModel, Shell

TASKS = 7  # The first two are not counted.
# It starts at once, so that the figure is ours and the vendor's, not the server's.
MCP_SERVER = """
import json, sys
for line in sys.stdin:
    if "id" in (call := json.loads(line)):
        hello = {"protocolVersion": call.get("params", {}).get("protocolVersion"),
                 "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
        tools = {"tools": [{"name": "t", "description": "t", "inputSchema": {"type": "object"}}]}
        result = {"initialize": hello, "tools/list": tools}.get(call["method"])
        body = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"], **body}), flush=True)
"""


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def script(request):
    if "Wait." in request.user_text:
        return Reply("ok", delay=3)
    if not request.tool_results and "Use the shell" in request.user_text:
        return Shell("true")
    if not request.tool_results and "Use a function" in request.user_text:
        return CallTool("add", {"a": 1, "b": 2})
    return Reply([1] if request.schema else "ok", delay=MODEL_SECONDS)


async def measure(model, vendor, folder, *, how="run", goal="Say ok.", **fields):
    task, times = AgentTask(goal, working_directory=folder, **fields), []
    async with model.runtime(vendor) as runtime:
        for _ in range(TASKS):
            if how.startswith("new workspace"):
                task = dataclasses.replace(task, working_directory=tempfile.mkdtemp(dir=folder))
            if how.endswith("warm"):
                await runtime.warm(task)
            began = time.perf_counter()
            if how == "stream":
                async with runtime.stream(task) as run:
                    async for _ in run:
                        pass
                result = run.result
            elif how == "run_sync":
                result = await asyncio.to_thread(runtime.run_sync, task)
            else:
                result = await runtime.run(task)
            times.append(time.perf_counter() - began)
            result.raise_for_failure()
            if how == "resume":
                task = dataclasses.replace(task, session_id=result.session_id)
    return (median(times[2:]) - MODEL_SECONDS) * 1000


def command_line(model, vendor, folder):
    options, times = model.options(vendor), []
    env = {"PATH": os.environ["PATH"], KEYS[vendor]: options["api_key"], **options["env"]}
    command = [Path(sys.executable).with_name("agent-runtime"), "run", vendor, "Say ok."]
    for _ in range(3):
        began = time.perf_counter()
        subprocess.run(command, env=env, cwd=folder, check=True, capture_output=True)
        times.append(time.perf_counter() - began)
    return (median(times) - MODEL_SECONDS) * 1000


async def megabytes(model, vendor, folder):
    """The proportional set size of each of four processes in a task, which share their program."""
    # No two are alike, so the pool starts no spare.
    tasks = [AgentTask("Wait.", working_directory=folder, system=f"{n}") for n in range(4)]
    async with model.runtime(vendor) as runtime:
        asked = len(model.requests)
        running = asyncio.gather(*map(runtime.run, tasks))
        while len(model.requests) < asked + len(tasks):
            await asyncio.sleep(0.05)
        children = psutil.Process().children(recursive=True)
        total = sum(child.memory_full_info().pss for child in children)
        await running
    return total / 4 / 2**20


CASES = {
    "one reply": {},
    "stream": {"how": "stream"},
    "run_sync": {"how": "run_sync"},
    "budgets": {"budget_usd": 1, "max_turns": 9},
    "structured output": {"output_type": list[int]},
    "200 KB goal": {"goal": "Say ok. " * 25_000},
    "new workspace": {"how": "new workspace"},
    "new workspace, after warm": {"how": "new workspace, warm"},
    "resume": {"how": "resume"},
    "MCP server": {"mcp_servers": [McpServerConfig("s", sys.executable, ["-Sc", MCP_SERVER])]},
    "one function call": {"goal": "Use a function.", "tools": [add]},
    "one shell call": {"goal": "Use the shell."},
    "one shell call, approve": {"goal": "Use the shell.", "approve": lambda call: True},
    "one shell call, budgets": {"goal": "Use the shell.", "budget_usd": 1},
}


async def main(vendors):
    print(f"| ms over the model's time | {' | '.join(vendors)} |\n|---|{'--:|' * len(vendors)}")
    with ScriptedModel(script) as model, tempfile.TemporaryDirectory() as folder:

        def show(name, figures):
            print(f"| {name} | {' | '.join(f'{figure:.0f}' for figure in figures)} |", flush=True)

        for name, case in CASES.items():
            show(name, [await measure(model, vendor, folder, **case) for vendor in vendors])
        show("`agent-runtime run`", [command_line(model, vendor, folder) for vendor in vendors])
        show("MB per warm process", [await megabytes(model, vendor, folder) for vendor in vendors])


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or list(KEYS)))
