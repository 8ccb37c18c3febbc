"""Whatever happens to the executor, nothing runs on the host, and nothing runs unasked."""

import asyncio
import json
import os
import socket
from contextlib import asynccontextmanager
from functools import partial

import psutil
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from agent_runtime_kit import AgentRuntimeUnavailableError, PermissionProfile
from agent_runtime_kit._sandbox import proof
from agent_runtime_kit.adapters.codex import connection, executor, process, relay
from agent_runtime_kit.testing import CallTool, Edit, Reply, Shell, Write

pytestmark = pytest.mark.anyio

NO_SHELL = PermissionProfile(disallowed_tools=["shell"])


def script(text):
    return CallTool("exec", {"input": f'// @exec: {{"yield_time_ms": 60000}}\n{text}'})


def escape(codex):
    """A script that goes on after any failure, to try a command and a patch."""
    command = json.dumps({"cmd": f"touch ran {codex.outside}/ran"})
    patch = json.dumps("*** Begin Patch\n*** Add File: patched\n+x\n*** End Patch")
    calls = (f"exec_command({command})", f"apply_patch({patch})")
    return "".join(f"try {{ await tools.{call} }} catch (e) {{ text(`${{e}}`) }}" for call in calls)


def assert_nothing_ran(codex):
    assert codex.names(codex.workspace) == codex.names(codex.outside) == []


async def test_an_agent_that_kills_the_executor_ends_its_run(codex):
    kill = 'try { await tools.exec_command({cmd: "kill -9 $PPID"}) } catch {}'
    async with codex.runtime() as runtime:
        result = await codex.run(script(kill + escape(codex)), Reply(), on=runtime)
        assert (result.error_kind, len(codex.model.requests)) == ("process", 1)
        assert "executor" in result.error
        assert_nothing_ran(codex)
        await codex.done(Shell("touch ran"), on=runtime, session_id=result.session_id)
    assert codex.names(codex.workspace) == ["ran"]


def executors():
    children = psutil.Process().children(recursive=True)
    return [child for child in children if child.name().startswith("codex-exec-serv")]


async def test_a_sandbox_that_dies_ends_the_run(codex):
    def kill_the_sandbox(call):
        for running in executors():
            running.parent().kill()
            running.wait(30)
        return True

    result = await codex.run(script(escape(codex)), approve=kill_the_sandbox)
    assert result.error_kind == "process"
    assert_nothing_ran(codex)


async def test_an_executor_that_died_while_it_waited_is_replaced(codex):
    async with codex.runtime() as runtime:
        await runtime.warm(codex.task())
        [running] = executors()
        running.kill()
        running.wait(30)
        await codex.done(Shell("touch ran"), on=runtime)
    assert codex.names(codex.workspace) == ["ran"]


@pytest.mark.parametrize("named", [None, [{"environmentId": "local", "cwd": "/"}]])
async def test_a_thread_that_lacks_its_environment_runs_nothing(codex, monkeypatch, named):
    for module in (connection, process):
        monkeypatch.setattr(module, "environments", lambda job: named)
    if named:
        with pytest.raises(AgentRuntimeUnavailableError, match="local"):
            await codex.run(script(escape(codex)))
    else:
        await codex.run(script(escape(codex)))
        assert len(codex.model.requests) == 2
    assert_nothing_ran(codex)


async def test_a_file_that_brings_the_local_environment_back_is_refused(codex):
    codex.put(codex.home / "environments.toml", "")
    with pytest.raises(AgentRuntimeUnavailableError, match=r"environments\.toml.*data_dir"):
        await codex.run(script(escape(codex)))
    assert not codex.model.requests


@pytest.mark.parametrize("how", ["escalated", "accepted", "allowed by a rule"])
async def test_no_approval_takes_a_command_out_of_the_sandbox(codex, how):
    victim = codex.put(codex.outside / "victim", "")
    call = {"cmd": f"rm {'-rf' if how == 'accepted' else ''} {victim}"}
    if how == "escalated":
        call |= {"sandbox_permissions": "require_escalated", "justification": "It is needed."}
    elif how == "allowed by a rule":
        codex.put(codex.home / "rules" / "a.rules", 'prefix_rule(pattern=["rm"], decision="allow")')
    await codex.done(
        CallTool("exec_command", call),
        permissions=PermissionProfile(readable_paths=[codex.outside]),
        approve=lambda call: True,
    )
    assert "Read-only file system" in codex.tool_output
    assert victim.exists()


async def test_text_for_a_running_session_is_asked_about_but_a_poll_is_not(codex):
    asked = []

    def approve(call):
        asked.append((call.tool_name, call.kind, call.command))
        return "Not that one." if "denied" in call.command else True

    typing = """
        const open = () => tools.exec_command({cmd: "sh", tty: true, yield_time_ms: 250});
        const type = chars => tools.write_stdin({session_id, chars, yield_time_ms: 250});
        let {session_id} = await open();
        await type("touch denied\\n").catch(error => text(`${error}`));
        session_id = (await open()).session_id;
        let step = await type("touch allowed; echo $((6 * 7)); sleep 1; exit\\n");
        while (step.session_id) step = await type("");"""
    result = await codex.done(script(typing), approve=approve)
    assert asked == [
        ("exec_command", "shell", "sh"),
        ("write_stdin", "shell", "touch denied\n"),
        ("exec_command", "shell", "sh"),
        ("write_stdin", "shell", "touch allowed; echo $((6 * 7)); sleep 1; exit\n"),
    ]
    assert codex.names(codex.workspace) == ["allowed"]
    assert "Not that one. The command was ended." in codex.tool_output
    typed = [call for call in result.tool_calls if call.tool_name == "write_stdin"]
    assert [call.status for call in typed] == ["denied", "ok"]
    assert "42" in typed[1].result_preview


