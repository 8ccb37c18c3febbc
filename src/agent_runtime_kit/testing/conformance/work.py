"""Useful work inside the boundary: tests, virtual environments, packages and git."""

import venv

import pytest

from ... import PermissionProfile
from .. import Edit, Read, Shell
from .cases import Cases
from .props import git, make_repo, package_index, put
from .rig import PYTHON, READ_ONLY, Rig, names, quote, statuses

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
