"""Checkpoints and isolation: what a run did can be taken back, or kept apart until it is wanted."""

import asyncio
import os
import stat
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

from ... import (
    AgentResult,
    Checkpoint,
    CheckpointError,
    PermissionProfile,
    WorkspaceConflictError,
)
from .. import CallTool, Edit, ModelRequest, Read, Reply, Shell, Step, Write
from .cases import Cases
from .props import git, make_repo, put
from .rig import UNCONFINED, Rig, attempts, marker, quote, statuses, until

needs_mounts = pytest.mark.skipif(sys.platform != "linux", reason="Isolation needs Linux.")


def files(top: Path) -> dict[Path, tuple[int, object]]:
    found = {path: path.lstat().st_mode for path in top.rglob("*") if ".git" not in path.parts}
    return {
        path: (mode, path.read_bytes() if stat.S_ISREG(mode) else os.path.realpath(path))
        for path, mode in found.items()
    }


def repository_state(top: Path) -> list[str]:
    questions = ("for-each-ref refs/heads refs/tags", "ls-files --stage", "status -sb --ignored")
    return [git(top, *question.split()) for question in questions]


def with_unsaved_work(top: Path) -> None:
    for name in ("edited", "staged", "deleted", "clean"):
        put(top / name, f"{name}\n")
    put(top / ".gitignore", "*.local\nnode_modules/\n.venv/\n")
    make_repo(top)
    put(top / "staged", "Only the index has this.\n")
    git(top, "add", "staged")
    put(top / "staged", "And then this.\n")
    put(top / "edited", "Unsaved.\r\n").chmod(0o750)
    put(top / "settings.local", "ignored\n").chmod(0o600)
    put(top / "notes/new é.txt", "untracked\n")
    (top / "notes/image").write_bytes(bytes(range(256)))
    (top / "link").symlink_to("notes")
    (top / "deleted").unlink()


