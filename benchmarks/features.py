"""What a task with each feature adds to the model's time, through each interface.

python benchmarks/features.py [VENDOR ...] [--only FEATURE ...] [--through WAY ...] [--files N]

A vendor is any runtime's name. An ACP agent needs `--latency 3` to start during the task before it.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

from arena import KEYS, MODEL_SECONDS, environment, make_repository

from agent_runtime_kit import AgentTask, McpServerConfig, PermissionProfile
from agent_runtime_kit.testing import CallTool, Reply, ScriptedModel, Shell, Subagent

WAYS = ("async", "sync", "stream", "cli")
PROOF = "it-worked"  # Each tool's result must bring this to the model.
# It starts at once, so that the figure is ours and the vendor's, not the server's.
MCP_SERVER = """
import json, sys
for line in sys.stdin:
    if "id" in (call := json.loads(line)):
        hello = {"protocolVersion": call.get("params", {}).get("protocolVersion"),
                 "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
        tools = {"tools": [{"name": "t", "description": "t", "inputSchema": {"type": "object"}}]}
        said = {"content": [{"type": "text", "text": "it-worked"}]}
        result = {"initialize": hello, "tools/list": tools, "tools/call": said}.get(call["method"])
        body = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"], **body}), flush=True)
"""


@dataclass(frozen=True)
class Feature:
    step: object = field(default_factory=Reply)
    fields: dict = field(default_factory=dict)
    flags: tuple | None = ()
    """None if it is not timed on the command line."""


def work() -> str:
    """Do some work."""
    return PROOF


def command(line):
    return Shell(f"{line} && printf 'it-%s' worked")


def features(port, mcp_file):
    host, server = f"127.0.0.1:{port}", McpServerConfig("s", sys.executable, ["-Sc", MCP_SERVER])
    return {
        "reply": Feature(),
        "shell": Feature(command("true")),
        "subagent": Feature(Subagent("Do your part.", [command("true"), Reply()])),
        "hosts": Feature(
            command(f": <>/dev/tcp/127.0.0.1/{port}"),
            {"permissions": PermissionProfile(allowed_hosts=[host])},
            ("--allow-host", host),
        ),
        "git": Feature(command("date +%N >>notes && git add -A && git commit -qm Note")),
        "isolated": Feature(command("date >>notes"), {"isolated": True}, ("--isolated",)),
        "undo": Feature(command("date >>notes")),
        "mcp": Feature(CallTool("s/t"), {"mcp_servers": [server]}, ("--mcp-config", mcp_file)),
        "function": Feature(CallTool("work"), {"tools": [work]}, None),
        "approve": Feature(command("true"), {"approve": lambda call: True}, None),
        "budgets": Feature(fields={"budget_usd": 1}, flags=("--budget-usd", "1")),
        "typed": Feature(Reply([1]), {"output_type": list[int]}, None),
        "long-goal": Feature(fields={"goal": "Say ok. " * 25_000}, flags=None),
        "resume": Feature(flags=None),
    }


async def in_program(runtime, task, way):
    if way == "sync":
        return await asyncio.to_thread(runtime.run_sync, task)
    if way == "async":
        return await runtime.run(task)
    async with runtime.stream(task) as run:
        async for _ in run:
            pass
    return run.result


def on_command_line(model, vendor, folder, *words):
    program = Path(sys.executable).with_name("agent-runtime")
    env = environment(model, vendor)
    subprocess.run([program, *words], env=env, cwd=folder, check=True, capture_output=True)


async def measure(model, vendor, folder, name, feature, args):
    """Return the median ms of each way. Two tasks come first, so that the runtime is warm."""
    task = AgentTask(**{"goal": "Go.", "working_directory": folder, **feature.fields})
    ways = [way for way in args.through if way != "cli" or feature.flags is not None]
    named = ":".join(filter(None, (vendor, model.options(vendor).get("default_model"))))
    times = defaultdict(list)
    warming = [None, None] if set(ways) - {"cli"} else []
    async with model.runtime(vendor) as runtime:
        for way in (*warming, *sorted(ways * args.rounds, key="cli".__eq__)):
            model.play([replace(feature.step, delay=args.latency)])
            began = time.perf_counter()
            if way == "cli":
                on_command_line(model, vendor, folder, "run", named, "Go.", *feature.flags)
                if name == "undo":
                    on_command_line(model, vendor, folder, "undo")
            else:
                result = await in_program(runtime, task, way or "async")
                result.raise_for_failure()
                if name == "undo":
                    result.undo()
                if name == "resume":
                    task = replace(task, session_id=result.session_id)
            times[way].append((time.perf_counter() - began - args.latency) * 1000)
            said = str([request.tool_results for request in model.requests])
            if not isinstance(feature.step, Reply) and PROOF not in said:
                raise RuntimeError(f"{name} did not work on {vendor}: {said}")
    return {way: median(times[way]) for way in ways}


async def main(args, temp):
    os.environ["AGENT_RUNTIME_CHECKPOINTS"] = str(temp / "checkpoints")
    make_repository(folder := temp / "repository", args.files)
    server = {"command": sys.executable, "args": ["-Sc", MCP_SERVER]}
    (mcp_file := temp / "mcp.json").write_text(json.dumps({"mcpServers": {"s": server}}))
    print(f"| ms: {' / '.join(args.through)} | {' | '.join(args.vendors)} |")
    print(f"|---|{'--:|' * len(args.vendors)}")
    with ScriptedModel() as model:
        known = features(model.url.rpartition(":")[2], mcp_file)
        for name in args.only or known:
            cells = []
            for vendor in args.vendors:
                found = await measure(model, vendor, folder, name, known[name], args)
                cells.append(" / ".join(f"{figure:.0f}" for figure in found.values()))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vendors", nargs="*", default=list(KEYS))
    parser.add_argument("--only", nargs="+", choices=features(1, None))
    parser.add_argument("--through", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--files", type=int, default=20, help="in the repository")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--latency", type=float, default=MODEL_SECONDS, help="the model's seconds")
    with tempfile.TemporaryDirectory() as name:
        asyncio.run(main(parser.parse_args(), Path(name)))
