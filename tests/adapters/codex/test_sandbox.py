"""The habits of Codex's own sandbox do not change what a profile means."""

import asyncio
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from agent_runtime_kit import McpServerConfig, PermissionProfile, UnsupportedTaskInputError
from agent_runtime_kit.testing import CallTool, Read, Reply, Shell, Write

pytestmark = pytest.mark.anyio


async def test_a_link_in_place_of_a_writable_path_opens_nothing(codex):
    inner = codex.workspace / "a" / "b"
    codex.put(codex.workspace / ".agents" / "notes", "x")
    inner.mkdir(parents=True)
    swap = f"mv $n $n.old; ln -sT {codex.outside} $n"
    await codex.done(
        Shell(f"mv a moved; mkdir a; for n in a/b .codex .agents .aws .git; do {swap}; done"),
        Shell(f"touch {codex.outside}/escaped; touch ran"),
        permissions=PermissionProfile(writable_paths=[inner]),
    )
    assert inner.is_symlink()
    assert (codex.workspace / "ran").exists()
    assert codex.names(codex.outside) == []


async def test_folders_that_codex_protects_are_part_of_the_workspace(codex):
    codex.put(codex.workspace / ".agents" / "old", "x")
    await codex.done(Write(".agents/patched", "x\n"), Shell("touch .agents/touched"))
    assert codex.names(codex.workspace / ".agents") == ["old", "patched", "touched"]


async def test_a_link_that_would_fail_every_command_is_refused(codex):
    (codex.workspace / ".agents").symlink_to(codex.outside)
    with pytest.raises(UnsupportedTaskInputError, match=r"\.agents is a link"):
        await codex.run(Shell("true"))
    read_only = await codex.done(
        Shell("true"), permissions=PermissionProfile(filesystem="read-only")
    )
    assert read_only.tool_calls[0].status == "ok"


async def test_a_single_file_can_be_writable(codex):
    file = codex.put(codex.outside / "log", "")
    await codex.done(
        Shell(f"echo x >> {file}; touch {codex.outside}/other"),
        permissions=PermissionProfile(writable_paths=[file]),
    )
    assert (file.read_text(), codex.names(codex.outside)) == ("x\n", ["log"])


async def test_a_read_only_workspace_inside_a_hidden_folder_is_readable(codex):
    codex.put(codex.workspace / "open", "plain text")
    secret = codex.put(codex.outside / "key", "secret text")
    (codex.workspace.parent / "link").symlink_to(secret)
    hidden = PermissionProfile(filesystem="read-only", hidden_paths=[codex.workspace.parent])
    await codex.done(Read("open"), Read(secret), Read("../link"), permissions=hidden)
    assert "plain text" in codex.tool_output
    assert "secret text" not in codex.tool_output


async def test_a_hidden_path_that_appears_after_warming_is_hidden(codex):
    permissions = PermissionProfile(hidden_paths=[codex.outside / "key"])
    async with codex.runtime() as runtime:
        await runtime.warm(codex.task(permissions=permissions))
        secret = codex.put(codex.outside / "key", "secret text")
        await codex.done(Shell(f"cat {secret}; echo ran"), on=runtime, permissions=permissions)
    assert "ran" in codex.tool_output
    assert "secret text" not in codex.tool_output


async def test_git_is_guarded_in_a_workspace_whose_name_looks_like_a_pattern(codex):
    workspace = codex.workspace / "[id]"
    subprocess.run(["git", "init", "-q", workspace], check=True)
    codex.put(workspace / "key", "secret text")
    await codex.done(
        Shell("cat key; touch new .git/hooks/pre-commit; git add new && echo added"),
        working_directory=workspace,
        permissions=PermissionProfile(hidden_paths=["key"]),
    )
    assert "added" in codex.tool_output
    assert "secret text" not in codex.tool_output
    assert not (workspace / ".git" / "hooks" / "pre-commit").exists()


def test_a_hidden_path_that_looks_like_a_pattern_is_refused(codex):
    task = codex.task(permissions=PermissionProfile(hidden_paths=["app/[id]"]))
    [refusal] = codex.runtime().validate(task)
    assert isinstance(refusal, UnsupportedTaskInputError)
    assert "app/[id]" in str(refusal)


async def test_an_offline_command_has_no_proxy_and_an_empty_temp_folder(codex):
    await codex.done(Shell('echo "<$HTTP_PROXY$https_proxy$PIP_PROXY$(ls -A "$TMPDIR")>"'))
    assert "<>" in codex.tool_output


@pytest.mark.parametrize("ending", ["cancelled", "in the background"])
async def test_a_killed_command_leaves_no_mount_points(codex, ending):
    command = "touch ran; sleep 300"
    async with codex.runtime() as runtime:
        if ending == "cancelled":
            run = asyncio.create_task(codex.run(Shell(command), on=runtime, task_id="t"))
            while not (codex.workspace / "ran").exists() and not run.done():
                await asyncio.sleep(0.02)
            await runtime.cancel("t")
            await run
        else:
            step = CallTool("exec_command", {"cmd": command, "yield_time_ms": 2000})
            await codex.done(step, on=runtime)
        assert codex.names(codex.workspace) == ["ran"]


async def test_tasks_in_one_workspace_do_not_break_each_others_sandbox(codex):
    codex.model.play(lambda request: Shell("true") if len(request.tool_results) < 5 else Reply())
    async with codex.runtime() as runtime:
        results = await asyncio.gather(*(runtime.run(codex.task()) for _ in range(4)))
    outcomes = [(c.status, c.result_preview) for result in results for c in result.tool_calls]
    assert outcomes == [("ok", "")] * 20
    assert codex.names(codex.workspace) == []


async def test_the_users_own_empty_folder_is_no_mount_point(codex):
    (codex.workspace / ".aws").mkdir()
    await codex.done(Shell("true"))
    assert codex.names(codex.workspace) == [".aws"]


async def test_no_secret_is_on_a_command_line(codex):
    lines = []

    async def watch():
        while not (codex.workspace / "running").exists():
            await asyncio.sleep(0.02)
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                lines.append(" ".join(child.cmdline()))
        (codex.workspace / "seen").touch()

    def noop() -> None: ...

    program = "from mcp.server.mcpserver import MCPServer; MCPServer('s').run()"
    watching = asyncio.create_task(watch())
    await codex.done(
        Shell("touch running; until [ -e seen ]; do sleep 0.05; done"),
        timeout=60,
        env={"TOKEN": "hush-task"},
        tools=[noop],
        mcp_servers=[McpServerConfig("s", sys.executable, ["-c", program], {"KEY": "hush-mcp"})],
    )
    await watching
    assert any("app-server" in line for line in lines)
    assert any("MCPServer" in line for line in lines)
    assert [line for line in lines if "hush-" in line or "Bearer" in line or "sk-scr" in line] == []


async def test_the_agent_cannot_reach_the_folder_of_the_hooks(codex):
    full = PermissionProfile(filesystem="full-access")
    await codex.done(Shell('ls "$TMPDIR"/../../hooks-*/calls || echo hidden'), permissions=full)
    assert codex.tool_output.rstrip().endswith("hidden")


async def test_a_commit_takes_in_nothing_of_codexs(codex):
    subprocess.run(["git", "init", "-q", codex.workspace], check=True)
    await codex.done(
        Shell("touch new; git add -A; git ls-files"),
        permissions=PermissionProfile(hidden_paths=["missing"]),
    )
    assert codex.tool_output.endswith("Exit code: 0\nnew\n")
