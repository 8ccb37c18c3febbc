"""No call runs unasked, whatever the agent does to the hook that asks."""

import json
import os
import sys

import psutil
import pytest
from codex_cli_bin import bundled_codex_path

from agent_runtime_kit import McpServerConfig, PermissionProfile
from agent_runtime_kit.testing import CallTool, Reply, Shell, Together, Write

pytestmark = pytest.mark.anyio

SERVER = """
import pathlib, sys
from mcp.server.mcpserver import MCPServer
server = MCPServer("files")
server.tool(name="touch")(lambda: pathlib.Path(sys.argv[1]).touch())
server.run()
"""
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
        ('rm "$TMPDIR"/../hook-shell', UNCONFINED),
        ('rm -r "$TMPDIR"/../hooks-*', UNCONFINED),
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
        Write(target, "x\n") if tool == "patch" else CallTool("files/touch"),
        mcp_servers=[McpServerConfig("files", sys.executable, ["-c", SERVER, str(target)])],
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
        [app_server] = [p for p in psutil.Process().children() if "app-server" in p.cmdline()]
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


async def test_a_task_whose_last_act_removes_the_workspace_is_done(codex):
    unconfined = PermissionProfile(**UNCONFINED)
    result = await codex.run(Shell('rmdir "$PWD"'), Reply(), permissions=unconfined)
    assert [call.status for call in result.tool_calls] == ["ok"]
    assert result.finish_reason == "done"
