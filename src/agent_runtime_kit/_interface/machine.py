"""What runs use of this computer: temp folders, the sandbox and a shell."""

import asyncio
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from pathlib import Path

from .._concurrency.blocking import in_thread
from .._sandbox.boundary import Boundary, draw_boundary
from .._sandbox.environment import hidden_by_default
from .._sandbox.proof import proven_sandbox
from .._sandbox.scratch import Scratch, watched_scratch
from .._sandbox.shell import CommandResult, run_command
from .._values.permissions import PermissionProfile


class Machine:
    """The default suits every agent that runs here. One that starts nothing can override it."""

    def __init__(self) -> None:
        self._proving: dict[asyncio.AbstractEventLoop, asyncio.Lock] = {}

    def obstacle(self) -> str | None:
        """Return why no task can run on this computer, with the way out."""
        if sys.platform == "win32":
            return "Windows is not supported. Use WSL 2 or a container."
        return None

    def boundary(
        self, permissions: PermissionProfile, workspace: Path, private_paths: tuple[Path, ...]
    ) -> Boundary:
        """Turn a profile into rules for the paths that exist now. Called on a thread."""
        return draw_boundary(permissions, workspace, hidden_by_default(private_paths))

    def scratch(self) -> AbstractAsyncContextManager[Scratch]:
        """Make the private folder of one vendor process."""
        return private_folder()

    async def prepare_sandbox(self, boundary: Boundary, *, for_commands: bool) -> str | None:
        """Name the sandbox that will confine a task. The kit's own first passes its self-test."""
        if not boundary.confines:
            return None
        if not for_commands:
            return "the vendor's own"
        # By loop, since a forked child has another.
        async with self._proving.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            return (await proven_sandbox()).program

    async def run_command(
        self,
        command: str,
        boundary: Boundary,
        env: Mapping[str, str],
        *,
        timeout: float | None = None,
        silence: float | None = None,
    ) -> CommandResult:
        """Run a command inside the boundary, until `timeout` or `silence` seconds of no output."""
        sandbox = await proven_sandbox() if boundary.confines else None
        return await run_command(command, sandbox, boundary, env, timeout, silence)


@asynccontextmanager
async def private_folder() -> AsyncIterator[Scratch]:
    stack = ExitStack()
    try:
        yield stack.enter_context(watched_scratch())
    finally:
        await in_thread(stack.close)
