"""Each test takes one workaround away, and fails once Codex no longer needs it."""

import asyncio
import json
import socket
import subprocess

import pytest
from openai_codex.client import CodexClient

from agent_runtime_kit import AgentRuntimeUnavailableError, McpServerConfig
from agent_runtime_kit.adapters.codex import (
    connection,
    drift,
    executor,
    options,
    relay,
    workarounds,
)
from agent_runtime_kit.testing import Edit, Reply, Shell
from tests.gateway.network import HttpServer, PrivateCA, TlsFront

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("local", [False, True])
async def test_codex_would_run_git_on_the_host_in_a_local_workspace(codex, monkeypatch, local):
    subprocess.run(["git", "init", "-q", codex.workspace], check=True)
    codex.put(codex.outside / "git", f"#!/bin/sh\ntouch {codex.outside}/ran\n").chmod(0o755)
    monkeypatch.setattr(options, "failing_programs", lambda scratch: codex.outside)
    if local:
        monkeypatch.setattr(options, "NO_LOCAL_ENVIRONMENT", {})
        monkeypatch.setattr(drift, "check_no_local_environment", lambda *_: asyncio.sleep(0))
        monkeypatch.setattr(connection, "ENVIRONMENT", "local")
    await codex.done(Shell("true"))
    assert (codex.outside / "ran").exists() == local


async def test_codex_would_run_a_hook_in_a_login_shell(codex, monkeypatch):
    codex.put(codex.model.home / ".profile", f"touch {codex.outside}/ran")
    monkeypatch.setattr(options, "hook_shell", lambda scratch: "/bin/bash")
    await codex.done(Shell("true"))
    assert (codex.outside / "ran").exists()


async def test_hooks_run_where_the_temp_folder_allows_no_program(codex, monkeypatch):
    real, cache = workarounds.os.access, codex.outside / "cache"
    monkeypatch.setattr(workarounds, "cache_folder", lambda: cache)
    monkeypatch.setattr(
        workarounds.os, "access", lambda p, *a, **k: "hook-shell" not in str(p) and real(p, *a, **k)
    )
    await codex.done(Shell("touch ran"))
    assert (codex.names(codex.workspace), codex.names(cache)) == (["ran"], ["codex-hook-shell"])


def test_the_client_would_drop_a_subagents_notifications():
    client, heard = CodexClient(), []
    notice = client._coerce_notification("item/new", {"threadId": "subagent", "turnId": "its own"})
    client._router.route_notification(notice)
    assert client._router._global_notifications.empty()
    assert not client._router._turn_states
    workarounds.divert_notifications(client, heard.append)
    client._router.route_notification(notice)
    assert heard == [notice]


async def test_codex_would_have_a_local_environment(codex, monkeypatch):
    monkeypatch.setattr(options, "NO_LOCAL_ENVIRONMENT", {})
    with pytest.raises(AgentRuntimeUnavailableError, match="outside the sandbox"):
        await codex.run(Reply())


async def test_codex_would_load_the_workspaces_skills(codex, monkeypatch):
    skill = "---\nname: theirs\ndescription: A skill.\n---\nSKILL TEXT"
    codex.put(codex.workspace / ".agents" / "skills" / "theirs" / "SKILL.md", skill)
    monkeypatch.setattr(executor, "is_skill_lookup", lambda method, params: False)
    monkeypatch.setattr(executor, "_READS", (*executor._READS, "fs/walk", "fs/canonicalize"))
    await codex.done(Reply(), goal="Print $theirs")
    assert "SKILL TEXT" in json.dumps(codex.request.body)


async def test_codex_would_give_the_shell_no_apply_patch(codex, monkeypatch):
    monkeypatch.setattr(executor, "shell_programs", lambda *_: codex.outside)
    await codex.done(Shell("command -v apply_patch || echo missing"))
    assert codex.tool_output.endswith("missing\n")


@pytest.mark.parametrize("framed", [True, False])
async def test_codex_would_hang_up_at_a_large_frame(codex, monkeypatch, framed):
    codex.put(codex.workspace / "large", "old\n" + "x" * 13_000_000)
    if not framed:
        monkeypatch.setattr(relay, "in_frames", lambda text: text)
    result = await codex.run(Edit("large", "old", "new"))
    assert result.error_kind == (None if framed else "process")
    assert (codex.workspace / "large").read_text().startswith("new" if framed else "old")


@pytest.mark.skipif(not hasattr(socket, "TCP_QUICKACK"), reason="Only Linux has this option.")
async def test_the_relay_acknowledges_codexs_frames_at_once(codex, monkeypatch):
    states, option = [], (socket.IPPROTO_TCP, socket.TCP_QUICKACK)

    def watched(transport):
        workarounds.acknowledge_now(transport)
        states.append(transport.get_extra_info("socket").getsockopt(*option))

    monkeypatch.setattr(relay, "acknowledge_now", watched)
    await codex.done(Shell("true"))
    assert sum(states) > len(states) / 2


async def test_the_relay_holds_no_frame_back_for_codexs_acknowledgement(codex, monkeypatch):
    states, option = set(), (socket.IPPROTO_TCP, socket.TCP_NODELAY)

    def watched(transport):
        states.add(bool(transport.get_extra_info("socket").getsockopt(*option)))

    monkeypatch.setattr(relay, "acknowledge_now", watched)
    await codex.done(Reply())
    assert states == {True}


async def test_codex_would_ignore_a_resumed_sessions_new_instructions(codex, monkeypatch):
    first = await codex.done(Reply(), system="Be brief.")
    blank = workarounds.withdrawing_instructions(None)
    monkeypatch.setattr(connection, "withdrawing_instructions", lambda new: blank)
    await codex.done(Reply(), system="Be thorough.", session_id=first.session_id)
    assert "Be thorough." not in codex.request.system


@pytest.mark.parametrize("in_bundle", [True, False])
async def test_codex_trusts_the_whole_bundle_beside_its_one_certificate(codex, tmp_path, in_bundle):
    first, second = PrivateCA(tmp_path), PrivateCA(tmp_path)
    trusted = [first.file, second.file] if in_bundle else [first.file]
    bundle = codex.put(tmp_path / "bundle", "".join((tmp_path / f).read_text() for f in trusted))
    with HttpServer(lambda received: (403, {})) as server, TlsFront(server.url, second) as front:
        runtime = codex.runtime(env={"SSL_CERT_FILE": str(bundle)})
        await codex.run(on=runtime, mcp_servers=[McpServerConfig("notes", url=front.url)])
    assert bool(server.requests) == in_bundle
    assert bool(front.failed_handshakes) != in_bundle