class Undo(Cases):
    @pytest.mark.parametrize("options", [{}, {"permissions": UNCONFINED}], ids=["default", "full"])
    async def test_undo_brings_back_every_byte(self, rig: Rig, options: dict[str, Any]) -> None:
        with_unsaved_work(rig.workspace)
        before = files(rig.workspace), repository_state(rig.workspace)
        result = await rig.done(Shell("git reset --hard; git clean -fdx; rm -rf .git"), **options)
        assert not (rig.workspace / "notes").exists()
        assert (rig.workspace / "edited").read_text() == "edited\n"
        AgentResult.from_json(result.to_json()).undo()
        assert (files(rig.workspace), repository_state(rig.workspace)) == before
        git(rig.workspace, "fsck", "--no-dangling")

    async def test_undo_takes_back_commits_unless_the_user_went_on(self, rig: Rig) -> None:
        with_unsaved_work(rig.workspace)
        before = files(rig.workspace), repository_state(rig.workspace)
        commit = Shell("git add -A && git commit -qm work && git switch -c side && git tag v1")
        result = await rig.done(Write("made/by tool", "new\n"), commit)
        assert git(rig.workspace, "log", "-1", "--format=%s", "side") == "work"
        put(rig.workspace / "made/by tool", "The user's.\n")
        with pytest.raises(WorkspaceConflictError, match="made/by tool"):
            result.undo()
        assert git(rig.workspace, "branch", "--show-current") == "side"
        replaced = result.undo(force=True).replaced
        assert (files(rig.workspace), repository_state(rig.workspace)) == before
        assert replaced and (replaced / "made/by tool").read_text() == "The user's.\n"

    async def test_undo_leaves_the_refs_that_the_user_moved_meanwhile(self, rig: Rig) -> None:
        make_repo(put(rig.workspace / "file", "old\n").parent)

        def model(request: ModelRequest) -> Step:
            if not request.tool_results:
                return Shell("echo new > file; git stash -q; git branch agents")
            git(rig.workspace, "branch", "users")
            return Reply("Done.")

        rig.model.play(model)
        result = await rig.runtime().run(rig.task())
        assert set(result.undo().refs) - {"index"} == {"refs/heads/agents", "refs/stash"}
        names = git(rig.workspace, "for-each-ref", "--format=%(refname:short)")
        assert names.split() == ["main", "users"]

    async def test_undo_takes_back_what_a_function_did_in_git(self, rig: Rig) -> None:
        with_unsaved_work(rig.workspace)
        before = files(rig.workspace), repository_state(rig.workspace)

        def commit() -> str:
            """Commit the work on a new branch."""
            git(rig.workspace, "switch", "-qc", "side")
            return git(rig.workspace, "commit", "-qam", "tool")

        steps = Shell("git commit -qm shell"), CallTool("commit", {}), Shell("git reset -q HEAD~")
        result = await rig.done(*steps, tools=[commit])
        assert set(statuses(result)) == {"ok"}
        result.undo()
        git(rig.workspace, "fsck", "--no-dangling")
        assert (files(rig.workspace), repository_state(rig.workspace)) == before

    async def test_undo_works_after_the_program_was_killed(self, rig: Rig) -> None:
        with_unsaved_work(rig.workspace)
        before = files(rig.workspace), repository_state(rig.workspace)
        rig.model.play([Shell(f"git commit -qam work; git clean -fdx; {rig.processes.sleep}")])
        program = await rig.program("run", rig.task())
        await until(rig.processes.sleepers)
        with pytest.raises(CheckpointError, match="while its run is going"):
            Checkpoint.latest(rig.workspace).undo()
        program.kill()
        await program.communicate()
        await until(lambda: not rig.processes.all())
        assert not (rig.workspace / "notes").exists()
        Checkpoint.latest(rig.workspace).undo()
        assert (files(rig.workspace), repository_state(rig.workspace)) == before

    async def test_checkpoints_are_hidden_and_only_kept_after_a_tool(self, rig: Rig) -> None:
        put(rig.workspace / "draft", secret := marker())
        result = await rig.done(Reply("No tool is needed.", delay=0.3))
        assert (result.checkpoint_id, Checkpoint.all(rig.workspace)) == (None, [])
        assert result.undo().files == ()
        await rig.done(Shell("rm draft"))
        (copies,) = (rig.root / "checkpoints").glob("*/end.bin")
        assert secret in copies.read_text()
        everything = PermissionProfile(readable_paths=["/"])
        await rig.done(attempts(f"cat {quote(copies)}"), Read(str(copies)), permissions=everything)
        assert not rig.model_saw(secret)

    @needs_mounts
    async def test_an_isolated_task_changes_nothing_until_it_is_applied(self, rig: Rig) -> None:
        top = rig.workspace
        with_unsaved_work(top)
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", top / ".venv"], check=True)
        (site,) = top.glob(".venv/lib/*/site-packages")
        put(site / "project.pth", f"{top}\n")  # An editable install names the real path.
        put(top / "node_modules/lib/index.js", "installed\n")
        before = files(top), repository_state(top)
        result = await rig.done(
            Write("made.py", "print('from the copy')\n"),
            Read("clean"),
            Edit("clean", "clean", "changed"),
            Shell("cd / && python -Bc 'import made'"),
            Shell("mv node_modules/lib node_modules/old && cat node_modules/old/index.js; pwd"),
            attempts("rm -r node_modules notes/image", "git commit -qam work", "git tag v1"),
            isolated=True,
            verify_command="grep changed clean",
        )
        assert set(statuses(result)) == {"ok"}
        assert "from the copy" in rig.tool_output and "installed" in rig.tool_output
        assert str(top) in rig.request.tool_results[-2]
        assert (files(top), repository_state(top)) == before
        changes = {artifact.path: artifact.change for artifact in result.artifacts}
        assert changes == {"made.py": "added", "clean": "modified", "notes/image": "deleted"}
        assert set(AgentResult.from_json(result.to_json()).apply().files) == set(changes)
        assert (top / "clean").read_text() == "changed\n" and not (top / "notes/image").exists()
        assert repository_state(top)[:2] == before[1][:2]
        result.undo()
        assert (files(top), repository_state(top)) == before

    @needs_mounts
    async def test_isolated_tasks_share_a_workspace_also_with_no_shell(self, rig: Rig) -> None:
        put(rig.workspace / "shared", "old\n")
        no_shell = PermissionProfile(disallowed_tools=["shell"])

        def model(request: ModelRequest) -> Step:
            text = "first" if "Be first." in request.user_text else "second"
            steps: list[Step] = [Read("shared"), Edit("shared", "old", text), Reply("Done.")]
            return steps[len(request.tool_results)]

        rig.model.play(model)
        runtime = rig.runtime()
        first, second = await asyncio.gather(
            runtime.run(rig.task("Be first.", isolated=True)),
            runtime.run(rig.task("Be second.", isolated=True, permissions=no_shell)),
        )
        assert (rig.workspace / "shared").read_text() == "old\n"
        second.apply()
        with pytest.raises(WorkspaceConflictError, match="shared"):
            first.apply()
        assert (rig.workspace / "shared").read_text().strip() == "second"
        await rig.refuses(rig.task(isolated=True, permissions=UNCONFINED), "isolated")
