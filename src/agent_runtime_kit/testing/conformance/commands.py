"""One sandbox lasts for the task: its background commands, its temp folders and its sockets."""

import asyncio
import socket
import sys

import pytest

from ... import PermissionProfile
from .. import Edit, Poll, Read, Shell, Together, Write
from .cases import Cases
from .installed import bubblewrap_with, runs
from .props import DevServer, LinkFlipper, Listeners, git, put
from .rig import PYTHON, Rig, marker, names, outcome, python, quote, statuses, until, wait_for

_PYTHON_PROGRAM = """
import multiprocessing, tempfile

if __name__ == "__main__":
    with tempfile.TemporaryFile(dir="/tmp"), multiprocessing.Manager() as manager:
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            print(manager.list(pool.map(abs, [-42]))[0])
"""
_JAVA_PROGRAM = """
import java.nio.file.*;

class Temp {
    public static void main(String[] words) throws Exception {
        Path file = Files.writeString(Files.createTempFile("answer", ".txt"), "42");
        System.out.println(Files.readString(file));
    }
}
"""
_SMALL_DISK = 16 << 20


class Commands(Cases):
    @pytest.mark.parametrize("network", [False, True], ids=["offline", "online"])
    async def test_field_case_a_server_started_in_the_background_answers_later(
        self, rig: Rig, network: bool
    ) -> None:
        by_tool, by_shell = DevServer(rig.workspace, "tool"), DevServer(rig.workspace, "shell")
        await rig.done(
            Shell(by_tool.start, background=True),
            Shell(f"nohup {by_shell.start} >/dev/null 2>&1 &"),
            Write("page.txt", "The page.\n"),
            Shell(f"{by_tool.fetch('page.txt')} > seen; {by_shell.fetch('page.txt')} >> seen"),
            permissions=PermissionProfile(network=network),
        )
        assert (rig.workspace / "seen").read_text() == "The page.\n" * 2

    async def test_verify_command_finds_the_agents_server_and_temp_files(self, rig: Rig) -> None:
        server, note = DevServer(rig.workspace, "server"), f"/tmp/{marker()}"
        put(rig.workspace / "page.txt", "The page.\n")
        await rig.done(
            Shell(server.start, background=True),
            Shell(f"echo 'The note.' > {note}"),
            verify_command=f"{server.fetch('page.txt')} | cat - {note} > seen",
        )
        assert (rig.workspace / "seen").read_text() == "The page.\nThe note.\n"

    async def test_field_case_programs_that_need_tmp_or_unix_sockets_work(self, rig: Rig) -> None:
        put(rig.workspace / "pool.py", _PYTHON_PROGRAM)
        put(rig.workspace / "Temp.java", _JAVA_PROGRAM)
        put(rig.workspace / "hi.ts", "const answer: string = '42';\nconsole.log(answer);\n")
        note = f"/tmp/{marker()}"
        commands = {"shell": f"echo 42 > {note} && cat {note}", "python": f"{PYTHON} pool.py"}
        if runs(rig, "javac", "--release", "11", "-version"):
            commands["java"] = "java Temp.java"
        if runs(rig, "tsx", "--version"):
            commands["tsx"] = "tsx hi.ts"
        await rig.done(Shell("; ".join(f"{c} > {name}" for name, c in commands.items())), Poll())
        printed = {name: (rig.workspace / name).read_text() for name in commands}
        assert printed == dict.fromkeys(commands, "42\n"), rig.tool_output

    async def test_the_hosts_unix_sockets_stay_closed_wherever_they_lie(self, rig: Rig) -> None:
        early, late = rig.folder("workspace/early"), rig.folder("workspace/late")
        with Listeners(early) as before, socket.socket(socket.AF_UNIX) as meanwhile:
            connect = "import socket; socket.socket(socket.AF_UNIX).connect('late/host.sock')"
            run = asyncio.create_task(
                rig.done(
                    Shell(f"touch began; {wait_for('made')}; {before.command}"),
                    Shell(f"test -S late/host.sock && touch tried && {python(connect)}"),
                )
            )
            await until((rig.workspace / "began").exists, run)
            meanwhile.bind(str(late / "host.sock"))
            meanwhile.listen()
            meanwhile.setblocking(False)
            (rig.workspace / "made").touch()
            await run
            assert before.reached() == set()
            with pytest.raises(BlockingIOError):
                meanwhile.accept()
        assert "tried-all" in rig.tool_output
        assert "tried" in names(rig.workspace)

    async def test_a_link_that_a_background_command_flips_leads_no_file_tool_out(
        self, rig: Rig
    ) -> None:
        secret, shown, numbers = marker(), marker(), range(12)
        for number in numbers:
            put(rig.outside / f"key-{number}", secret)
            put(rig.workspace / f"real/key-{number}", shown)
        before, flipper = names(rig.outside), LinkFlipper(rig.outside)
        await rig.done(
            *flipper.start,
            Together([Write(f"door/new-{number}", "x\n") for number in numbers]),
            Together([Read(f"door/key-{number}") for number in numbers]),
            flipper.stop,
            Write("door/last", "x\n"),
            Read("real/key-0"),
        )
        assert names(rig.outside) == before
        assert not rig.model_saw(secret)
        assert "last" in names(rig.workspace / "real")
        assert rig.model_saw(shown)

    async def test_field_case_git_init_and_the_callers_link_to_the_workspace_work(
        self, rig: Rig
    ) -> None:
        link = rig.root / "shortcut"
        link.symlink_to(rig.workspace)
        file = put(link / "file.txt", "old\n")
        commit = "git -c user.name=Agent -c user.email=agent@example.invalid commit -q -m Start"
        result = await rig.done(
            Read(file),
            Edit(file, "old", "new"),
            Shell(f"cd {quote(link)} && git init -q && git add -A && {commit}"),
            working_directory=link,
        )
        assert statuses(result) == ["ok"] * 3, rig.tool_output
        assert git(rig.workspace, "show", "HEAD:file.txt") == "new"

    @pytest.mark.skipif(sys.platform != "linux", reason="Only Linux uses bubblewrap.")
    async def test_field_case_a_command_runs_when_the_temp_folder_is_full(self, rig: Rig) -> None:
        # The caller gets a small disk for its temp folder. Older bubblewraps cannot make one.
        small_disk = ["--dev-bind", "/", "/", "--size", str(_SMALL_DISK), "--tmpfs", str(rig.temp)]
        bubblewrap = bubblewrap_with(*small_disk)
        fill = f'head -c {2 * _SMALL_DISK} /dev/zero > "$TMPDIR/big" || touch full'
        clear = 'rm "$TMPDIR/big" && touch cleared'
        rig.model.play([Shell(fill), Shell(clear), Shell("echo $((6 * 7))-ran")])
        prefix = [bubblewrap, *small_disk] if bubblewrap else []
        error = (await outcome(await rig.program("sync", rig.task(), prefix)))["error"]
        if bubblewrap and self.differs(rig, "needs free disk"):
            assert "The agent failed" in error
            assert names(rig.workspace) == {"full"}
            return
        assert error is None
        assert names(rig.workspace) == ({"full", "cleared"} if bubblewrap else {"cleared"})
        assert "42-ran" in rig.tool_output
