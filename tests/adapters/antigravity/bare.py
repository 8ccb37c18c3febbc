"""The stock SDK and harness, with nothing of the kit's."""

import asyncio
import logging
from contextlib import ExitStack, suppress
from unittest import mock

from google import antigravity
from google.antigravity import types
from google.antigravity.hooks import policy


def stock_config(url, home, **options):
    home.mkdir(exist_ok=True)
    defaults = {
        "api_key": "made-up",
        "workspaces": [str(home)],
        "save_dir": str(home),
        "app_data_dir": str(home / "app"),
        "retry_config": types.RetryConfig(api_retry=types.ModelAPIRetryConfig(max_retries=0)),
        "policies": [policy.allow_all()],
        "env": {"HOME": str(home), "TMPDIR": str(home), "GOOGLE_GEMINI_BASE_URL": url},
    }
    return antigravity.LocalAgentConfig(**defaults | options)


def run_stock(config, *prompts):
    """Send each prompt in turn, and return the steps."""

    async def converse():
        steps = []
        async with antigravity.Agent(config) as agent:
            connection = agent.conversation.connection
            held.enter_context(connection._process)  # The SDK leaves its pipes open.
            for prompt in prompts:
                await connection.send(prompt)
                with suppress(types.AntigravityExecutionError):
                    async for step in connection.receive_steps():
                        steps.append(step)
        return steps

    with mock.patch.object(logging, "basicConfig"), ExitStack() as held:
        return asyncio.run(converse())
