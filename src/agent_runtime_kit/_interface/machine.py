"""What runs use of this computer: temp folders, the sandbox and a shell."""

import sys
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from .._sandbox.boundary import Boundary
from .._sandbox.commands import CommandResult
from .._sandbox.proof import proven_backend
from .._sandbox.sandbox import Sandbox
from .._sandbox.scratch import Scratch, private_folder
from .._sandbox.view.draw import draw_boundary
from .._values.permissions import PermissionProfile


class Machine:
    """The default suits every agent that runs here. One that starts nothing can override it."""

    def obstacle(self) -> str | None:
        """Return why no task can run on this computer, with the way out."""
        if sys.platform == "win32":
            return "Windows is not supported. Use WSL 2 or a container."
        return None

    def boundary(
        self, permissions: PermissionProfile, workspace: Path, private_paths: tuple[Path, ...]
    ) -> Boundary:
        """Turn a profile into rules for the paths that exist now. Called on a thread.

        `workspace` is absolute, and may lead through links.
        """
        return draw_boundary(permissions, workspace, private_paths)

    def scratch(self) -> AbstractAsyncContextManager[Scratch]:
        """Make the private folder of one vendor process."""
        return private_folder()

    async def prove_sandbox(
        self, boundary: Boundary, *, for_commands: bool
    ) -> Mapping[str, object]:
        """Have the sandbox pass its self-test, if a task needs one, and say what `check` shows."""
        if not (boundary.confines and for_commands):
            return {"sandbox": None}
        backend = await proven_backend()
        return {"sandbox": backend.program, "sandbox_shortcomings": list(backend.shortcomings)}

    async def run_command(
        self, sandbox: Sandbox, command: str, *, timeout: float | None, silence: float | None
    ) -> CommandResult:
        return await sandbox.run(command, timeout=timeout, silence=silence)
