import os
import random
import shutil
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_runtime_kit._workspace.changes import artifacts
from agent_runtime_kit._workspace.changes.diff import header, hunks
from tests.workspace.support import begin, git, repository, write

quick = settings(max_examples=60, derandomize=True, deadline=None)


@pytest.fixture
def take():
    with ExitStack() as stack:
        yield lambda *a, **k: stack.enter_context(closing(begin(*a, **k)))


def listed(before):
    before.end()
    return {artifact.path: artifact.change.value for artifact in before.artifacts()}


def diffs(before):
    before.end()
    return {artifact.path: artifact.diff for artifact in before.artifacts()}


@pytest.fixture
def work(tmp_path):
    return tmp_path / "work"


FILES = {"a.txt": "one\n", "dirty.txt": "old\n", "early.txt": "old\n", "sub/gone.txt": "bye\n"}


@pytest.fixture(params=["plain", "repo", "sha256", "split", "subfolder", "worktree", "nested"])
def workspace(request, work, tmp_path):
    match request.param:
        case "plain":
            write(work, FILES)
        case "repo":
            repository(work, FILES)
        case "sha256":
            repository(work, FILES, "--object-format=sha256")
        case "split":
            git(repository(work, FILES), "update-index", "--split-index", "--index-version=4")
        case "subfolder":
            repository(work, {f"in/{name}": text for name, text in FILES.items()} | {"out": ""})
            return work / "in"
        case "worktree":
            git(repository(tmp_path / "main", FILES), "worktree", "add", "-q", str(work))
        case "nested":
            repository(write(work, FILES) / "sub", {"gone.txt": "bye\n"})
    return work


def test_only_what_the_run_did_is_reported_and_the_diffs_apply(workspace, work, take, tmp_path):
    write(workspace, {"dirty.txt": "mine\n", "early.txt": "mine\n", "untracked.txt": "mine\n"})
    copy = shutil.copytree(work, tmp_path / "copy", ignore=shutil.ignore_patterns(".git"))
    git(copy, "init", "-q")
    copy /= workspace.relative_to(work)
    before = take(workspace)
    write(workspace, {"a.txt": "two\n", "dirty.txt": "mine\nits", 'n/é "x"\n': "hi\r\n", "e f": ""})
    write(workspace, {"early.txt": "mine\n"})
    (workspace / "sub/gone.txt").unlink()
    (workspace / "untracked.txt").chmod(0o755)
    assert listed(before) == {
        "a.txt": "modified",
        "dirty.txt": "modified",
        "e f": "added",
        'n/é "x"\n': "added",
        "sub/gone.txt": "deleted",
        "untracked.txt": "modified",
    }
    git(copy, "apply", "--whitespace=nowarn", given="".join(diffs(before).values()).encode())
    for name in ("a.txt", "dirty.txt", "e f", 'n/é "x"\n'):
        assert (copy / name).read_bytes() == (workspace / name).read_bytes()
    assert not (copy / "sub/gone.txt").exists()
    assert os.access(copy / "untracked.txt", os.X_OK)


def test_clean_files_are_not_copied_and_a_commit_hides_nothing(work, take):
    repository(work, {"a.txt": "line\n" * 100_000})
    before = take(work)
    assert sum(path.stat().st_size for path in before.folder.glob("*.*")) < 10_000
    write(work, {"a.txt": "line\n" * 100_000 + "end\n"})
    git(work, "commit", "-qam", "agent")
    assert diffs(before)["a.txt"].endswith(" line\n+end\n")


def test_gits_own_files_are_left_alone(work, take):
    def state():
        return {p: (p.lstat().st_mtime_ns, p.lstat().st_size) for p in (work / ".git").rglob("*")}

    repository(work, FILES)
    untouched, before = state(), take(work)
    write(work, {"a.txt": "two\n", "new.txt": "new\n"})
    assert len(listed(before)) == 2
    assert state() == untouched


