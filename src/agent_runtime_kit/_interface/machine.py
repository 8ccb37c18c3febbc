"""What runs use of this computer: temp folders, the sandbox and a shell."""

import sys
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path

from .._sandbox.borrowed import folders_to_borrow
from .._sandbox.boundary import Access, Boundary
from .._sandbox.checkpoint_store import store_root
from .._sandbox.commands import CommandResult
from .._sandbox.proof import proven_backend
from .._sandbox.sandbox import Sandbox
from .._sandbox.scratch import Scratch, private_folder
from .._sandbox.view.draw import draw_boundary
from .._values.errors import FieldError
from .._values.permissions import FilesystemAccess, PermissionProfile, ToolKind


class Machine:
    """What runs use of this computer: temp folders, checkpoints and the sandbox.

    The default suits every agent that runs here. A runtime that starts nothing can name a subclass
    as its `machine_type`.
    """

    stores_checkpoints = sys.platform != "win32"
    """If false, no task takes a checkpoint, so no run can be undone."""
    needs_mounts = True
    """The agent reaches an isolated copy only through a sandbox's mounts."""
    checkpoint_delay: float | None = 0.08
    """Seconds after which a checkpoint starts unasked. A quick reply with no tool needs none."""

    def may_write(self, kind: ToolKind) -> bool:
        """Tell whether a tool has to wait for the checkpoint."""
        return kind not in (ToolKind.READ, ToolKind.WEB, ToolKind.SUBAGENT)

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
        store = store_root()
        boundary = draw_boundary(permissions, workspace, (*private_paths, store))
        if store in boundary.paths(Access.NONE) and not store.exists():
            with suppress(OSError):  # A sandbox can cover only what is there when it starts.
                store.mkdir(mode=0o700, parents=True)
            return draw_boundary(permissions, workspace, (*private_paths, store))
        return boundary

    def isolate(self, boundary: Boundary, copy: Path | None) -> Boundary:
        """Show the workspace from a copy, or raise why not. Without a copy, it only checks."""
        if boundary.filesystem is FilesystemAccess.FULL_ACCESS:
            raise FieldError(
                "isolated",
                "a full-access task could still change the real folder. "
                "Use workspace-write, or drop isolated.",
            )
        if self.needs_mounts and sys.platform != "linux":
            raise FieldError("isolated", "it needs Linux. Give each task a git worktree instead.")
        return boundary.isolate(copy, folders_to_borrow(boundary)) if copy else boundary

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
        """Run a command, such as `verify_command`, in the sandbox.

        It is stopped after `timeout` seconds in all, or `silence` seconds without output.
        """
        return await sandbox.run(command, timeout=timeout, silence=silence)
