"""The fake starts nothing, so it needs no temp folder and no sandbox, and runs on any system."""

import os
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import lru_cache
from pathlib import Path

from agent_runtime_kit import PermissionProfile, ToolKind
from agent_runtime_kit.adapter import Boundary, CommandResult, Machine, Sandbox, Scratch


class _NoFolder(Scratch):
    def child(self, prefix: str) -> Scratch:
        return self

    def end_processes(self) -> None:
        pass

    def remove(self) -> None:
        pass


class IdleMachine(Machine):
    needs_mounts = False
    checkpoint_delay = None

    def may_write(self, kind: ToolKind) -> bool:
        # Most tests run in their project's folder, and must not pay for a look at all of it.
        return kind is ToolKind.EDIT

    def obstacle(self) -> None:
        return None

    def boundary(
        self, permissions: PermissionProfile, workspace: Path, private_paths: tuple[Path, ...]
    ) -> Boundary:
        # Drawing one is most of a fake task's time. Named paths must be looked at each time.
        if permissions.hidden_paths or permissions.writable_paths or permissions.readable_paths:
            return _boundary.__wrapped__(permissions, workspace, None)
        status = workspace.stat()  # With the home, this is what a refusal depends on.
        places = map(os.environ.get, ("HOME", "AGENT_RUNTIME_CHECKPOINTS"))
        state = (*places, status.st_ino, status.st_ctime_ns)
        return _boundary(permissions, workspace, state)

    def scratch(self) -> AbstractAsyncContextManager[Scratch]:
        return nullcontext(_NoFolder(Path("/nonexistent")))

    async def prove_sandbox(
        self, boundary: Boundary, *, for_commands: bool
    ) -> Mapping[str, object]:
        return {"sandbox": None}

    async def run_command(
        self, sandbox: Sandbox, command: str, **limits: float | None
    ) -> CommandResult:
        return CommandResult(0, "")


@lru_cache(maxsize=64)
def _boundary(permissions: PermissionProfile, workspace: Path, state: object) -> Boundary:
    return Machine().boundary(permissions, workspace, ())