def test_nothing_in_the_workspace_gets_to_run(work, take, tmp_path, monkeypatch):
    repository(work, FILES)
    repository(work / "inner", FILES)
    write(work, {"bin/git": f"#!/bin/sh\ntouch {tmp_path}/ran\n"})
    (script := work / "bin/git").chmod(0o755)
    config = f"[core]\nfsmonitor = {script}\nhooksPath = {script.parent}\npager = {script}\n"
    config += f'[filter "x"]\nclean = {script}\n[diff "x"]\ntextconv = {script}\n'
    for top in (work, work / "inner"):
        write(top, {".git/config": config, ".gitattributes": "* diff=x\n"})
    monkeypatch.setenv("PATH", f"{script.parent}:{os.environ['PATH']}")
    before = take(work)
    write(work, {".gitattributes": "* filter=x diff=x\n", "a.txt": "2\n", "inner/a.txt": "2\n"})
    found = diffs(before)
    assert found["a.txt"].endswith("-one\n+2\n") and found["inner/a.txt"].endswith("-one\n+2\n")
    assert not (tmp_path / "ran").exists()


def test_a_file_is_left_out_only_if_it_was_ignored_before_and_after(work, take):
    repository(work, {".gitignore": "*.log\nbuild/\n", "build/kept": "1\n", "a.txt": "1\n"})
    write(work, {"old.log": "", "build/junk": ""})
    before = take(work)
    write(work, {".gitignore": "*.txt\n", ".git/info/exclude": "*\n", "d/.gitignore": "*\n"})
    write(work, {"a.txt": "2\n", "b.txt": "", "new.log": "", "build/kept": "2\n", "build/x": ""})
    git(work / "d", "init", "-q")
    names = [".gitignore", "a.txt", "b.txt", "build/kept", "d/.gitignore", "new.log"]
    assert list(listed(before)) == names


def test_a_workspace_that_the_repository_ignores_is_still_tracked(work, take):
    repository(work, {".gitignore": "*\n"})
    before = take(write(work / "scratch", {"a": ""}))
    write(work / "scratch", {"b": ""})
    assert listed(before) == {"b": "added"}


def test_hidden_paths_are_not_read_and_links_not_followed(work, take, tmp_path):
    outside = write(tmp_path / "outside", {"gone.txt": "SECRET\n"})
    repository(work, {**FILES, ".env": "SECRET\n", "keys/k": "SECRET\n"})
    before = take(work, hidden_paths=[".env", "keys"])
    write(work, {".env": "SECRET 2\n", "keys/new": "SECRET\n"})
    shutil.rmtree(work / "sub")
    (work / "sub").symlink_to(outside)
    (work / "a.txt").unlink()
    (work / "a.txt").symlink_to(".env")
    os.mkfifo(work / "pipe")
    assert listed(before) == {"a.txt": "modified", "sub": "added", "sub/gone.txt": "deleted"}
    assert "SECRET" not in "".join(diffs(before).values())


