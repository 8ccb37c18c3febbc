import json
import os
import shutil
import time
from functools import partial
from pathlib import Path

import pytest

from agent_runtime_kit import Checkpoint, CheckpointError, Restored, WorkspaceConflictError
from agent_runtime_kit._sandbox.checkpoint_store import store_root
from agent_runtime_kit._workspace.changes import snapshot
from agent_runtime_kit._workspace.checkpoints import store
from tests.workspace.support import (
    begin,
    git,
    git_view,
    journaled,
    ran,
    repository,
    run,
    shell,
    tree,
    write,
)

FILES = {".gitignore": "*.log\nbuild/\n", "a": "1\n", "b": "2\n", "d/c": "3\n"}
UNSAVED = "echo staged >a; git add a; echo more >>a; echo new >n; git add -N n; echo x >x.log"
FORGET = "git reflog expire --expire=now --all; git gc -q --prune=now"


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENT_RUNTIME_CHECKPOINTS", str(tmp_path / "store"))
    return tmp_path / "work"


@pytest.fixture(params=["workspace-write", "full-access"])
def ran_with_access(request):
    """The first borrows from the real git folder, and the second from a spare of it."""
    return partial(ran, filesystem=request.param)


def state(folder):
    return tree(folder), git_view(folder)


@pytest.mark.parametrize("kind", ["repo", "sha256", "split", "subfolder", "worktree", "shallow"])
def test_files_index_and_refs_come_back_also_after_gc(work, tmp_path, kind, ran_with_access):
    files = {f"in/{name}": text for name, text in FILES.items()} if kind == "subfolder" else FILES
    first = tmp_path / "main" if kind in ("worktree", "shallow") else work
    repository(first, files, *["--object-format=sha256"] * (kind == "sha256"))
    shell(first, "git commit -q --allow-empty -m two; git tag -am old old; git pack-refs --all")
    if kind == "worktree":
        git(first, "worktree", "add", "-q", str(work))
    elif kind == "shallow":
        git(tmp_path, "clone", "-q", "--depth=1", first.as_uri(), str(work))
    work = work / "in" if kind == "subfolder" else work
    shell(work, f"echo mine >>b; git commit -qam mine; echo s >>b; git stash -q; {UNSAVED}")
    if kind == "split":
        git(work, "update-index", "--split-index")
    before = state(work)
    checkpoint = ran_with_access(
        work,
        "git reset -q --hard HEAD~; git clean -qfdx; git stash drop -q; git tag -d old >/dev/null;"
        "git switch -qc x/y; rm -r d; echo 9 >b; git stash -q; git commit -q --allow-empty -m its",
    )
    shell(work, FORGET)
    restored = checkpoint.undo()
    assert state(work) == before
    assert {"HEAD", "index", "refs/heads/x/y", "refs/tags/old"} <= set(restored.refs)
    shell(work, f"git fsck --no-dangling; git branch x; {FORGET}; git show :./a | grep -q staged")
    assert checkpoint.undo() == Restored()


@pytest.mark.parametrize("then", ["true", "git init -q; git add -A; git commit -qm anew"])
def test_destroyed_repositories_come_back(work, tmp_path, then):
    library = repository(tmp_path / "library", FILES)
    repository(work, FILES)
    git(work, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "module")
    repository(work / "clone", FILES)
    tops = [work, work / "module", work / "clone"]
    for top in tops:
        shell(top, UNSAVED)
    before = [state(top) for top in tops]
    restored = ran(work, f"rm -rf .git module clone d; {then}", filesystem="full-access").undo()
    assert [state(top) for top in tops] == before
    assert restored.not_restored == ()


def test_a_clone_that_the_sandbox_does_not_protect_comes_back(work):
    before = state(clone := repository(write(work, FILES) / "_deps/clone", FILES))
    ran(work, "rm -rf _deps").undo()
    assert state(clone) == before


def test_a_submodule_and_a_merge_in_progress_come_back(work, tmp_path, ran_with_access):
    library = repository(tmp_path / "library", FILES)
    repository(work, FILES)
    git(work, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "module")
    shell(work, "git commit -qm m; git switch -qc side; echo s >a; git commit -qam s")
    shell(work, "git switch -q -; echo m >a; git commit -qam m; ! git merge -q side >/dev/null")
    before = state(work), state(work / "module")
    script = "git merge --abort; cd module; echo 2 >a; git commit -qam its; cd ..; git add module"
    ran_with_access(work, script).undo()
    assert (state(work), state(work / "module")) == before
    shell(work, "git merge --abort")


