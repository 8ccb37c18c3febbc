"""Start and end the SDK's `Agent`, which is one harness process."""

import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from google import antigravity
from google.antigravity.connections.connection import Connection

from . import workarounds
from .failures import HarnessGone


@dataclass(frozen=True)
class Client:
    connection: Connection
    process: subprocess.Popen[bytes]


@asynccontextmanager
async def start_client(options: antigravity.LocalAgentConfig) -> AsyncIterator[Client]:
    """Use this on a thread that runs no other agent, as `blocks_loop` ensures."""
    with workarounds.sdk_contained() as processes:
        agent = antigravity.Agent(options)
        try:
            await agent.__aenter__()
        except Exception as error:
            raise HarnessGone(f"The harness did not start. {error}") from error
        try:
            if not processes:
                raise HarnessGone("The harness cannot be found. Install a supported SDK version.")
            yield Client(agent.conversation.connection, processes[0])
        finally:
            # A harness that has failed says so once more here.
            with suppress(Exception):
                await agent.__aexit__(None, None, None)  # type: ignore[no-untyped-call]
