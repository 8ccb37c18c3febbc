"""A session that ran on Codex's local environment goes on in the task's sandbox."""

import asyncio

import pytest
from openai_codex.client import CodexClient, CodexConfig

from agent_runtime_kit import PermissionProfile
from agent_runtime_kit.testing import Reply, Shell

pytestmark = pytest.mark.anyio


def local_session(codex):
    """Make one as the bare SDK does, and as earlier versions of the kit did."""
    env = codex.model.options("codex")["env"] | {"OPENAI_API_KEY": "sk-made-up"}
    with CodexClient(CodexConfig(env=env, cwd=str(codex.outside))) as client:
        process = client._proc
        client.initialize()
        settings = {"cwd": str(codex.outside), "sandbox": "danger-full-access"}
        thread = client.thread_start({**settings, "approvalPolicy": "never"}).thread.id
        turn = client.turn_start(thread, "Remember the lighthouse.").turn.id
        while client.next_turn_notification(turn).method != "turn/completed":
            pass
    for pipe in (process.stdout, process.stderr):  # The SDK leaves these open.
        pipe.close()
    return thread


@pytest.mark.parametrize("fork", [False, True])
async def test_a_local_session_goes_on_confined_in_another_workspace(codex, fork):
    codex.model.play([Reply()])
    session_id = await asyncio.to_thread(local_session, codex)
    result = await codex.done(
        Shell(f"touch here {codex.outside}/there"),
        session_id=session_id,
        fork_session=fork,
        permissions=PermissionProfile(readable_paths=[codex.outside]),
    )
    assert "Remember the lighthouse." in codex.request.user_texts
    assert (codex.names(codex.workspace), codex.names(codex.outside)) == (["here"], [])
    assert (result.session_id != session_id) == fork
