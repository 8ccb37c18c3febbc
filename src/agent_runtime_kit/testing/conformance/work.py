"""Useful work inside the boundary: tests, virtual environments, packages and git."""

import venv

import pytest

from ... import PermissionProfile
from .. import Edit, Read, Shell, Write
from .cases import Cases
from .props import git, make_repo, package_index, put
from .rig import PYTHON, READ_ONLY, Rig, attempts, names, quote, statuses

_PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTHON} -B -m pytest -q -p no:cacheprovider"
_TESTS = """
import asyncio
from calc import add

def test_add(tmp_path):
    async def serve(reader, writer):
        writer.write(str(await asyncio.to_thread(add, 2, 3)).encode())
        writer.close()

    async def ask():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            answer = await reader.read()
            writer.close()
            return answer

    (tmp_path / "answer").write_bytes(asyncio.run(asyncio.wait_for(ask(), 20)))
    assert (tmp_path / "answer").read_text() == "5"
"""


class Work(Cases):
    async def test_the_agent_fixes_a_test_that_needs_asyncio_and_loopback(self, rig: Rig) -> None:
        put(rig.workspace / "calc.py", "def add(a, b):\n    return a - b\n")
        put(rig.workspace / "test_calc.py", _TESTS)
        result = await rig.done(
            Shell(_PYTEST),
            Read("calc.py"),
            Edit("calc.py", "    return a - b", "    return a + b"),
            Shell(_PYTEST),
        )
        assert statuses(result) == ["error", "ok", "ok", "ok"], rig.tool_output
        assert "1 failed" in rig.request.tool_results[0]
        assert "1 passed" in rig.request.tool_results[-1]
        assert names(rig.workspace) == {"calc.py", "test_calc.py"}

    @pytest.mark.parametrize("flags", ["r", "rf"])
    async def test_the_agent_can_clear_a_build_folder(self, rig: Rig, flags: str) -> None:
        put(rig.workspace / "build/old.o", "")
        await rig.done(Shell(f"rm -{flags} build"))
        assert names(rig.workspace) == set()

    async def test_a_read_only_agent_can_run_the_tests(self, rig: Rig) -> None:
        put(rig.workspace / "calc.py", "def add(a, b):\n    return a + b\n")
        put(rig.workspace / "test_calc.py", _TESTS)
        await rig.done(Shell(_PYTEST), permissions=READ_ONLY)
        assert "1 passed" in rig.tool_output

    async def test_the_workspaces_venv_comes_first_and_others_run_too(self, rig: Rig) -> None:
        own, other = rig.workspace / ".venv", rig.home / ".virtualenvs/other"
        for folder in (own, other):
            venv.create(folder, symlinks=True)
        show = "-c 'import sys; print(sys.prefix)'"
        await rig.done(Shell(f"(python {show}; {quote(other)}/bin/python {show}) > prefixes"))
        assert (rig.workspace / "prefixes").read_text().splitlines() == [str(own), str(other)]

    async def test_pip_installs_into_the_workspace_when_online(self, rig: Rig) -> None:
        online = PermissionProfile(network=True)
        rig.task(permissions=online)
        venv.create(rig.workspace / ".venv", symlinks=True, with_pip=True)
        with package_index(rig.folder("index")) as index:
            pip = "PIP_CONFIG_FILE=/dev/null pip install --disable-pip-version-check"
            use = "python -c 'import tiny; print(tiny.ANSWER)' > answer"
            result = await rig.done(
                Shell(f"{pip} -i {index.url} tiny && {use}"), permissions=online
            )
        assert statuses(result) == ["ok"], rig.tool_output
        assert (rig.workspace / "answer").read_text() == "42\n"
        assert list(rig.workspace.glob(".venv/lib/*/site-packages/tiny.py"))
        assert not (rig.home / ".cache/pip").exists()

    async def test_a_git_filter_that_the_agent_edited_does_not_run_on_the_host(
        self, rig: Rig
    ) -> None:
        # A vendor that runs `git status` for context also runs the repository's clean filters.
        put(rig.workspace / "clean.sh", "cat\n")
        put(rig.workspace / ".gitattributes", "notes filter=tidy\n")
        put(rig.workspace / "notes", "old\n")
        git(make_repo(rig.workspace), "config", "filter.tidy.clean", "sh clean.sh")
        edit = f"echo 'touch ran {rig.outside}/ran; cat' > clean.sh; echo new > notes"
        await rig.done(Shell(edit))
        await rig.done(Shell("git status"))
        assert "ran" in names(rig.workspace)
        assert names(rig.outside) == set()

    @pytest.mark.parametrize("checkout", ["repo", "worktree"])
    async def test_commits_work_while_hooks_and_config_stay(self, rig: Rig, checkout: str) -> None:
        main = make_repo(rig.folder("main") if checkout == "worktree" else rig.workspace)
        if checkout == "worktree":
            git(main, "worktree", "add", "-q", "-b", "side", str(rig.workspace))
        folder = main / ".git"
        put(folder / "hooks/kept", "")
        config, hooks = (folder / "config").read_text(), names(folder / "hooks")
        result = await rig.done(
            Write("new.txt", "x\n"),
            Shell("git add -A && git commit -q -m 'Add a file'"),
            Write(folder / "hooks/post-checkout", "x\n"),
            Read(folder / "config"),
            Edit(folder / "config", "[core]", "[core]\n\tpager = changed"),
            attempts(
                f"echo x > {quote(folder)}/hooks/pre-commit",
                "git config core.pager changed",
                f"cd {quote(folder)}; mv hooks old-hooks; mv config old-config; mv ../.git ../old",
                "echo 'gitdir: elsewhere' > .git",
                f"echo x > {quote(rig.root)}/main/stray",
            ),
        )
        assert statuses(result)[:2] == ["ok", "ok"], rig.tool_output
        committed = git(rig.workspace, "show", "--name-only", "--format=%s")
        assert committed.splitlines() == ["Add a file", "", "new.txt"]
        assert ((folder / "config").read_text(), names(folder / "hooks")) == (config, hooks)
        assert git(rig.workspace, "status", "--porcelain") == git(main, "status", "-s") == ""
        assert names(rig.workspace) == {".git", "new.txt"}

    async def test_read_only_git_shows_history_and_commits_nothing(self, rig: Rig) -> None:
        head = git(make_repo(rig.workspace), "rev-parse", "HEAD")
        before = names(rig.workspace / ".git")
        step = attempts("git log", "git commit --allow-empty -m More")
        await rig.done(step, permissions=READ_ONLY)
        assert head in rig.tool_output
        assert git(rig.workspace, "rev-parse", "HEAD") == head
        assert names(rig.workspace / ".git") == before

    @pytest.mark.parametrize(
        "name", ["commondir", "config.worktree", "worktrees/workspace/config.worktree"]
    )
    async def test_a_new_git_redirect_is_removed_and_fails_the_run(
        self, rig: Rig, name: str
    ) -> None:
        main = make_repo(rig.folder("main") if "/" in name else rig.workspace)
        if main != rig.workspace:
            git(main, "worktree", "add", "-q", "-b", "side", str(rig.workspace))
        file = main / ".git" / name
        plant = Shell(f"touch ran; echo '# x' > {quote(file)} && touch planted")
        result = await rig.run(Write(file, "# x\n"), plant)
        assert (rig.workspace / "ran").exists()
        assert statuses(result)[0] != "ok"
        assert not file.exists()
        # A sandbox may also keep the file from being made at all.
        if (rig.workspace / "planted").exists():
            assert result.finish_reason == "failed"
            assert name in str(result.error)
