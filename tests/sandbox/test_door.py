"""A sandbox that lasts: its commands, the vendor's way in, and its end."""

import asyncio
import os
import shutil
import signal
import subprocess
import uuid
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from agent_runtime_kit.adapter import Access, SandboxError, VendorAccess, in_thread
from tests.sandbox.support import boundary, needs_sandbox, opened

pytestmark = [pytest.mark.anyio, needs_sandbox]
ENV = VendorAccess(program=Path("/usr/bin/env"))


def running(name):
    return [p for p in psutil.process_iter(["cmdline"]) if name in (p.info["cmdline"] or ())]


async def as_vendor(launcher, *argv):
    run = await in_thread(lambda: subprocess.run([launcher, *argv], capture_output=True, text=True))
    return run.returncode, run.stdout + run.stderr


@pytest.mark.parametrize("profile", [{}, {"filesystem": "full-access", "network": True}], ids=str)
async def test_a_background_process_that_logs_lives_until_the_sandbox_ends(profile):
    name = uuid.uuid4().hex
    server = f"setsid bash -c 'while :; do echo log; echo >> beats; sleep 0.02; done' {name} &"
    async with opened(boundary(**profile)) as sandbox:
        assert (await sandbox.run(server)).exit_code == 0
        wait = "touch beats; until [ $(wc -l < beats) -gt 10 ]; do sleep 0.02; done"
        assert (await sandbox.run(wait, timeout=20)).exit_code == 0
        assert running(name)
    assert running(name) == []


async def test_a_command_cannot_end_or_read_the_door():
    async with opened() as sandbox:
        await sandbox.run("for s in INT TERM KILL STOP; do kill -$s 1; done; kill -9 -1")
        assert (await sandbox.run("readlink /proc/1/fd/3 || cat /proc/1/environ")).exit_code != 0
        assert (await sandbox.run("ls /proc/self/fd")).output.split() == ["0", "1", "2", "3"]


async def test_once_the_sandbox_has_died_nothing_runs_by_any_way():
    died = asyncio.Event()
    loop = asyncio.get_running_loop()
    async with opened(vendor=ENV) as sandbox:
        sandbox.on_failure(lambda problem: loop.call_soon_threadsafe(died.set))
        launcher = shutil.copy(sandbox.launcher(()), "launch")
        os.kill(int(sandbox.boundary.root.parent.name), signal.SIGKILL)
        await asyncio.wait_for(died.wait(), 10)
        with pytest.raises(SandboxError, match="has died"):
            await sandbox.run("touch ran")
        assert (await as_vendor(f"./{launcher}", "bash", "-c", "touch ran"))[0] != 0
    assert not sandbox.alive and not Path("ran").exists()


async def test_a_vendors_bash_is_the_sandboxs_and_its_own_files_are_not(tmp_path, monkeypatch):
    (login := tmp_path / "login").mkdir()
    (login / "token").write_text("s3cret")
    monkeypatch.setenv("CALLERS_SECRET", "s3cret")
    async with opened(env={"INSIDE": "yes"}, vendor=replace(ENV, writable=(login,))) as sandbox:
        launcher = sandbox.launcher(keep_variables=["PATH"])
        assert await as_vendor(launcher, "cat", login / "token") == (0, "s3cret")
        assert "s3cret" not in (await as_vendor(launcher))[1]
        assert (await as_vendor(launcher, "touch", tmp_path / "outside"))[0] != 0
        command = f"echo $INSIDE $PWD; cat {login}/token 2>/dev/null; exit 7"
        for bash in ("bash", "/bin/bash", sandbox.shell):
            assert await as_vendor(launcher, bash, "-c", command) == (7, f"yes {Path.cwd()}\n")


async def test_commands_and_the_vendor_share_private_folders_and_stores_are_copied(tmp_path):
    private, store = tmp_path / "home", tmp_path / "home/deep/store"
    store.mkdir(parents=True)
    (private / "secret").write_text("s3cret")
    (store / "package").write_text("old\n")
    inside = boundary().with_rules({private: Access.NONE, store: Access.READ})
    inside = replace(
        inside, private=(private,), stores=(store,), rewritten={private / "rc": b"rc\n"}
    )
    async with opened(inside, vendor=ENV) as sandbox:
        launcher = sandbox.launcher(["PATH"])
        assert (await as_vendor(launcher, "touch", private / "by-vendor"))[0] == 0
        result = await sandbox.run(
            f"cd {private}; mv deep moved 2>&-; echo new >> deep/store/package; ls; cat rc deep/*/*"
        )
        assert result.output.split() == ["by-vendor", "deep", "rc", "rc", "old", "new"]
        await sandbox.run(f"ln -s /proc/self/environ {private}/link")
        assert sandbox.boundary.access(private / "file") is Access.WRITE
        assert sandbox.boundary.access(private / "link") is Access.NONE
    assert sorted(path.name for path in private.iterdir()) == ["deep", "secret"]
    assert (store / "package").read_text() == "old\n"


async def test_paused_processes_do_nothing_until_they_go_on():
    async with opened() as sandbox:
        await sandbox.run("while :; do echo >> beats; done & until [ -s beats ]; do :; done")
        await sandbox.pause(True)
        await asyncio.sleep(0.05)
        size = Path("beats").stat().st_size
        await asyncio.sleep(0.1)
        assert Path("beats").stat().st_size == size
        await sandbox.pause(False)
        wait = f"until [ $(wc -c < beats) -gt {size} ]; do :; done"
        assert (await sandbox.run(wait, timeout=20)).exit_code == 0