def test_an_edit_that_keeps_size_and_time_is_seen(work, take):
    status = (repository(work, FILES) / "a.txt").stat()
    before = take(work)
    write(work, {"a.txt": "two\n"})
    os.utime(work / "a.txt", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert listed(before) == {"a.txt": "modified"}


@pytest.mark.parametrize("attributes", ["*.txt text eol=crlf\n", "*.txt filter=upper\n"])
def test_a_file_that_git_converts_is_compared_as_it_lay(work, take, attributes):
    git(write(work, {".gitattributes": attributes}), "init", "-q")
    git(work, "config", "filter.upper.clean", "tr a-z A-Z")
    before = take(repository(work, {"a.txt": "one\r\n"}))
    write(work, {"a.txt": "one\r\ntwo\r\n"})
    assert diffs(before)["a.txt"].endswith(" one\r\n+two\r\n")


def test_a_missing_diff_says_why(work, take, monkeypatch):
    monkeypatch.setattr(artifacts, "MAX_DIFFED_TOTAL", 100)
    repository(work, {"lost": "1\n"})
    write(work, {"same": b"\0a", "big": "x" * 3_000_000, "z": "1\n"})
    before = take(work)
    for objects in (work / ".git", *before.folder.glob("spare-*")):
        shutil.rmtree(objects)
    write(work, {"same": b"\0a", "big": "y" * 3_000_000, "lost": "2\n"})
    write(work, {"more": "x" * 99, "z": "2\n", "d/" * 210 + "f": "", os.fsdecode(b"\xff"): ""})
    assert {path[:4]: diff.splitlines()[-1] for path, diff in diffs(before).items()} == {
        r"\xff": "new file mode 100644",
        "big": "No diff: the file is larger than 2,000,000 bytes "
        "(3,000,000 bytes -> 3,000,000 bytes).",
        "d/d/": "No diff: this folder cannot be read, or lies too deep (none -> 0 bytes).",
        "lost": "No diff: the content is not available (2 bytes -> 2 bytes).",
        "more": "No diff: the changed files are larger than 100 bytes in all (none -> 99 bytes).",
        "z": "+2",
    }


def test_a_removed_workspace_is_all_deleted(work, take):
    before = take(write(work, FILES))
    shutil.rmtree(work)
    assert listed(before) == dict.fromkeys(FILES, "deleted")


STEPS = st.sampled_from(["a", "b", "*", "**", "?", "a*", "*.c", "[^a]", "[[:alpha:]]", r"\#", "b "])
RULES = st.builds(
    lambda start, steps, end: start + "/".join(steps) + end,
    st.sampled_from(["", "", "/", "!", "!/"]),
    st.lists(STEPS, min_size=1, max_size=3),
    st.sampled_from(["", "", "/", "\r"]),
)
TREE = ["b", "#", "x.c", "a/#", "a/x.c", "a/b/a", "a/b/x.c", "a/a/b/b", "ab/b", "ab/a/x.c"]


@quick
@given(outer=st.lists(RULES, max_size=4), inner=st.lists(RULES, max_size=2))
def test_ignore_rules_mean_what_they_mean_to_git(outer, inner):
    with tempfile.TemporaryDirectory() as name:
        work = Path(name).resolve() / "work"
        write(work, {".gitignore": "\n".join(outer), "a/.gitignore": "\n".join(inner)})
        git(work, "init", "-q", "--template=")
        before = begin(work)
        before.close()
        write(work, dict.fromkeys(TREE, ""))
        seen = git(work, "ls-files", "--others", "--exclude-standard").decode().split()
        assert set(listed(before)) == set(seen) & set(TREE)


@quick
@given(seed=st.integers(), length=st.sampled_from([3, 30, 900]), kinds=st.sampled_from([2, 2000]))
def test_any_diff_applies(seed, length, kinds):
    chance = random.Random(seed)
    old = [b"%d\n" % chance.randrange(kinds) for _ in range(length)]
    new = [*old, b"end"]
    for _ in range(6):
        at, source = chance.randrange(length), chance.randrange(length)
        new[at : at + chance.randrange(9)] = old[source : source + chance.randrange(9)]
    old, new = b"".join(old), b"".join(new) + b"."
    with tempfile.TemporaryDirectory() as name:
        folder = write(Path(name), {"f": old})
        git(
            folder, "apply", given=(header("f", 0o100644, 0o100644) + hunks("f", old, new)).encode()
        )
        assert (folder / "f").read_bytes() == new


def test_a_large_file_with_many_edits_gets_a_tight_diff():
    old = [b"%d\n" % n for n in range(100_000)]
    new = [line if n % 2 else b"x" + line for n, line in enumerate(old)]
    assert hunks("f", b"".join(old), b"".join(new)).count("\n-") == 50_000