def test_what_the_user_does_afterwards_is_kept_or_is_a_conflict(work, ran_with_access):
    repository(work, FILES)
    checkpoint = ran_with_access(
        work, "echo its >a; mkdir new; echo its >new/f; git add a; git branch its"
    )
    shell(work, "echo mine >b; git add b; echo mine >new/g; git branch mine; git status >/dev/null")
    good = state(work)
    shutil.copytree(work, work.with_name("saved"))
    shell(work, "echo mine >a; git add a; git commit -qm mine; git branch -f its; rm new/f")
    later = state(work)
    with pytest.raises(WorkspaceConflictError) as conflict:
        checkpoint.undo()
    assert conflict.value.paths == ("a", "refs/heads/its", "index: a")
    assert state(work) == later
    shutil.rmtree(work)
    assert state(work.with_name("saved").rename(work)) == good
    checkpoint.undo()
    assert git(work, "status", "-s") == b"M  b\n?? new/\n"
    assert git(work, "branch", "--list", "its", "mine") == b"  mine\n"


def test_a_branch_that_the_user_has_merged_is_a_conflict(work):
    before = state(repository(work, FILES))
    checkpoint = ran(work, "git switch -qc side; touch n; git add n; git commit -qm its")
    shell(work, "git switch -q -; git merge -q side")
    with pytest.raises(WorkspaceConflictError, match="HEAD"):
        checkpoint.undo()
    shell(work, "git reset -q --hard HEAD~")
    checkpoint.undo()
    assert state(work) == before


@pytest.mark.parametrize("inner", ["", "main"])
def test_a_worktree_of_a_bare_repository_gets_its_branch_back(work, tmp_path, inner):
    git(tmp_path, "clone", "-q", "--bare", str(repository(tmp_path / "from", FILES)), "work/.bare")
    shell(work, "echo gitdir: .bare >.git; git worktree add -q main $(git branch --show-current)")
    before = state(work / "main")
    checkpoint = ran(work / inner, f"cd '{work}/main'; echo 2 >a; git commit -qam its")
    assert len(checkpoint.artifacts()) == 1
    checkpoint.undo()
    assert state(work / "main") == before


def test_another_worktrees_branch_is_left_alone(work, tmp_path, ran_with_access):
    git(repository(work, FILES), "worktree", "add", "-q", str(tmp_path / "other"))
    ran_with_access(work, "rm a; git -C ../other commit -q --allow-empty -m theirs").undo()
    assert git(work, "log", "-1", "--format=%s", "other") == b"theirs\n"


@pytest.mark.parametrize("place", ["side", "build/side"])
def test_a_worktree_that_the_run_added_goes_with_its_branch(work, place, ran_with_access):
    git(repository(work, FILES), "worktree", "add", "-q", "users")
    before = state(work), git(work, "worktree", "list")
    script = f"git worktree add -q {place}; cd {place}; echo 2 >a; git commit -qam its"
    ran_with_access(work, script).undo()
    assert (state(work), git(work, "worktree", "list")) == before


def test_a_worktree_that_the_user_went_on_with_is_a_conflict(work):
    checkpoint = ran(repository(work, FILES), "git worktree add -q build/side")
    time.sleep(0.03)
    write(work, {"build/side/a": "mine"})
    with pytest.raises(WorkspaceConflictError, match="refs/heads/side"):
        checkpoint.undo()
    assert git(work / "build/side", "status", "-s") == b" M a\n"


def test_only_the_refs_that_the_sandbox_moved_are_the_runs(work):
    repository(work, FILES)
    with run(work) as (checkpoint, _):
        shell(work, "git branch its; git branch both; git branch users; git rm -q --cached a")
        first = git(work, "rev-parse", "HEAD").decode().strip()
        moves = [
            {"git_dir": str(work / ".git"), "ref": f"refs/heads/{name}", "old": None, "new": first}
            for name in ("its", "both")
        ]
        journal = "".join(f"{json.dumps(move)}\n" for move in moves) + '{"torn'
        (store_root() / checkpoint.id / "git.jsonl").write_text(journal)
        shell(work, "git branch -f both $(git commit-tree -m users HEAD^{tree})")
    with pytest.raises(WorkspaceConflictError, match="refs/heads/both"):
        checkpoint.undo()
    assert checkpoint.undo(force=True).refs == ("refs/heads/both", "refs/heads/its")


