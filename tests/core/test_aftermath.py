import subprocess

import pytest

from agent_runtime_kit import (
    AgentResult,
    AgentTask,
    Checkpoint,
    CheckpointError,
    FakeAgentRuntime,
    PermissionProfile,
    ToolKind,
)
from agent_runtime_kit._core.aftermath import (
    new_checkpoint_id,
    release_checkpoint,
    sharing_checkpoint,
)
from agent_runtime_kit._sandbox import borrowed
from agent_runtime_kit._workspace.changes import snapshot
from agent_runtime_kit._workspace.changes.diff import patch
from agent_runtime_kit._workspace.changes.masking import masked_diff
from agent_runtime_kit.adapter import Machine
from agent_runtime_kit.adapters.fake.machine import IdleMachine
from agent_runtime_kit.testing import Edit, Read, Reply, Shell, Write
from tests.workspace.support import git, repository, tree, write


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENT_RUNTIME_CHECKPOINTS", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture
def work(tmp_path, store):
    return write(tmp_path / "work", {"a": "one\n"})


def play(work, *steps, **fields):
    task = AgentTask("Work.", working_directory=work, task_id="task", **fields)
    return FakeAgentRuntime(script=steps).run_sync(task)


def test_the_fake_stores_a_checkpoint_only_when_it_writes(work, store):
    idle = play(work, Read("a"), Shell("rm a"))
    assert (idle.checkpoint_id, idle.undo().files, store.exists()) == (None, (), False)
    result = AgentResult.from_json(play(work, Edit("a", "one", "two")).to_json())
    assert (result.artifacts, result.undo().files) == ((), ("a",))
    assert (work / "a").read_text() == "one\n"


def test_a_checkpoint_that_no_tool_needed_stops_early_and_goes(work, store, monkeypatch):
    monkeypatch.setattr(IdleMachine, "checkpoint_delay", 0)
    monkeypatch.setattr(snapshot, "_COPIED_UNASKED", 0)
    write(work, {"b": "two\n"})
    assert play(work, Reply("Done.", delay=0.2)).untouched
    assert list(store.iterdir()) == []
    assert play(work, Write("b", "", delay=0.2)).undo().files == ("b",)


def test_verify_command_waits_for_the_checkpoint(work, monkeypatch):
    monkeypatch.setattr(IdleMachine, "may_write", lambda _, kind: kind is ToolKind.SHELL)
    assert play(work, verify_command="make").checkpoint_id


@pytest.mark.parametrize(
    "fields", [{"checkpoint": False}, {"permissions": PermissionProfile(filesystem="read-only")}]
)
def test_without_a_checkpoint_changes_are_listed_and_undo_is_refused(work, store, fields):
    result = play(work, Write("b", ""), track_changes=True, **fields)
    assert [artifact.path for artifact in result.artifacts] == ["b"] * (work / "b").exists()
    assert not store.exists()
    with pytest.raises(CheckpointError, match="no checkpoint to undo"):
        result.undo()


def test_a_file_that_the_bound_left_out_is_named(work, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_COPIED_FILE", 3)
    assert play(work, Write("b", "")).metadata["not_checkpointed"] == ["a"]


def test_a_full_access_task_checkpoints_neither_the_store_nor_the_home(work, tmp_path, monkeypatch):
    free = PermissionProfile(filesystem="full-access")
    assert play(tmp_path, Write("b", ""), permissions=free).undo().files == ("b",)
    monkeypatch.setenv("HOME", str(work))
    result = play(work, Write("b", ""), permissions=free)
    assert (result.metadata["not_checkpointed"], result.untouched) == (["."], False)


@pytest.mark.parametrize("fields", [{}, {"isolated": True}])
def test_runs_that_share_a_checkpoint_count_as_one(work, fields):
    before = tree(work)
    with sharing_checkpoint("task", new_checkpoint_id()) as shared:
        for step in (Write("b", "1"), Edit("b", "1", "2")):
            result = play(work, step, track_changes=True, **fields)
    release_checkpoint(shared)
    assert [artifact.diff.count("+2") for artifact in result.artifacts] == [1]
    assert Checkpoint.open(shared).artifacts() == result.artifacts
    if fields:
        assert tree(work) == before
        result.apply()
    assert (work / "b").read_text() == "2"
    result.undo()
    assert tree(work) == before


def test_only_large_ignored_folders_are_borrowed(work, tmp_path, monkeypatch):
    monkeypatch.setattr(borrowed, "MAX_COPIED_FOLDER", 5)
    repository(work, {".gitignore": "data/\nsmall/\n", "src/f": "123456"})
    write(work, {"data/deep/f": "123456", "small/f": "1"})
    machine = Machine()
    boundary = machine.isolate(machine.boundary(PermissionProfile(), work, ()), tmp_path / "copy")
    assert [path.name for path in boundary.stores if path.parent == work] == ["data"]


@pytest.mark.parametrize("content", [b"key=SECRET\n", b"\xff" * 300 + b"SECRET"])
def test_a_masked_diff_hides_the_secret_and_does_not_apply(tmp_path, content):
    diff = patch("f", None, (0o100644, content))
    assert masked_diff(diff, lambda text: text) == diff
    masked = masked_diff(diff, lambda text: text.replace("SECRET", "[redacted]"))
    assert "SECRET" not in masked and "literal" not in masked
    with pytest.raises(subprocess.CalledProcessError):
        git(tmp_path, "apply", given=(masked + patch("g", None, (0o100644, b"1\n"))).encode())
    assert list(tmp_path.iterdir()) == []
