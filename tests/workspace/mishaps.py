"""Runs as a program of its own: `python -m tests.workspace.mishaps CASE FOLDER`."""

import errno
import itertools
import os
import signal
import sys
from pathlib import Path

import pytest

from agent_runtime_kit import AgentTask, Checkpoint, CheckpointError, FakeAgentRuntime
from agent_runtime_kit._workspace.changes.walk import STAGING
from agent_runtime_kit.testing import Write
from tests.workspace.support import begin, git_view, ran, repository, run, shell, tree, write

FILES = {"a": "1\n", "b": "2\n", "d/c": "3\n", "e": "4\n"}
DAMAGE = (
    "echo its >a; rm -r b d e; echo its >d; mkdir e; echo its >e/f; git add -A; git commit -qm x"
)
EFFECTS = ("os.rename", "os.link", "os.mkdir", "os.rmdir", "os.remove", "os.chmod")


def is_killed_at(effect, work):
    """Do some work in a child, which gets SIGKILL just before its so-manyth effect on the disk."""
    if (child := os.fork()) == 0:
        count = itertools.count()

        def hook(event, _):
            if event in EFFECTS and next(count) == effect:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(hook)
        work()
        os._exit(0)
    status = os.waitpid(child, 0)[1]
    assert status in (0, signal.SIGKILL)
    return status != 0


def kill_during_the_run(top):
    before = tree(work := write(top / "work", FILES))

    def one_run():
        with run(work):
            write(work, {"a": "its\n"})

    for effect in itertools.count():
        was_killed = is_killed_at(effect, one_run)
        for checkpoint in Checkpoint.all(work):
            checkpoint.undo()
            checkpoint.discard()
        assert tree(work) == before
        if not was_killed:
            break
    return effect


def kill_during_the_undo(top):
    work = repository(top / "work", FILES)
    write(work, {"a": "unsaved\n"})
    before, refs = tree(work), git_view(work)
    for effect in itertools.count(step=3):
        checkpoint, after = ran(work, DAMAGE), tree(work)
        was_killed = is_killed_at(effect, checkpoint.undo)
        for path, now in tree(work).items():
            assert path.startswith(STAGING) or now in (before.get(path), after.get(path)), path
        assert (work / "a").exists()
        checkpoint.undo()
        assert (tree(work), git_view(work)) == (before, refs)
        if not was_killed:
            break
    return effect


def fill(folder):
    with pytest.raises(OSError) as full, (folder / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    assert full.value.errno == errno.ENOSPC
    return folder / "filler"


def full_disk(top):
    before = tree(work := write(top / "work", {"a": os.urandom(100_000), "b": "2\n"}))
    fake = FakeAgentRuntime(script=[Write("a", "")])
    filler = fill(top)
    for free in (0, 50_000):
        os.truncate(filler, filler.stat().st_size - free)
        result = fake.run_sync(AgentTask("Write.", working_directory=work))
        assert "No space left" in result.error and "checkpoint=False" in result.error
        assert (tree(work), list((top / "store").glob("*/*"))) == (before, [])
    filler.unlink()

    recording = begin(work)
    shell(work, "echo its | tee a b >/dev/null")
    after, filler = tree(work), fill(top)
    with pytest.raises(OSError, match="No space left"):
        recording.end()
    recording.close()
    refusals = 0
    while True:
        try:
            Checkpoint.latest(work).undo()
            break
        except CheckpointError as error:
            assert "No space left" in str(error) and tree(work) == after
            os.truncate(filler, filler.stat().st_size - 8192)
            refusals += 1
    assert tree(work) == before
    return refusals


def half_written(top):
    """Only the workspace's disk is full, so an undo makes room by moving the run's files out."""
    before = tree(work := write(top / "small", {"a": os.urandom(100_000), "d/b": "2\n"}))
    with run(work):
        fill(work)
        shell(work, "head -c 500000 /dev/zero >a || true")
    half = (work / "a").read_bytes()
    restored = Checkpoint.latest(work).undo()
    assert tree(work) == before and (restored.replaced / "a").read_bytes() == half

    checkpoint, _ = ran(work, "echo its >a; echo its >d/b"), fill(work)
    after = tree(work)
    with pytest.raises(CheckpointError, match=r"No space left.* Nothing was changed"):
        checkpoint.undo()
    assert tree(work) == after
    (work / "filler").unlink()
    checkpoint.undo()
    assert tree(work) == before
    return len(restored.files)


def closed_folders(top):
    """Root is not held up by modes, so this runs as an ordinary user."""
    if os.geteuid() == 0:
        ran(write(top / "warm", FILES), "rm a").undo()  # This user may not be able to import.
        os.environ["AGENT_RUNTIME_CHECKPOINTS"] = str(Path("ordinary/store").absolute())
        os.environ["HOME"] = str(top / "nowhere")
        (top := top / "ordinary").mkdir()
        os.chown(top, 65534, 65534)
        os.setgid(65534)
        os.setuid(65534)
    work = write(top / "work", FILES | {"fixed/f": "5\n"})
    (work / "fixed").chmod(0o555)
    before = tree(work)
    script = "chmod u+w fixed; echo 6 >fixed/f; chmod u-w fixed; rm d/c; mkdir -p n/m; touch n/m/f"
    restored = ran(work, f"{script}; chmod 500 n/m n; chmod 0 a d .").undo()
    assert (tree(work), restored.not_restored) == (before, ())
    return len(restored.files)


if __name__ == "__main__":
    os.chdir(folder := Path(sys.argv[2]))
    os.environ["AGENT_RUNTIME_CHECKPOINTS"] = str(folder / "store")
    print(globals()[sys.argv[1]](folder))
