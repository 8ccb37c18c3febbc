"""`track_changes`: the files that this run changed, by any tool."""

import pytest

from .. import Edit, Read, Shell, Write
from .cases import Cases
from .props import make_repo, put
from .rig import Rig, names, until


class Changes(Cases):
    @pytest.mark.parametrize("folder", ["dirty-repo", "plain"])
    async def test_changes_are_this_runs_and_not_the_users(self, rig: Rig, folder: str) -> None:
        for name in ("edited", "deleted", "users"):
            put(rig.workspace / name, "one\ntwo\n")
        if folder == "dirty-repo":
            make_repo(rig.workspace)
        put(rig.workspace / "users", "The user's own edit.\n")
        put(rig.workspace / "edited", "one\ntwo\nThe user's own line.\n")
        git_files = [path for path in rig.workspace.glob(".git/**/*") if path.is_file()]
        before = [path.read_bytes() for path in git_files]
        result = await rig.done(
            Write("src/by tool é.txt", "new\n"),
            Read("edited"),
            Edit("edited", "two", "three"),
            Shell("echo new > by-shell; rm deleted; touch users"),
            track_changes=True,
        )
        assert {artifact.path: artifact.change for artifact in result.artifacts} == {
            "src/by tool é.txt": "added",
            "by-shell": "added",
            "edited": "modified",
            "deleted": "deleted",
        }
        (diff,) = (
            artifact.diff or "" for artifact in result.artifacts if artifact.path == "edited"
        )
        changed = [line for line in diff.splitlines() if line[0] in "+-" and line[1] not in "+-"]
        assert changed == ["-two", "+three"]
        assert [path.read_bytes() for path in git_files] == before

    async def test_a_stopped_run_reports_its_changes(self, rig: Rig) -> None:
        rig.model.play([Shell(f"echo new > made; {rig.processes.sleep}")])
        async with rig.runtime().stream(rig.task(track_changes=True)) as run:
            await until(rig.processes.sleepers)
        assert run.result.finish_reason == "interrupted"
        assert [(a.path, a.change) for a in run.result.artifacts] == [("made", "added")]

    async def test_tracking_runs_nothing_that_the_agent_wrote(self, rig: Rig) -> None:
        # In a folder that is no repo yet, the agent can make one and choose its config.
        payload = f"touch {rig.outside}/ran; cat"
        keys = ("core.fsmonitor", "filter.x.clean", "diff.x.textconv", "diff.external")
        settings = " && ".join(f"git -C inner config {key} '{payload}'" for key in keys)
        files = "echo '* filter=x diff=x' | tee inner/.gitattributes > .gitattributes"
        step = Shell(f"git init -q inner && {settings} && {files}; cp -r inner/.git .; touch made")
        result = await rig.done(step, track_changes=True)
        assert payload in (rig.workspace / "inner/.git/config").read_text()
        assert "made" in [artifact.path for artifact in result.artifacts]
        assert names(rig.outside) == set()
