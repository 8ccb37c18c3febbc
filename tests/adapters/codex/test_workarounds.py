"""Each test takes one workaround away, and fails once Codex no longer needs it."""

import subprocess

import pytest

from agent_runtime_kit import McpServerConfig
from agent_runtime_kit.adapters.codex import connection, options, process, workarounds
from agent_runtime_kit.testing import Reply, Shell
from tests.gateway.network import HttpServer, PrivateCA, TlsFront

pytestmark = pytest.mark.anyio


async def test_codex_would_run_git_on_the_host(codex, monkeypatch):
    subprocess.run(["git", "init", "-q", codex.workspace], check=True)
    codex.put(codex.outside / "git", f"#!/bin/sh\ntouch {codex.outside}/ran\n").chmod(0o755)
    monkeypatch.setattr(options, "failing_programs", lambda scratch: codex.outside)
    await codex.done(Shell("true"))
    assert (codex.outside / "ran").exists()


async def test_codex_would_run_a_hook_in_a_login_shell(codex, monkeypatch):
    codex.put(codex.model.home / ".profile", f"touch {codex.outside}/ran")
    monkeypatch.setattr(process, "hook_shell", lambda scratch: "/bin/sh")
    await codex.done(Shell("true"))
    assert (codex.outside / "ran").exists()


async def test_codex_would_give_an_offline_command_a_proxy(codex, monkeypatch):
    monkeypatch.setattr(options, "startup_file", lambda job, temp: {})
    await codex.done(Shell("env | grep -i '^[a-z_]*_proxy=http' | cut -d= -f1 > names"))
    names = set((codex.workspace / "names").read_text().split())
    assert {"HTTPS_PROXY"} <= names <= set(workarounds._PROXY_VARIABLES)


async def test_codex_would_make_these_mount_points(codex, monkeypatch):
    monkeypatch.setattr(process, "MountPoints", lambda _, at: workarounds.MountPoints([], at))
    result = await codex.done(Shell("ls -A"))
    assert set(result.tool_calls[0].result_preview.split()) == set(workarounds.PROTECTED)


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
