"""A user's program: `caller.py HOW ORDER_FILE` runs a task and prints the outcome as JSON."""

import asyncio
import json
import os
import signal
import sys
from pathlib import Path
from typing import Any

from agent_runtime_kit import AgentRuntimeError, AgentTask, get_runtime
from agent_runtime_kit.adapter import AdapterRuntime


async def run_warm(runtime: AdapterRuntime, task: AgentTask[Any]) -> str:
    async with runtime:
        return (await runtime.run(task)).to_json()


def run_around_a_fork(runtime: AdapterRuntime, task: AgentTask[Any]) -> str:
    before = runtime.run_sync(task).output
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writing, runtime.run_sync(task).output.encode())
            asyncio.run(runtime.aclose())
        finally:
            os._exit(0)
    os.close(writing)
    os.waitpid(child, 0)
    outputs = [before, os.read(reading, 1000).decode(), runtime.run_sync(task).output]
    asyncio.run(runtime.aclose())
    return json.dumps(outputs)


def main(how: str, order: str) -> str:
    # A program that was started in the background inherits an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    kind, options, task_json = json.loads(Path(order).read_text())
    task = AgentTask.from_json(task_json)
    try:
        if how == "fork":
            return run_around_a_fork(get_runtime(kind, reuse_process=True, **options), task)
        if how == "async":
            return asyncio.run(run_warm(get_runtime(kind, **options), task))
        return get_runtime(kind, **options).run_sync(task).to_json()
    except (AgentRuntimeError, KeyboardInterrupt) as error:
        return json.dumps({"raised": type(error).__name__, "message": str(error)})


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
