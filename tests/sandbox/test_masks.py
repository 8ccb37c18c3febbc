"""The host replaces what a sandbox hides or guards, judged by what its commands can then do."""

import asyncio
import shutil
import subprocess
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from agent_runtime_kit._concurrency.engine import engine
from agent_runtime_kit._sandbox import masks, traces
from agent_runtime_kit._sandbox.backends.bubblewrap import find_bubblewraps
from agent_runtime_kit.adapter import VendorAccess, in_thread
from tests.sandbox.support import boundary, opened

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.skipif(not find_bubblewraps(), reason="Install bubblewrap."),
]
BUSY = "while :; do sleep 0.01; done &"


@pytest.fixture(autouse=True)
def _files():
    Path("key").write_text("old s3cret\n")
    Path("vault").mkdir()
    Path("vault/key").write_text("old s3cret\n")


def hiding():
    return boundary(hidden_paths=["key", "vault", "later", "deep/er/later"])


def host(command):
    subprocess.run(command, shell=True, check=True)


async def passes(sandbox):
    return await engine().call(sandbox.check())


async def idle(sandbox):
    """Let the door fall asleep, and the kit see that."""
    for _ in range(3):
        await asyncio.sleep(0.05)
        assert await passes(sandbox)


@asynccontextmanager
async def stopped(sandbox, message):
    """The kit is held up during the block, so what happens there always wins the race."""
    problems = []
    sandbox.on_failure(problems.append)
    with sandbox._masks._turn:
        yield
    assert not await passes(sandbox) and not sandbox.alive
    assert message in problems[0]


@pytest.mark.parametrize(
    "save",
    [
        "sed -i s/old/new/ key",
        "mv key key~ && echo new s3cret > key && rm key~",
        "rm key && echo new s3cret > key",
        "echo new s3cret > later",
    ],
)
async def test_a_save_during_a_command_stays_hidden_and_the_run_goes_on(save):
    async with opened(hiding()) as sandbox:
        await sandbox.run(BUSY)
        for _ in range(2):
            host(save)
            assert await passes(sandbox)
            assert "s3cret" not in (await sandbox.run("echo x > key; cat key later")).output
            assert "s3cret" in Path("key").read_text()
            assert sandbox.alive


async def test_the_mount_comes_back_unasked(monkeypatch):
    monkeypatch.setattr(masks, "_LOOK_EVERY", 600)
    async with opened(hiding()) as sandbox:
        await idle(sandbox)
        host("sed -i s/old/new/ key")
        wait = "until [ -c key ]; do sleep 0.01; done"
        assert (await sandbox.run(wait, timeout=20)).exit_code == 0


@pytest.mark.parametrize(
    "change",
    [
        "mkdir new && echo s3cret > new/key && rm -r vault && mv new vault",
        "mkdir -p deep/er && echo s3cret > deep/er/later",
    ],
)
async def test_a_new_folder_is_hidden_too(change):
    async with opened(hiding()) as sandbox:
        await idle(sandbox)
        host(change)
        assert await passes(sandbox)
        assert "s3cret" not in (await sandbox.run("cat vault/key deep/er/later")).output


@pytest.mark.parametrize(
    ("before", "command", "after"),
    [
        ("sed -i s/old/new/ key", "cat key", ":"),
        ("echo s3cret > temp", "cat temp", "mv temp key"),
        ("echo s3cret > later", "cat later", "rm later"),
        ("sed -i s/old/new/ key", "exec 3< key; sleep 300 & echo s3cret", ":"),
        ("sed -i s/old/new/ key", "mkdir sub; ln key sub/copy; cat sub/copy", ":"),
        ("sed -i s/old/new/ key", "mkdir sub; mv key sub/copy; cat sub/copy", ":"),
        ("mv vault old; mkdir vault; echo s3cret > vault/key", "cat vault/key", ":"),
    ],
)
async def test_a_read_in_between_stops_the_run(before, command, after):
    async with opened(hiding()) as sandbox, stopped(sandbox, "may have read it"):
        host(before)
        assert "s3cret" in (await sandbox.run(command)).output
        host(after)


