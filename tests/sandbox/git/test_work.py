"""Ordinary git works inside, and what it does is in the real repository when the command ends."""

import json
import os
import shutil
from pathlib import Path

import pytest

from agent_runtime_kit._sandbox import proof
from agent_runtime_kit._sandbox.backends.base import Unconfined
from agent_runtime_kit._sandbox.git.program import Git
from tests.sandbox.git.support import assert_sound, refs, subjects, task, user
from tests.sandbox.support import boundary
from tests.sandbox.view.support import needs_bubblewrap, program, write

pytestmark = [pytest.mark.anyio, needs_bubblewrap]
LFS, PRE_COMMIT = shutil.which("git-lfs"), shutil.which("pre-commit")


@pytest.mark.parametrize(
    "shape",
    [
        "true",
        "git gc",
        "git update-index --split-index; git config core.splitIndex true",
        "git update-index --index-version 4; git config core.untrackedCache true; git status",
        "git config commit.gpgsign true; git config tag.gpgsign true",
    ],
)
async def test_commits_branches_tags_stashes_head_and_index_come_out(repo, shape):
    user(shape)
    config = Path(".git/config").read_text()
    async with task() as agent:
        await agent(
            "git config alias.st status; git remote add up /nowhere; git switch -c new;"
            "echo 3 > a; git commit -qam three; git tag -m v2 v2; git branch -m newer;"
            "echo x > b; git stash push -m theirs; echo c > c; git add c; git rm -q b;"
            "touch later; git add -N later"
        )
        assert user("git diff-files --name-only") == "later"
        assert user("git symbolic-ref HEAD") == "refs/heads/newer"
        assert user("git log -1 --format='%s %an' v2") == "three Agent"
        assert user("git stash list --format=%gs") == "On newer: theirs\nOn main: mine"
        assert user("git status -s") == await agent("git st -s") == "D  b\nA  c\n A later"
    assert (agent.record.metadata(), agent.record.problem) == ({}, None)
    assert Path(".git/config").read_text() == config
    assert_sound()


@pytest.mark.parametrize("option", ["--object-format=sha256", "--ref-format=reftable"])
async def test_the_first_commit_in_another_format(option):
    if user(f"git init -b main {option} || echo unknown") == "unknown":
        pytest.skip("This git is too old.")
    async with task() as agent:
        await agent(
            "touch a; git add a; git commit -qm one; echo x > a; git stash; git switch -c b"
        )
        user("git commit --allow-empty -m two")
        assert await agent("git log --format=%s") == "two\none"
    assert user("git branch --show-current; git stash list | wc -l; git status -s") == "b\n1"
    assert_sound()


async def test_the_users_identity_outranks_the_stand_in(repo, home):
    write(home / ".config/git/config", "[user]\nname = Ada\nemail = a@b\n")
    async with task() as agent:
        await agent("git commit --allow-empty -m three")
    assert user("git log -1 --format='%an %ae'") == "Ada a@b"


async def test_the_users_hooks_run_inside(repo):
    program(".git/hooks/pre-commit", "touch checked")
    program("scripts/after", "touch after")
    Path(".git/hooks/post-commit").symlink_to("../../scripts/after")
    async with task() as agent:
        await agent("git commit --allow-empty -m three; test -e checked -a -e after")


async def test_a_background_commands_commit_comes_out_at_the_end(repo):
    async with task() as agent:
        os.mkfifo("go"), os.mkfifo("done")
        await agent("(cat go; git commit --allow-empty -m late; echo > done) >/dev/null 2>&1 &")
        user("echo > go; cat done")
    assert subjects("-1") == ["late"]


@pytest.mark.parametrize("index_version", [2, 4])
async def test_adding_everything_neither_adds_nor_deletes_what_is_hidden(repo, index_version):
    user("mkdir secrets; echo s > secrets/key; echo s > key; git add .; git commit -m keys")
    user(f"git update-index --index-version {index_version}")
    write("loose.pem"), write(".env")
    async with task(hidden_paths=["secrets", "key", "*.pem"]) as agent:
        await agent("touch c; git add -A; git commit -m c; git reset --hard; git read-tree HEAD")
        await agent("touch d; git add -A; git commit -m d; echo x > a; git stash -u; git stash pop")
    assert user("git diff --name-status HEAD~2 HEAD") == "A\tc\nA\td"
    assert user("git ls-files -v | cut -c1 | sort -u") == "H"


@pytest.mark.parametrize("start", ["git init", "true"])
async def test_tracking_an_env_file_does_not_show_it_to_the_next_task(start):
    user(start)
    write(".env")
    async with task() as agent:
        blob = "$(git hash-object -w --stdin </dev/null)"
        await agent(
            f"git init; touch a; git add a; git update-index --add --cacheinfo 100644,{blob},.env"
        )
    async with task() as agent:
        assert "s3cret" not in await agent("cat .env", check=False)
    assert user("git ls-files") == "a"