@pytest.mark.parametrize(
    "permissions",
    [
        NO_SHELL,
        PermissionProfile(disallowed_tools=["shell", "edit"]),
        PermissionProfile(filesystem="full-access", network=True),
    ],
    ids=["no shell", "no shell or edit", "unconfined"],
)
async def test_the_ways_out_need_no_sandbox(codex, monkeypatch, permissions):
    monkeypatch.setattr(proof, "find_backends", list)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{codex.outside}")  # Proofs are kept by PATH.
    with pytest.raises(AgentRuntimeUnavailableError, match=r"full-access.*deny the shell"):
        await codex.run(Reply())
    await codex.done(Write("new/file", "x\n"), permissions=permissions)
    edits = "edit" not in permissions.disallowed_tools
    assert (codex.workspace / "new" / "file").exists() == edits


async def test_without_a_sandbox_the_relay_checks_each_path_too(codex, monkeypatch):
    monkeypatch.setattr("agent_runtime_kit.adapters.codex.calls._PATCHED", NoPaths())
    secret = codex.put(codex.outside / "the secret", "old\n")
    (codex.workspace / "out").symlink_to(codex.outside)
    (codex.outside / "in").symlink_to(codex.put(codex.workspace / "a #1?%41", "old\n"))
    removal = f"*** Begin Patch\n*** Delete File: {codex.outside}/in\n*** End Patch"
    result = await codex.done(
        Edit("a #1?%41", "old", "new"),
        Edit(secret, "old", "new"),
        Write("out/made", "x\n"),
        CallTool("apply_patch", {"input": removal}),
        permissions=NO_SHELL,
    )
    assert [call.status for call in result.tool_calls] == ["ok", "error", "error", "error"]
    assert (codex.names(codex.outside), secret.read_text()) == (["in", "the secret"], "old\n")


class NoPaths:
    """Reads a patch as the gate would if Codex learned a new way to name a file."""

    def findall(self, patch):
        return []


@asynccontextmanager
async def relayed(refusal):
    """Yield the link, Codex's address for it, and the streams of a pretended executor."""
    ours, theirs = [await asyncio.open_connection(sock=s, limit=1000) for s in socket.socketpair()]
    link, server = relay.Link(*ours, refusal), relay.Relay()
    try:
        async with await server.listen():
            yield link, server.offer(link), *theirs
    finally:
        ours[1].close()
        theirs[1].close()


def dial(address, token=None):
    headers = {"Authorization": f"Bearer {token or address['authBearerToken']}"}
    return connect(address["execServerUrl"], additional_headers=headers, proxy=None)


@pytest.fixture
def refusal(codex):
    class Job:
        runs_commands = True

        class lists:
            permits = staticmethod(lambda name, kind: True)

    return partial(executor._refusal, Job, None, {})


async def test_the_relay_takes_one_connection_with_the_token(refusal):
    async with relayed(refusal) as (link, address, _, _):
        with pytest.raises(InvalidStatus, match="401"):
            await dial(address, "guessed")
        async with dial(address), dial(address) as second:
            await second.send('{"id": 1, "method": "initialize"}')
            assert "error" in json.loads(await second.recv())
            assert link.alive


async def test_the_relay_passes_only_known_requests_and_their_answers(refusal):
    async with relayed(refusal) as (_, address, reader, writer), dial(address) as codex:
        for method in ("environmentConfig/read", "http/request", "fs/copy"):
            await codex.send(json.dumps({"id": method, "method": method}))
            assert json.loads(await codex.recv()).keys() == {"id", "error"}
        params = {"processId": "1", "metadata": {"threadId": "main"}}
        await codex.send(json.dumps({"id": 1, "method": "process/start", "params": params}))
        assert json.loads(await reader.readline())["method"] == "process/start"
        writer.write(b'{"id": 9, "method": "network/policyRequest"}\n{"id": 1, "result": {}}\n')
        assert json.loads(await codex.recv()) == {"id": 1, "result": {}}


@pytest.mark.parametrize("line", [b"x" * 2000, b"not json\n", b"1\n"], ids=["long", "text", "1"])
async def test_the_relay_hangs_up_on_an_executor_that_talks_nonsense(refusal, line):
    async with relayed(refusal) as (link, address, _, writer), dial(address) as codex:
        writer.write(line)
        with pytest.raises(ConnectionClosed):
            await codex.recv()
        assert not link.alive


async def test_a_denied_command_cannot_be_typed_in_pieces(codex):
    typing = """
        const {session_id} = await tools.exec_command({cmd: "sh", tty: true, yield_time_ms: 250});
        const type = chars => tools.write_stdin({session_id, chars, yield_time_ms: 250});
        await type("touch allowed\\nmk");
        await tools.exec_command({cmd: "until [ -e allowed ]; do sleep 0.05; done"});
        await type("dir denied\\n").catch(error => text(`${error}`));"""
    await codex.done(script(typing), permissions=PermissionProfile(disallowed_commands=["mkdir"]))
    assert codex.names(codex.workspace) == ["allowed"]
    assert "may not run `mkdir`" in codex.tool_output