async def test_the_hosts_own_read_is_no_exposure_while_nothing_runs_inside():
    async with opened(hiding()) as sandbox:
        await idle(sandbox)
        with sandbox._masks._turn:
            host("sed -i s/old/new/ key; cat key > /dev/null")
        assert await passes(sandbox)


async def test_a_link_in_a_hidden_files_place_stops_the_run():
    async with opened(hiding()) as sandbox, stopped(sandbox, "has become a link"):
        host("echo s3cret > other; ln -sf other key")


async def test_the_vendors_binary_loses_sight_of_it_too():
    async with opened(hiding(), vendor=VendorAccess(program=Path("/usr/bin/env"))) as sandbox:
        argv = [sandbox.launcher(["PATH"]), "sh", "-c", "echo up; read _; cat key later; echo end"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(argv, text=True, **pipes) as vendor:
            assert await in_thread(vendor.stdout.readline) == "up\n"
            host("sed -i s/old/new/ key; echo s3cret > later")
            assert await passes(sandbox)
            assert (await in_thread(vendor.communicate, "\n"))[0] == "end\n"


INCLUDE = "git init -q && git config include.path ../shared && echo '[user]' > shared"


async def test_settings_stay_read_only_and_rewritten():
    host(f"{INCLUDE} && echo token=s3cret > settings")
    inside = boundary()
    shown = {**inside.rewritten, Path("settings").resolve(): b"token=\n"}
    async with opened(replace(inside, rewritten=shown)) as sandbox:
        await sandbox.run(BUSY)
        for change in ("git config -f shared core.editor vi", "git remote add origin /nowhere"):
            host(f"{change}; sed -i s/token/key/ settings")
            assert await passes(sandbox)
        write = "(echo planted >> shared; echo planted >> settings) 2>&-; cat settings"
        assert (await sandbox.run(write)).output == "token=\n"
    assert "planted" not in Path("shared").read_text() + Path("settings").read_text()


@pytest.mark.parametrize("write", ["git config -f shared a.b x", "echo '[core]pager=x' >> shared"])
async def test_a_write_to_gits_config_in_between_stops_the_run(write):
    host(INCLUDE)
    async with opened() as sandbox, stopped(sandbox, "may have changed it"):
        host("git config -f shared user.name me")
        assert (await sandbox.run(write)).exit_code == 0


async def test_without_inotify_any_command_counts_as_a_reader(monkeypatch):
    lacking = SimpleNamespace(CDLL=lambda _: SimpleNamespace(inotify_init1=lambda _: -1))
    monkeypatch.setattr(traces, "ctypes", lacking)
    async with opened(hiding()) as sandbox:
        await idle(sandbox)
        host("sed -i s/old/new/ key")
        assert await passes(sandbox)
        assert "s3cret" not in (await sandbox.run("cat key")).output
        async with stopped(sandbox, "may have read it"):
            host("sed -i s/new/newer/ key")
            await sandbox.run("true")


@pytest.mark.parametrize("profile", [{}, {"filesystem": "full-access", "network": True}], ids=str)
async def test_a_sandbox_is_stale_once_its_workspace_is_another_folder(profile, tmp_path):
    (workspace := tmp_path / "other").mkdir()
    async with opened(boundary(workspace, **profile)) as sandbox:
        (workspace / "file").touch()
        assert sandbox.alive
        shutil.rmtree(workspace)
        workspace.mkdir()
        assert not sandbox.alive


async def test_a_sandbox_is_stale_while_a_mount_is_missing():
    async with opened(hiding()) as sandbox:
        with sandbox._masks._turn:
            host("sed -i s/old/new/ key")
            assert not sandbox.alive
