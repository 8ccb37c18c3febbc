"""Random changes to random trees: undo, apply and the diffs each reproduce them exactly."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from agent_runtime_kit import CheckpointError
from agent_runtime_kit._workspace.changes import artifacts
from tests.workspace.support import git, run, tree

PATHS = st.lists(
    st.sampled_from(["a", "b c", 'é"\n', os.fsdecode(b"\xff")]), min_size=1, max_size=3
)
CONTENTS = st.sampled_from(
    [
        b"",
        b"one\n",
        b"one\ntwo",
        b"\xef\xbb\xbfone\r\n\r\n",
        b"\0\1" * 99,
        b"caf\xe9\n",
        b"-- a\n\\",
    ]
)
STEPS = st.lists(
    st.tuples(
        st.sampled_from(["write", "write", "link", "folder", "remove", "chmod", "move"]),
        PATHS,
        PATHS,
        CONTENTS,
        st.sampled_from([0o700, 0o755, 0o711, 0o775]),
    ),
    max_size=7,
)
quick = settings(max_examples=40)


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def play(top, steps):
    for action, steps_down, other, content, mode in steps:
        path = top
        for name in steps_down:
            if path.is_symlink() or not path.is_dir():
                remove(path)
                path.mkdir()
            path /= name
        if action == "chmod":
            if os.path.lexists(path) and not path.is_symlink():
                path.chmod(mode)
        elif action == "move":
            with suppress(OSError):
                path.rename(top / other[0])
        else:
            remove(path)
            if action == "write":
                path.write_bytes(content)
            elif action == "link":
                path.symlink_to("/".join(other))
            elif action == "folder":
                path.mkdir()


def workspace(parent, steps, in_git):
    (work := Path(parent).resolve() / "work").mkdir()
    play(work, steps)
    if in_git:
        git(work, "init", "-q", "--template=")
        git(work, "add", "-A")
        os.utime(work / ".git/index") if (work / ".git/index").exists() else None
    return work


def as_git_sees(top):
    return {
        path: (mode[:5], int(mode, 8) & 0o100, content)
        for path, (mode, content) in tree(top).items()
        if content is not False
    }


@quick
@given(start=STEPS, steps=STEPS, in_git=st.booleans(), failing=st.integers(0, 5))
def test_an_undo_restores_all_or_nothing(start, steps, in_git, failing):
    with tempfile.TemporaryDirectory() as name:
        before = tree(work := workspace(name, start, in_git))
        with run(work) as (checkpoint, _):
            play(work, steps)
        after, calls, rename = tree(work), iter(range(10**6)), os.rename

        def unreliable(*arguments, **options):
            if options and next(calls) == failing:
                raise OSError("it broke")
            rename(*arguments, **options)

        try:
            with mock.patch("os.rename", unreliable):
                checkpoint.undo()
        except CheckpointError as error:
            assert "it broke" in str(error)
            assert tree(work) == after
            checkpoint.undo()
        assert tree(work) == before


@quick
@given(start=STEPS, steps=STEPS, in_git=st.booleans())
def test_an_apply_reproduces_the_copy_and_can_be_undone(start, steps, in_git):
    with tempfile.TemporaryDirectory() as name:
        before = tree(work := workspace(name, start, in_git))
        with run(work, isolated=True) as (checkpoint, copy):
            assert tree(copy) == before
            play(copy, steps)
            after = tree(copy)
        assert tree(work) == before
        checkpoint.apply()
        assert tree(work) == after
        checkpoint.undo()
        assert tree(work) == before


@settings(max_examples=60)
@given(start=STEPS, steps=STEPS, limit=st.sampled_from([1000, 1000, 5]))
def test_joined_diffs_reproduce_the_change_or_fail(start, steps, limit):
    with (
        tempfile.TemporaryDirectory() as name,
        mock.patch.object(artifacts, "MAX_DIFFED_FILE", limit),
    ):
        work = workspace(name, start, False)
        before = as_git_sees(other := shutil.copytree(work, work.with_name("o"), symlinks=True))
        with run(work) as (checkpoint, _):
            play(work, steps)
        joined = "".join(artifact.diff for artifact in checkpoint.artifacts())
        try:
            git(other, "apply", "--whitespace=nowarn", "--allow-empty", given=joined.encode())
        except subprocess.CalledProcessError:
            # Git itself cannot put a file where a folder was, or is.
            kinds = {
                (path, content is False)
                for top in (work, other)
                for path, (_, content) in tree(top).items()
            }
            assert "\nNo diff: " in joined or len(kinds) > len(dict(kinds))
            assert "\nNo diff: " not in joined or as_git_sees(other) == before
        else:
            assert as_git_sees(other) == as_git_sees(work)