@pytest.mark.parametrize(
    ("setting", "attributes"),
    [
        ("core.autocrlf input", ""),
        ("filter.up.clean 'tr a-z A-Z'", "*.txt filter=up"),
        ("filter.up.clean 'tr a-z A-Z'", "[attr]loud filter=up\n*.txt loud"),
        ("core.safecrlf false", "* text=auto"),
    ],
)
def test_bytes_come_back_as_they_lay_and_no_filter_runs(work, setting, attributes):
    shell(write(work, {".gitattributes": attributes}), f"git init -q; git config {setting}")
    before = tree(repository(work, {"d/a.txt": "one\r\ntwo\n"}))
    run_it = f"touch {work}/ran"
    hooks = ("reference-transaction", "post-index-change")
    for hook in hooks:
        write(work, {f".git/hooks/{hook}": f"#!/bin/sh\n{run_it}\n"})
    with run(work) as (checkpoint, _), journaled(checkpoint):
        shell(work, "git rm -qr d; git commit -qm gone; chmod +x .git/hooks/*")
        for key in ("core.fsmonitor", "filter.up.clean", "filter.up.smudge"):
            git(work, "config", key, run_it)
    checkpoint.undo()
    assert tree(work) == before


def test_files_that_two_repositories_track_come_back(work):
    git(repository(work, FILES) / "d", "init", "-q")
    before = tree(work)
    ran(work, "rm d/c").undo()
    assert tree(work) == before


def test_nothing_is_written_through_a_link(work, tmp_path):
    outside = write(tmp_path / "outside", {"c": "theirs"})
    checkpoint = ran(write(work, FILES), "echo its >d/c")
    shell(work, f"rm -r d; ln -s {outside} d")
    with pytest.raises(WorkspaceConflictError):
        checkpoint.undo()
    checkpoint.undo(force=True)
    assert ((outside / "c").read_text(), (work / "d/c").read_text()) == ("theirs", "3\n")


