"""Start and end the SDK's `Agent`, which is one harness process."""

import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from google import antigravity
from google.antigravity.connections.connection import Connection

from agent_runtime_kit import AgentRuntimeUnavailableError

from . import workarounds
from .failures import HarnessGone
from .profile import KIND

Client = tuple[Connection, subprocess.Popen[bytes]]


@asynccontextmanager
async def start_client(options: antigravity.AgentConfig, *, resumes: bool) -> AsyncIterator[Client]:
    """Use this on a thread that runs no other agent, as `blocks_loop` ensures."""
    with workarounds.sdk_contained() as processes:
        agent = antigravity.Agent(options)
        try:
            await agent.__aenter__()
        except Exception as error:
            problem = f"Antigravity's harness did not start. {error}"
            if resumes:  # The fault may be the session's.
                raise HarnessGone(problem) from error
            raise AgentRuntimeUnavailableError(KIND, problem) from error
        try:
            if not processes:
                raise HarnessGone(
                    "Antigravity's harness process was not found. Install a supported version of "
                    "google-antigravity."
                )
            yield agent.conversation.connection, processes[0]
        finally:
            # A harness that has failed says so once more here.
            with suppress(Exception):
                await agent.__aexit__(None, None, None)  # type: ignore[no-untyped-call]
