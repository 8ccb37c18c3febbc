"""Start and end the SDK's `Agent`, which is one harness process, and tidy up after it."""

import asyncio
import logging
import subprocess
import traceback
from collections.abc import Iterable
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path

from google import antigravity
from google.antigravity.connections.connection import Connection

from .failures import HarnessGone

_PROXY_HINT = "If you use a proxy, add localhost to NO_PROXY. "
_SDK_FOLDER = str(Path(antigravity.__file__).parent)
_ours = ContextVar("ours", default=False)


def _is_not_about_our_agents(record: logging.LogRecord) -> bool:
    return not (_ours.get() and record.pathname.startswith(_SDK_FOLDER))


# The SDK logs errors on the root logger, unredacted. Those of our agents are in the result.
logging.getLogger().addFilter(_is_not_about_our_agents)


class Harness:
    def __init__(self, options: antigravity.LocalAgentConfig) -> None:
        self._agent = antigravity.Agent(options)
        # Cancelling the entry would leak the process, so it has a task that nobody cancels.
        self._entry = asyncio.create_task(self._enter())

    async def connection(self) -> Connection:
        return await asyncio.shield(self._entry)

    async def close(self) -> None:
        # A harness that has failed says so once more here.
        with suppress(Exception):
            connection = await self.connection()
            try:
                await self._agent.__aexit__(None, None, None)  # type: ignore[no-untyped-call]
            finally:
                _release_processes(vars(connection).values())

    async def _enter(self) -> Connection:
        _ours.set(True)
        try:
            await self._agent.__aenter__()
        except Exception as error:
            for frame, _ in traceback.walk_tb(error.__traceback__):
                _release_processes(frame.f_locals.values())
            hint = _PROXY_HINT if "Failed to connect to WebSocket" in str(error) else ""
            raise HarnessGone(f"The harness did not start. {hint}{error}") from error
        return self._agent.conversation.connection


def _release_processes(held: Iterable[object]) -> None:
    """google-antigravity 0.1 never closes a harness's pipes, nor waits for one that did not start.

    It has no public handle on the process, so that is found by its type.
    """
    for process in [value for value in held if isinstance(value, subprocess.Popen)]:
        with suppress(OSError), process:
            process.kill()