def test_what_the_bound_leaves_out_is_named_and_never_removed(work, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_COPIED_FILE", 100)
    monkeypatch.setattr(snapshot, "MAX_IGNORED_FILE", 10)
    write(work, {**FILES, "big": "x" * 101, "big.log": "x" * 11, "build/data": "precious"})
    time.sleep(0.03)
    checkpoint = ran(work, "mv big moved; mv build kept; rm big.log a")
    assert checkpoint.left_out == ("big", "big.log")
    restored = checkpoint.undo()
    assert restored.files == ("a",)
    assert restored.not_restored == ("big", "big.log", "build", "kept/data", "moved")
    assert (work / "moved").exists() and (work / "kept/data").read_text() == "precious"


def test_an_ignored_folder_that_the_run_made_goes_unless_it_was_used_since(work):
    checkpoint = ran(write(work, FILES), "mkdir -p build d/build; touch build/f d/build/f")
    time.sleep(0.03)
    write(work, {"d/build/mine": ""})
    checkpoint.undo()
    assert not (work / "build").exists() and (work / "d/build/mine").exists()


def test_after_a_crash_what_changed_later_is_a_conflict(work):
    recording = begin(write(work, FILES))
    assert Checkpoint.latest(work).state == "running"
    recording.close()
    write(work, {"a": "later"})
    os.utime(recording.folder / "about.json", (0, time.time() - 5))
    checkpoint = Checkpoint.latest(work)
    assert checkpoint.state == "crashed"
    with pytest.raises(WorkspaceConflictError):
        checkpoint.undo()
    assert (checkpoint.undo(force=True).replaced / "a").read_text() == "later"


def test_a_damaged_checkpoint_changes_nothing(work):
    checkpoint = ran(write(work, FILES), "rm -r a b d")
    after, folder = tree(work), store_root() / checkpoint.id
    (folder / "end.bin").write_bytes((folder / "end.bin").read_bytes()[:-1])
    with pytest.raises(CheckpointError, match="content of d/c is missing or damaged"):
        checkpoint.undo()
    assert tree(work) == after
    (folder / "about.json").write_text('{"version": 2}')
    with pytest.raises(CheckpointError, match="format version 2"):
        Checkpoint.open(checkpoint.id)


def test_a_checkpoint_of_format_1_can_be_undone(work):
    folder = shutil.copytree(Path(__file__).with_name("stored_v1"), store_root() / ("1" * 16))
    about = json.loads((folder / "about.json").read_text()) | {"workspace": str(work)}
    (folder / "about.json").write_text(json.dumps(about))
    (write(work, {"a": "its\n"}) / "a").chmod(0o644)
    checkpoint = Checkpoint.open("1111")
    assert [artifact.change for artifact in checkpoint.artifacts()] == ["modified", "deleted"]
    checkpoint.undo()
    assert [(work / name).read_text() for name in ("a", "d/c")] == ["1\n", "3\n"]


def test_checkpoints_are_found_by_id_or_folder(work):
    first = ran(write(work, FILES), "rm a")
    attempt, idle = ran(work, "rm b", isolated=True), ran(work, "true")
    assert [found.id for found in Checkpoint.all(work)] == [idle.id, attempt.id, first.id]
    assert Checkpoint.latest(work).id == Checkpoint.open(first.id[:12]).id == first.id
    attempt.apply()
    assert Checkpoint.latest(work).id == attempt.id
    first.discard()
    for wrong, problem in [("../x", "not a checkpoint's id"), (first.id, "no checkpoint")]:
        with pytest.raises(CheckpointError, match=problem):
            Checkpoint.open(wrong)
    with pytest.raises(CheckpointError, match="not isolated"):
        idle.apply()


def test_the_last_run_is_the_one_that_wrote_last(work):
    first, second = (ran(write(work, FILES), f"touch {name}", isolated=True) for name in "xy")
    with pytest.raises(CheckpointError, match=f"{second.id} was isolated"):
        Checkpoint.latest(work)
    for attempt in (first, second, first):
        attempt.apply()
    assert Checkpoint.latest(work).id == second.id
    with run(work) as (outer, _):
        ran(work, "echo inner >a")
    assert Checkpoint.latest(work).id == outer.id
    with pytest.raises(CheckpointError, match=f"worked in {work}"):
        Checkpoint.latest(work / "d")


def test_a_workspace_that_has_moved_is_not_made_again(work):
    checkpoint = ran(write(work, FILES), "touch new", isolated=True)
    work.rename(work.with_name("moved"))
    with pytest.raises(CheckpointError, match="moved or deleted"):
        checkpoint.apply()
    assert not work.exists()


@pytest.mark.parametrize("edit", ["echo '*.log' >.gitignore", "echo '!build/' >d/.gitignore"])
def test_apply_brings_the_new_files_that_the_run_stopped_ignoring(work, edit):
    write(repository(work, FILES), {"build/old": "mine"})
    script = f"mkdir -p d/build/in; touch d/build/in/new d/build/x.log; {edit}"
    checkpoint = ran(work, script, isolated=True)
    assert checkpoint.apply().files[1:] == ("d/build/in/new",)


def test_the_store_is_private_and_bounded_in_age_and_size(work, monkeypatch):
    monkeypatch.setattr(store, "_PRUNE_AT_SIZE", 0)
    monkeypatch.setattr(store, "MAX_SIZE", 25_000)
    expired = ran(write(work, FILES), "true")
    os.utime(store_root() / expired.id, (0, time.time() - store.MAX_AGE - 1))
    (foreign := store_root() / "not ours").mkdir()
    os.utime(foreign, (0, 0))
    with run(work) as (running, _):
        large = [ran(write(work, {"f": os.urandom(10_000)}), "rm f") for _ in range(3)]
        assert {found.id for found in Checkpoint.all()} == {running.id, large[1].id, large[2].id}
    assert foreign.exists()
    assert {path.stat().st_mode & 0o777 for path in (store_root(), store_root() / running.id)} == {
        0o700
    }


def test_an_isolated_copy_has_no_hidden_file_and_its_ignored_changes_stay_behind(work):
    before = tree(write(repository(work, FILES | {"keys/k": "secret"}), {"build/out": "1"}))
    with run(work, isolated=True, hidden_paths=["keys"]) as (checkpoint, copy):
        assert tree(copy).keys() == before.keys() - {"keys", "keys/k"}
        assert (copy / "build/out").stat().st_mtime_ns == (work / "build/out").stat().st_mtime_ns
        shell(copy, "rm -r build; touch x.log; mkdir keys; echo 2 >a; chmod u+sx a")
    assert not copy.exists()
    assert checkpoint.undo() == Restored()
    assert checkpoint.apply().files == ("a",)
    assert tree(work) == before | {"a": ("0o100744", b"2\n")}
