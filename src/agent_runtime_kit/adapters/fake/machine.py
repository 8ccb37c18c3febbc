"""The fake starts nothing, so it needs no temp folder and no sandbox, and runs on any system."""

import dataclasses
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import lru_cache
from pathlib import Path

from agent_runtime_kit import PermissionProfile
from agent_runtime_kit.adapter import Boundary, CommandResult, Machine, Sandbox, Scratch


class _NoFolder(Scratch):
    def child(self, prefix: str) -> Scratch:
        return self

    def end_processes(self) -> None:
        pass

    def remove(self) -> None:
        pass


class IdleMachine(Machine):
    def obstacle(self) -> None:
        return None

    def boundary(
        self, permissions: PermissionProfile, workspace: Path, private_paths: tuple[Path, ...]
    ) -> Boundary:
        # Drawing one is most of a fake task's time. Named paths must be looked at each time.
        names_paths = permissions.hidden_paths or permissions.writable_paths
        return (_boundary.__wrapped__ if names_paths else _boundary)(permissions, workspace)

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
def _boundary(permissions: PermissionProfile, workspace: Path) -> Boundary:
    # No command runs, so a file that appears at a tripwire is the user's own.
    return dataclasses.replace(Machine().boundary(permissions, workspace, ()), tripwires=())
