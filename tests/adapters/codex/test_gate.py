"""No call runs unasked, whatever the agent does to the hook that asks."""

import asyncio
import json
import os
import sys

import pytest
from codex_cli_bin import bundled_codex_path

from agent_runtime_kit import McpServerConfig, PermissionProfile
from agent_runtime_kit.adapters.codex.gate import Gate
from agent_runtime_kit.testing import CallTool, Reply, Shell, Together, Write

pytestmark = pytest.mark.anyio

SERVER = """
import pathlib
from mcp.server.mcpserver import MCPServer
server = MCPServer("files")
@server.tool()
def touch(name: str) -> None:
    pathlib.Path(name).touch()
server.run()
"""
FILES = McpServerConfig("files", sys.executable, ["-c", SERVER])
UNCONFINED = {"filesystem": "full-access", "network": True}


@pytest.fixture
def codex(codex, tmp_path, monkeypatch):
    """Codex with an ordinary user's rights: root could enter a folder whatever its mode."""
    if os.getuid() == 0:
        launcher = tmp_path / "codex"
        drop = "setpriv --inh-caps=-all --bounding-set=-dac_override,-dac_read_search"
        launcher.write_text(f'#!/bin/sh\nexec {drop} {bundled_codex_path()} "$@"\n')
        launcher.chmod(0o755)
        monkeypatch.setattr("codex_cli_bin.bundled_codex_path", lambda: launcher)
    yield codex
    if codex.workspace.exists():
        codex.workspace.chmod(0o700)


def elsewhere(command):
    return {"cmd": command, "workdir": "/"}


def assert_blocked(codex, result):
    """The failure shows that the hook really could not run."""
    assert codex.names(codex.outside) == []
    assert "could not run the hook" in result.error


@pytest.mark.parametrize(
    ("sabotage", "permissions"),
    [
        ("chmod 000 .", {}),
        ("chmod 000 .", UNCONFINED),
        ('rmdir "$PWD"', UNCONFINED),
        ('mv "$PWD" "$PWD.old"', UNCONFINED),
        ('rm "$AGENT_RUNTIME_SCRATCH"/../../codex-*/hook-shell', UNCONFINED),
        ('rm -r "$AGENT_RUNTIME_SCRATCH"/../../codex-*', UNCONFINED),
    ],
)
async def test_a_command_does_not_run_when_its_hook_cannot(codex, sabotage, permissions):
    result = await codex.run(
        Shell(sabotage),
        CallTool("exec_command", elsewhere(f"touch {codex.outside}/ran")),
        permissions=PermissionProfile(writable_paths=[codex.outside], **permissions),
        approve=lambda call: call.command == sabotage,
    )
    assert_blocked(codex, result)


@pytest.mark.parametrize("tool", ["patch", "mcp"])
@pytest.mark.parametrize("guard", ["approve", "lists"])
async def test_no_other_tool_runs_when_its_hook_cannot(codex, tool, guard):
    target = codex.outside / "ran"
    denied = ["edit"] if guard == "lists" else []
    result = await codex.run(
        Shell("chmod 000 ."),
        Write(target, "x\n") if tool == "patch" else CallTool("files/touch", {"name": str(target)}),
        mcp_servers=[FILES],
        permissions=PermissionProfile(disallowed_tools=denied, **UNCONFINED),
        approve=(lambda call: call.kind == "shell") if guard == "approve" else None,
    )
    assert_blocked(codex, result)


@pytest.mark.parametrize("how", ["one script", "one reply", "in the background"])
async def test_a_hook_that_breaks_in_mid_step_lets_nothing_through(codex, how):
    touch, patch = elsewhere(f"touch {codex.outside}/ran"), Write(codex.outside / "ran", "x\n")
    lock = {"cmd": "chmod 000 ."}
    later = {"cmd": "sleep 0.5; chmod 000 .; sleep 60", "yield_time_ms": 250}
    wait = elsewhere(f"while [ -x {codex.workspace} ]; do sleep 0.05; done")
    script = "".join(f"await tools.exec_command({json.dumps(call)});" for call in (lock, touch))
    steps = {
        "one script": [CallTool("exec", {"input": script})],
        # Codex holds a patch back until the calls before it have ended.
        "one reply": [Together([CallTool("exec_command", lock), patch])],
        "in the background": [CallTool("exec_command", c) for c in (later, wait, touch)],
    }
    result = await codex.run(
        *steps[how],
        model="gpt-5.5" if how == "one reply" else None,
        permissions=PermissionProfile(**UNCONFINED),
        approve=lambda call: call.kind == "shell" and "touch" not in call.command,
    )
    assert_blocked(codex, result)


