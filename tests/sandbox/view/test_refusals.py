"""Workspaces and named paths that are refused. The fake refuses the same."""

import os
from pathlib import Path

import pytest

from agent_runtime_kit import AgentTask, PermissionProfile, UnsupportedTaskInputError, get_runtime
from tests.sandbox.view.support import write

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("home")]


async def run(workspace=None, **profile):
    task = AgentTask("Go", working_directory=workspace, permissions=PermissionProfile(**profile))
    async with get_runtime("fake") as runtime:
        return await runtime.run(task)


@pytest.mark.parametrize("workspace", [None, "~", "..", "/", "../link"])
async def test_the_home_and_its_parents_are_no_workspace(home, workspace, monkeypatch):
    (home.parent / "link").symlink_to(home)
    monkeypatch.chdir(home)
    with pytest.raises(UnsupportedTaskInputError, match="Name a project's folder"):
        await run(workspace)
    assert (await run(workspace, filesystem="full-access")).is_success


@pytest.mark.skipif(os.getuid() != 0, reason="Only root can give files away.")
@pytest.mark.parametrize("owned", [".", "file", ".."])
async def test_root_is_refused_a_checkout_that_it_could_not_use(owned):
    write("file")
    Path("..").chmod(0o750)
    os.chown(owned, 1001, 1001)
    with pytest.raises(UnsupportedTaskInputError, match=r"belongs to user 1001.*chown"):
        await run()


@pytest.mark.parametrize(
    ("path", "problem"),
    [("missing", "does not exist"), ("link", "leaves the workspace"), ("/dev/fd", "processes")],
)
async def test_a_readable_path_must_be_what_it_seems(home, path, problem):
    Path("link").symlink_to(home)
    with pytest.raises(UnsupportedTaskInputError, match=problem):
        await run(readable_paths=[path])
