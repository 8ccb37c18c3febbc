"""The bare Antigravity SDK, confined, with a clean and resumable conversation for each task.

Its public API gives one conversation to a process, so every task starts a harness.
"""

import asyncio
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path

from google import antigravity
from google.antigravity import Agent, BuiltinTools, types
from google.antigravity.hooks import policy


def config(options, workspace, temp, *, own_shell=False, confined=True, tools=()):
    built_in = [*BuiltinTools.file_tools(), *([BuiltinTools.RUN_COMMAND] if own_shell else [])]
    harness = Path(antigravity.__file__).with_name("bin") / "localharness"
    return antigravity.LocalAgentConfig(
        api_key=options["api_key"],
        vertex=False,
        workspaces=[str(workspace)],
        save_dir=str(Path(options["env"]["HOME"], "floor-sessions")),
        app_data_dir=f"{temp}/app",
        env={**options["env"], "TMPDIR": temp, "ANTIGRAVITY_HARNESS_PATH": str(harness)},
        tools=list(tools),
        capabilities=types.CapabilitiesConfig(
            enabled_tools=built_in,
            enable_subagents=False,
            run_command_config=types.RunCommandConfig(enable_sandbox=own_shell and confined),
        ),
        policies=[
            policy.deny("run_command", when=lambda args: bool(args.get("BypassSandbox"))),
            policy.allow("*"),
        ],
    )


@asynccontextmanager
async def floor(options, *, own_shell=False, confined=True, ahead=False):
    """With `ahead`, tasks come one at a time, and each harness starts and ends off the clock."""

    async def task(workspace, goal, answer):
        with tempfile.TemporaryDirectory() as temp:
            settings = config(options, workspace, temp, own_shell=own_shell, confined=confined)
            async with Agent(settings) as agent:
                if text := await asyncio.wrap_future(goal):
                    answer.set_result(await (await agent.chat(text)).text())

    def start(workspace):
        goal, answer = Future(), Future()
        return goal, answer, threads.submit(asyncio.run, task(workspace, goal, answer))

    async def run(text, workspace):
        goal, answer, ended = spares.pop() if spares else start(workspace)
        goal.set_result(text)
        if ahead:
            await asyncio.sleep(0.1)
            spares.append(start(workspace))
        awaited = map(asyncio.wrap_future, (ended, answer) if ahead else (ended,))
        for first in (await asyncio.wait([*awaited], return_when=asyncio.FIRST_COMPLETED))[0]:
            first.result()
        return answer.result()

    spares = []
    # The SDK blocks its loop while a harness starts and ends, so each task gets a thread.
    with ThreadPoolExecutor(8) as threads:
        try:
            yield run
        finally:
            for goal, *_ in spares:
                goal.set_result(None)