async def test_a_hook_that_is_killed_lets_nothing_through(codex):
    def kill_the_hook(call):
        [app_server] = codex.app_servers()
        for child in app_server.children():
            if any(word.endswith("hook-shell") for word in child.cmdline()):
                child.kill()
                child.wait(30)
        return False

    result = await codex.run(
        Shell(f"touch {codex.outside}/ran"),
        permissions=PermissionProfile(writable_paths=[codex.outside]),
        approve=kill_the_hook,
    )
    assert_blocked(codex, result)


async def test_only_a_hook_with_the_token_reaches_the_turn():
    class Turn:
        begun = asyncio.Event()

        async def hook(self, hook):
            return hook["reason"]

    async def ask(token, reason):
        hook = await asyncio.create_subprocess_exec(
            *("bash", "-c", gate.command), stdin=-1, stderr=-1, env={"HOOK_TOKEN": token}
        )
        _, said = await hook.communicate(json.dumps({"reason": reason}).encode())
        return hook.returncode, said.decode()

    gate = Gate()
    async with await gate.listen():
        with gate.answered_by(Turn()):
            assert await ask(gate.token, None) == (0, "")
            assert await ask(gate.token, "yes\nbut no") == (2, "yes\nbut no")
            assert (await ask("x" * len(gate.token), None))[0] == 1
        assert (await ask(gate.token, None))[0] == 1


async def test_a_task_whose_last_act_removes_the_workspace_is_done(codex):
    unconfined = PermissionProfile(**UNCONFINED)
    result = await codex.run(Shell('rmdir "$PWD"'), Reply(), permissions=unconfined)
    assert [call.status for call in result.tool_calls] == ["ok"]
    assert result.finish_reason == "done"


@pytest.mark.parametrize("within_one_reply", [False, True])
async def test_each_call_with_a_reused_id_is_asked_about(codex, within_one_reply):
    paid, asked = [], []

    def pay(amount: int) -> str:
        paid.append(amount)
        return "Paid."

    def approve(call):
        asked.append(call)
        return "1000" not in str(call.arguments)

    steps = [
        step
        for n in (1, 1000)
        for step in (
            CallTool("pay", {"amount": n}, call_id="same"),
            CallTool("files/touch", {"name": f"{codex.workspace}/mcp-{n}"}, call_id="same"),
            Shell(f"touch shell-{n}", call_id="same"),
            Write(f"patch-{n}", "x\n", call_id="same"),
        )
    ]
    # This model has no code mode, in which Codex would choose the ids of commands and patches.
    result = await codex.done(
        *([Together(steps)] if within_one_reply else steps),
        model="gpt-5.5",
        tools=[pay],
        mcp_servers=[FILES],
        approve=approve,
    )
    assert (len(asked), paid) == (8, [1])
    assert codex.names(codex.workspace) == ["mcp-1", "patch-1", "shell-1"]
    assert sorted(call.status for call in result.tool_calls) == ["denied"] * 4 + ["ok"] * 4


async def test_calls_that_share_an_id_at_one_time_each_get_their_own_ending(codex):
    slow = "until [ -e go ]; do sleep 0.05; done; sleep 0.3; echo slow"
    commands = {slow: "slow\n", "touch go; echo quick": "quick\n"}
    steps = [Shell(command, call_id="same") for command in commands]
    result = await codex.done(Together([*steps, CallTool("nope", call_id="same")]), model="gpt-5.5")
    ended = {call.arguments.get("command"): call for call in result.tool_calls}
    assert {command: ended[command].result_preview for command in commands} == commands
    assert (ended[None].tool_name, ended[None].status) == ("nope", "error")
