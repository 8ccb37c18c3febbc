"""The bare Antigravity SDK, confined, with a clean and resumable conversation for each task.

Its public API gives one conversation to a process, so every task starts a harness.
"""

import asyncio
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path

from google import antigravity
from google.antigravity import BuiltinTools, types
from google.antigravity.hooks import policy

OWN_SHELL = ("run_command", {"CommandLine": "true", "WaitMsBeforeAsync": 5000})


@asynccontextmanager
async def floor(options: dict, workspace: Path, own_shell: bool = False):
    tools = [*BuiltinTools.file_tools(), *([BuiltinTools.RUN_COMMAND] if own_shell else [])]
    harness = Path(antigravity.__file__).with_name("bin") / "localharness"

    async def task(goal: str) -> str:
        with tempfile.TemporaryDirectory() as temp:
            config = antigravity.LocalAgentConfig(
                api_key=options["api_key"],
                vertex=False,
                workspaces=[str(workspace)],
                save_dir=str(Path(options["env"]["HOME"], "floor-sessions")),
                app_data_dir=f"{temp}/app",
                env={**options["env"], "TMPDIR": temp, "ANTIGRAVITY_HARNESS_PATH": str(harness)},
                capabilities=types.CapabilitiesConfig(
                    enabled_tools=tools,
                    enable_subagents=False,
                    run_command_config=types.RunCommandConfig(enable_sandbox=own_shell),
                ),
                policies=[
                    policy.deny("run_command", when=lambda args: bool(args.get("BypassSandbox"))),
                    policy.allow("*"),
                ],
            )
            async with antigravity.Agent(config) as agent:
                return await (await agent.chat(goal)).text()

    # The SDK blocks its loop while a harness starts and ends, so each task gets a thread.
    with ThreadPoolExecutor(8) as threads:

        async def run(goal: str) -> str:
            return await asyncio.wrap_future(threads.submit(asyncio.run, task(goal)))

        yield run
