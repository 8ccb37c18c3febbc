"""A sandbox with no agent around it."""

import asyncio
import os
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import pytest

from agent_runtime_kit import PermissionProfile
from agent_runtime_kit._sandbox import proof
from agent_runtime_kit._sandbox.scratch import private_folder
from agent_runtime_kit.adapter import Machine, Sandbox

needs_sandbox = pytest.mark.skipif(not proof.find_backends(), reason="Install bubblewrap.")


def boundary(workspace=None, hidden=(), **profile):
    workspace = (workspace or Path()).absolute()
    return Machine().boundary(PermissionProfile(**profile), workspace, tuple(hidden))


@asynccontextmanager
async def opened(inside=None, env=None, **options):
    inside = inside or boundary()
    inherited = {name: os.environ[name] for name in ("PATH", "HOME")}
    variables = {**inherited, **inside.variables, **(env or {})}
    backend = partial(proof.backend_for, inside)
    async with (
        private_folder() as scratch,
        Sandbox(inside, variables, scratch, backend, **options) as sandbox,
    ):
        await sandbox.ready()
        yield sandbox


def shell(command, inside=None, timeout=30, **env):
    async def run():
        async with opened(inside, env) as sandbox:
            return await sandbox.run(command, timeout=timeout)

    return asyncio.run(run())
