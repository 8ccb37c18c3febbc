"""Codex's commands and patches run in the task's sandbox, with nothing of Codex's own added."""

import asyncio
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from agent_runtime_kit import McpServerConfig, PermissionProfile
from agent_runtime_kit.testing import CallTool, Edit, Read, Reply, Shell, Write

pytestmark = pytest.mark.anyio


async def test_ordinary_work_that_codexs_own_sandbox_refuses(codex):
    codex.put(codex.workspace / "build" / "old", "x")
    (codex.workspace / ".agents").symlink_to("build")
    patch = "apply_patch <<'END'\n*** Begin Patch\n*** Add File: new\n+text\n*** End Patch\nEND"
    result = await codex.done(
        Shell("rm -rf build .agents"),
        Shell("git init -q"),
        Write(".codex/notes", "x\n"),
        Shell(f"true && {patch}\nrg text new"),
    )
    assert [call.status for call in result.tool_calls] == ["ok"] * 4
    assert codex.names(codex.workspace) == [".codex", ".git", "new"]


@pytest.mark.parametrize("denied", [[], ["shell"]])
async def test_an_edit_through_the_callers_link_to_the_workspace(codex, denied):
    link = codex.outside / "link"
    link.symlink_to(codex.workspace)
    codex.put(codex.workspace / "file", "old\n")
    await codex.done(
        Edit(link / "file", "old", "new"),
        working_directory=link,
        permissions=PermissionProfile(disallowed_tools=denied),
    )
    assert (codex.workspace / "file").read_text() == "new\n"


@pytest.mark.parametrize("in_session", [False, True])
async def test_a_server_answers_later_commands_and_ends_with_the_task(codex, in_session):
    server = f"{sys.executable} -m http.server 8123 --directory {codex.workspace}"
    fetch = "until (: </dev/tcp/127.0.0.1/8123) 2>/dev/null; do sleep 0.05; done; echo up"
    start = Shell(server, background=True) if in_session else Shell(f"{server} &>/dev/null &")
    async with codex.runtime() as runtime:
        await codex.done(start, Shell(fetch), on=runtime, timeout=60)
        running = [p.info["cmdline"] or () for p in psutil.process_iter(["cmdline"])]
    assert codex.tool_output.endswith("up\n")
    assert not [words for words in running if str(codex.workspace) in words]


async def test_a_flipping_link_lets_no_patch_land_outside(codex):
    flip = (
        "import os\nos.mkdir('real')\nwhile True:\n"
        f"    for target in ('real', '{codex.outside}'):\n"
        "        os.symlink(target, 'next'); os.replace('next', 'link')"
    )
    codex.put(codex.workspace / "flip.py", flip)
    script = """for (let n = 0; n < 40; n++) await tools.apply_patch(
        `*** Begin Patch\\n*** Add File: link/${n}\\n+x\\n*** End Patch`).catch(() => {});"""
    await codex.done(
        Shell(f"{sys.executable} flip.py &>/dev/null & until [ -L link ]; do sleep 0.02; done"),
        CallTool("exec", {"input": f'// @exec: {{"yield_time_ms": 120000}}\n{script}'}),
        permissions=PermissionProfile(readable_paths=[codex.outside]),
    )
    assert codex.names(codex.outside) == []
    assert 0 < len(codex.names(codex.workspace / "real")) < 40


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


async def test_tasks_can_share_a_workspace(codex):
    codex.model.play(lambda request: Shell("ls -A") if len(request.tool_results) < 3 else Reply())
    async with codex.runtime() as runtime:
        results = await asyncio.gather(*(runtime.run(codex.task()) for _ in range(3)))
    outcomes = [(c.status, c.result_preview) for result in results for c in result.tool_calls]
    assert outcomes == [("ok", "")] * 9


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
    look = 'cd "$AGENT_RUNTIME_SCRATCH"/../../codex-*/ && { ls hook-shell || echo hidden; }'
    await codex.done(Shell(look), permissions=PermissionProfile(filesystem="full-access"))
    assert codex.tool_output.rstrip().endswith("hidden")


async def test_a_commit_takes_in_nothing_of_codexs(codex):
    subprocess.run(["git", "init", "-q", codex.workspace], check=True)
    await codex.done(
        Shell("touch new; git add -A; git ls-files"),
        permissions=PermissionProfile(hidden_paths=["missing"]),
    )
    assert codex.tool_output.endswith("Exit code: 0\nnew\n")


async def test_one_process_serves_tasks_in_new_workspaces(codex):
    async with codex.runtime() as runtime:
        for folder in (codex.workspace, codex.outside):
            await codex.done(Reply(delay=0.3), on=runtime, working_directory=folder)
        commands = [child.cmdline() for child in psutil.Process().children()]
    assert sum("app-server" in words for words in commands) == 1