async def test_a_linked_worktree_commits_and_leaves_the_main_one_alone(repo, tmp_path):
    user(f"git worktree add {tmp_path}/linked side; echo staged > a; git add a")
    async with task(tmp_path / "linked") as agent:
        assert "main" in await agent("! git switch main")
        await agent("echo more > s; git commit -qam more; git update-ref refs/heads/main HEAD")
        await agent("git checkout -q --ignore-other-worktrees main")
    assert subjects("-1 side") == ["more"] and subjects("-1 main") == ["two"]
    assert user("git status -s") == "M  a"
    assert user(f"cd {tmp_path}/linked; git branch --show-current; git status -s") == ""
    assert agent.record.kept_refs == ["refs/heads/main"]


async def test_another_worktree_in_the_workspace_is_closed_unless_it_is_named(repo):
    user("git worktree add .w/other side; echo unsaved > .w/other/s")
    async with task() as agent:
        assert await agent("git -C .w/other status -s") == "M s"
        await agent("git clean -ffdx || rm -rf .w || git update-ref refs/heads/side main")
    assert user("cd .w/other; cat s; git status -sb") == "unsaved\n## side\n M s"
    async with task(writable_paths=[".w/other"]) as agent:
        await agent("cd .w/other; git commit -qam saved")
    assert user("cd .w/other; git log -1 --format=%s; git status -s") == "saved"


async def test_a_worktree_inside_its_bare_repository(repo, tmp_path):
    user(f"git clone --bare . {tmp_path}/bare; git -C {tmp_path}/bare worktree add work main")
    async with task(tmp_path / "bare/work") as agent:
        await agent("echo 3 > a; git commit -qam three")
    assert user(f"cd {tmp_path}/bare/work; git log -1 --format=%s; git status -s") == "three"


async def test_the_agent_adds_and_removes_worktrees(repo):
    async with task() as agent:
        await agent("git worktree add -b one .w/one; git worktree add -b two .w/two")
        await agent("cd .w/one; echo 3 > a; git commit -qam three; touch c; git add c")
        await agent("git worktree remove .w/two; git branch -D two")
    assert user("cd .w/one; git log -1 --format=%s; git status -s") == "three\nA  c"
    assert user("ls .git/worktrees; git branch --list two") == "one"
    assert agent.record.metadata() == {}


@pytest.mark.parametrize("state", ["true", "git submodule update --init", "deinit"])
async def test_submodules(repo, tmp_path, state):
    user(
        f"cd {tmp_path}; mv workspace library; git init -b main app; cd app;"
        f"git submodule add file://{tmp_path}/library deps/lib; git commit -m start;"
        f"git clone . {tmp_path}/workspace"
    )
    os.chdir(tmp_path / "workspace")
    user(state.replace("deinit", "git submodule update --init; git submodule deinit --all"))
    async with task(readable_paths=[tmp_path / "library"]) as agent:
        await agent("git submodule update --init --depth 1")
        assert user("git status -s; cat deps/lib/a") == "2"
        await agent("cd deps/lib; echo 3 > a; git commit -qam three; cd -; git commit -qam bump")
        await agent("git checkout -q --recurse-submodules -B other")
    assert user("git status -s; git -C deps/lib log -1 --format=%s") == "three"
    assert subjects("-1") == ["bump"] and not agent.record.disarmed
    assert_sound(), assert_sound("deps/lib")


@pytest.mark.parametrize("option", ["--depth 1", "--filter blob:none --sparse"])
async def test_shallow_and_partial_clones(repo, tmp_path, option):
    user(
        "mkdir far; echo f > far/f; git add .; git commit -m far; "
        "git config uploadpack.allowFilter 1"
    )
    user(
        f"git clone {option} file://$PWD {tmp_path}/clone; "
        f"git -C {tmp_path}/clone sparse-checkout set --sparse-index near"
    )
    async with task(tmp_path / "clone") as agent:
        await agent("echo 3 > a; git commit -qam three")
    assert user(f"cd {tmp_path}/clone; git log -2 --format=%s; git status -s") == "three\nfar"
    assert_sound(tmp_path / "clone")


CONFLICT = "git switch side; echo other > a; git commit -am other; ! git {} main"


@pytest.mark.parametrize("verb", ["rebase", "rebase --apply", "merge", "cherry-pick"])
@pytest.mark.parametrize("starter", ["user", "agent"])
async def test_one_side_finishes_what_the_other_began(repo, verb, starter):
    finish = (
        f"git status -s | grep 'UU a'; echo both > a; git add a; git {verb.split()[0]} --continue"
    )
    async with task() as agent:
        if starter == "user":
            user(CONFLICT.format(verb))
            await agent(finish)
        else:
            await agent(CONFLICT.format(verb))
            user(finish)
        status = "On branch side\nnothing to commit, working tree clean"
        assert user("git status") == await agent("git status") == status
    assert user("git show side:a") == "both"
    assert_sound()


