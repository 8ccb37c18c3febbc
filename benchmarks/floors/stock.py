"""Each bare SDK with its default prompt and tools, to compare what the model is sent.

Nothing confines these, so give them only harmless commands.
"""

import asyncio
import tempfile
from contextlib import asynccontextmanager
from functools import partial


async def claude(options, goal, workspace):
    from claude_agent_sdk import ClaudeAgentOptions, query

    settings = ClaudeAgentOptions(
        cwd=workspace,
        system_prompt={"type": "preset", "preset": "claude_code"},
        allowed_tools=["Bash"],
    )
    return [message async for message in query(prompt=goal, options=settings)][-1].result


async def codex(options, goal, workspace):
    from openai_codex import ApprovalMode, Codex, CodexConfig, Sandbox

    def task():
        # These two would fetch their lists from the internet.
        offline = ("features.apps=false", "features.plugins=false")
        with Codex(CodexConfig(config_overrides=offline)) as client:
            thread = client.thread_start(
                cwd=str(workspace), sandbox=Sandbox.full_access, approval_mode=ApprovalMode.deny_all
            )
            return thread.run(goal).final_response

    return await asyncio.to_thread(task)


async def antigravity(options, goal, workspace):
    from google.antigravity import Agent, LocalAgentConfig
    from google.antigravity.hooks import policy

    with tempfile.TemporaryDirectory() as temp:
        config = LocalAgentConfig(
            api_key=options["api_key"],
            workspaces=[str(workspace)],
            save_dir=temp,
            policies=[policy.allow_all()],
        )
        async with Agent(config) as agent:
            return await (await agent.chat(goal)).text()


@asynccontextmanager
async def floor(options, vendor):
    yield partial({"claude": claude, "codex": codex, "antigravity": antigravity}[vendor], options)
