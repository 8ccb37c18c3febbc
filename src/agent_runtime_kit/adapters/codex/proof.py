"""Codex's sandbox proves itself on this machine before its first use.

Without a working one Codex 0.173 fails each command, yet reports the turn as completed.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from openai_codex.errors import JsonRpcError
from openai_codex.generated import v2_all as v2

from agent_runtime_kit import AgentRuntimeUnavailableError
from agent_runtime_kit.adapter import sandbox_probe

from .client import AppServer
from .plan import CodexPlan
from .profile import KIND

_WAYS_OUT = (
    "Install bubblewrap and allow user namespaces; or deny what needs it, with "
    "disallowed_tools=['shell', 'edit']; or, if a container is your boundary, state "
    "filesystem='full-access' with network=True."
)
_proven: set[str | None] = set()  # By PATH, where Codex looks for bubblewrap first.


@asynccontextmanager
async def proving_sandbox(server: AppServer, plan: CodexPlan) -> AsyncIterator[None]:
    """Run the proof beside the block, if it is needed, and raise after it if it failed."""
    path = plan.login.environment.get("PATH")
    if not plan.needs_sandbox or path in _proven:
        yield
        return
    proof = asyncio.create_task(_find_problem(server))
    try:
        yield
        await asyncio.wait([proof])
    finally:
        proof.cancel()
        await asyncio.gather(proof, return_exceptions=True)
    if problem := proof.result():
        raise AgentRuntimeUnavailableError(
            KIND, f"Codex's sandbox failed its self-test: {problem}. {_WAYS_OUT}"
        )
    _proven.add(path)


async def _find_problem(server: AppServer) -> str | None:
    with sandbox_probe() as trial:
        params = {
            "command": ["/bin/bash", "-c", trial.command],
            "cwd": str(trial.boundary.workspace),
            "timeoutMs": 20_000,
            "sandboxPolicy": {
                "type": "workspaceWrite",
                "writableRoots": [str(trial.boundary.workspace)],
                "networkAccess": False,
                "excludeSlashTmp": True,
                "excludeTmpdirEnvVar": True,
            },
        }
        try:
            output = (await server.request("command/exec", params, v2.CommandExecResponse)).stderr
        except JsonRpcError as error:
            output = error.message
        return trial.problem(output)