@pytest.mark.skipif(not (LFS or os.environ.get("CI")), reason="Install git-lfs.")
async def test_large_files(repo):
    user("git lfs install; git lfs track '*.bin'; echo old > a.bin; git add .; git commit -m old")
    user("touch -d yesterday a.bin")
    async with task(filesystem="read-only") as agent:
        assert await agent("git status -s") == ""
    async with task() as agent:
        assert await agent("rm a.bin; git checkout -q a.bin; cat a.bin") == "old"
        await agent("echo new > b.bin; git add .; git commit -qm new")
    assert user("git status -s; rm b.bin; git checkout -q b.bin; cat b.bin") == "new"
    assert user("git show HEAD:b.bin").startswith("version https://git-lfs")


async def test_a_submodule_from_a_clone_in_the_workspace_survives_rm(repo):
    user("git clone . vendor")
    async with task() as agent:
        await agent("git submodule add $PWD/vendor lib; git commit -qm lib")
        await agent("rm -rf .git", check=False)
    assert (
        user("git -C lib log -1 --format=%s%d; git status -s lib")
        == "two (HEAD -> main, origin/main)"
    )
    assert_sound("lib")


async def test_what_is_made_to_be_protected_is_not_in_gits_way(repo):
    user("git config core.hooksPath .githooks; git config include.path ../local")
    async with task() as agent:
        assert await agent("git clean -fd; git add -A; git status -s") == ""


@pytest.mark.skipif(not PRE_COMMIT, reason="Install pre-commit.")
async def test_pre_commit(repo):
    hook = "{id: a, name: a, entry: touch checked, language: system, pass_filenames: false}"
    write(".pre-commit-config.yaml", f"repos: [{{repo: local, hooks: [{hook}]}}]")
    user(f"{PRE_COMMIT} install; git add .; echo unstaged > b")
    async with task(readable_paths=[Path(PRE_COMMIT).parents[1]]) as agent:
        await agent("git commit -m three")
    assert user("git log -1 --format=%s; git status -s") == "three\n M b\n?? checked"


async def test_a_local_clone_outlives_the_task(repo):
    async with task() as agent:
        await agent("git clone -q . copy")
    assert user("git -C copy log -1 --format=%s") == "two"


async def test_a_sandbox_that_was_prepared_ahead_starts_from_the_present(repo):
    async with task() as agent:
        user("git commit --allow-empty -m three; git branch -D side; git config alias.st status")
        assert await agent("git log -1 --format=%s; git branch; git st -s") == "three\n* main"


async def test_a_command_that_changes_nothing_starts_no_git_on_the_host(repo, monkeypatch):
    async with task() as agent:
        await agent("git status; sleep 0.05")
        await agent("sleep 0.05")
        monkeypatch.setattr(Git, "run", None)
        assert await agent("git log -1 --format=%s; touch c") == "two"
        monkeypatch.undo()


async def test_each_change_is_in_the_journal(repo, tmp_path):
    old = user("git rev-parse HEAD")
    async with task() as agent:
        agent.record.journal = tmp_path / "journal"
        await agent("echo 3 > a; git commit -qam three; git switch -q --detach")
    new, folder = user("git rev-parse HEAD"), str(Path(".git").absolute())
    lines = list(map(json.loads, (tmp_path / "journal").read_text().splitlines()))
    assert [tuple(line.values()) for line in lines] == [
        (folder, "refs/heads/main", old, new),
        (folder, "HEAD", "ref: refs/heads/main", new),
        (folder, "index", None, None),
    ]


async def test_an_isolated_task_has_git_and_changes_no_repository(repo, tmp_path):
    shutil.copytree(".", tmp_path / "copy", ignore=shutil.ignore_patterns(".git"))
    before = refs()
    async with task(drawn=boundary().isolate(tmp_path / "copy")) as agent:
        assert (
            await agent("git status -s; echo 3 > a; git commit -qam three; git stash clear") == ""
        )
        assert await agent("git log -1 --format=%s") == "three"
    async with task(drawn=boundary().isolate(tmp_path / "copy")) as next_run:
        assert await next_run("git log -2 --format=%s; git status -s") == "three\ntwo"
    assert (refs(), user("git status -s")) == (before, "")


async def test_without_mounts_git_is_led_to_the_private_folder(repo, monkeypatch):
    """As on macOS. There the profile closes the real folder, which nothing does here."""

    async def no_mounts(boundary):
        return Unconfined()

    monkeypatch.setattr(proof, "backend_for", no_mounts)
    async with task() as agent:
        await agent("mkdir d; cd d; touch c; git add c; git config alias.st status; cd /")
        await agent(
            'here=$PWD; cd /; git -C "$here" -c a.b=c commit -qm three; cd "$here"; '
            "git branch -D side"
        )
        await agent(
            "git init -q d/inner; cd d/inner; git commit --allow-empty -qm inner; rm -rf .git"
        )
    assert subjects("-1") == ["three"] and user("git status -s") == ""
    assert agent.record.kept_refs == ["refs/heads/side"]
    assert "alias" not in Path(".git/config").read_text()
