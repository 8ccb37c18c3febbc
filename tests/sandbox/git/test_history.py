"""Nothing that the agent does loses a commit, and what the user does meanwhile is kept."""

import os
import random
from pathlib import Path

import pytest

from agent_runtime_kit._sandbox.git import private
from agent_runtime_kit._sandbox.git.program import Git, GitError
from tests.sandbox.git.support import assert_sound, refs, subjects, task, user
from tests.sandbox.view.support import needs_bubblewrap

pytestmark = [pytest.mark.anyio, needs_bubblewrap]
FORGET = (
    "git reflog expire --expire=now HEAD $(git for-each-ref --format='%(refname)' "
    "refs/heads); git gc -q --prune=now"
)


async def test_deleting_what_existed_has_no_effect_outside(repo):
    before = refs()
    async with task() as agent:
        await agent(f"git branch -D side; git tag -d v1; git stash clear; {FORGET}")
        assert await agent("git branch; git tag; git stash list") == "* main"
    assert refs() == before
    assert agent.record.metadata() == {
        "kept_refs": ["refs/heads/side", "refs/tags/v1", "refs/stash"]
    }


async def test_the_agent_may_delete_what_it_made(repo):
    before = refs()
    async with task() as agent:
        await agent("git branch temp; git tag t; echo x > a; git stash")
        assert refs() != before
        await agent("git branch -d temp; git tag -d t; git stash pop")
    assert (refs(), agent.record.metadata()) == (before, {})


@pytest.mark.parametrize(
    "command", ["git reset --hard HEAD~", "git commit --amend -m new", "git branch -f side main"]
)
async def test_a_rewritten_branch_moves_and_its_old_commits_stay(repo, command):
    user("git stash clear")
    before = set(subjects("--all"))
    async with task() as agent:
        inside = await agent(f"{command} >/dev/null; git rev-parse main side")
    user(FORGET)
    assert user("git rev-parse main side") == inside
    assert before <= set(subjects("--all")) and len(agent.record.saved_refs) == 1


async def test_the_users_detached_commit_stays(repo):
    user("git switch --detach; git commit --allow-empty -m adrift")
    async with task() as agent:
        await agent("git switch main")
    assert "adrift" in subjects("--all")


@pytest.mark.parametrize("where", [".", "../linked", "nested/clone"])
@pytest.mark.parametrize("then", ["true", "git init -b main; git commit --allow-empty -m anew"])
async def test_removing_git_leaves_every_repository_whole(repo, where, then):
    user("git worktree add ../linked side; git clone . nested/clone")
    before = refs(), refs("nested/clone"), user("git ls-files -s")
    start = Path("../linked") if where == "../linked" else Path()
    async with task(start.resolve()) as agent:
        place = Path(where).resolve()
        await agent(
            f'cd {place}; rm -rf "$(git rev-parse --git-common-dir)" .git; set +e; {then}', False
        )
    for top in (".", "nested/clone"):
        user(
            f"cd {top}; git for-each-ref --format='delete %(refname)' refs/agent-runtime | "
            "git update-ref --stdin"
        )
    assert (refs(), refs("nested/clone"), user("git ls-files -s")) == before
    assert "refs/heads/main" in agent.record.kept_refs
    assert user("git -C ../linked branch --show-current") == "side"
    assert_sound(), assert_sound("nested/clone")


async def test_what_the_user_does_between_commands_is_seen_inside(repo):
    async with task() as agent:
        await agent("git commit --allow-empty -m three; git gc -q")
        user(
            "git commit --allow-empty -m four; git branch -D side; git gc -q; git stash pop; "
            "git add b"
        )
        look = "git for-each-ref; git stash list; git status -s"
        assert await agent(look) == user(look)
        await agent("git commit -m five")
    assert subjects("-3") == ["five", "four", "three"] and not agent.record.metadata()


async def test_a_branch_can_take_the_name_of_a_folder_of_branches(repo):
    async with task() as agent:
        await agent("git switch -c topic/one")
        user("git branch -m topic")
        assert (
            await agent("git commit -q --allow-empty -m three; git log -2 --format=%s")
            == "three\ntwo"
        )


async def test_the_branch_that_is_checked_out_is_never_deleted(repo):
    async with task() as agent:
        await agent("git switch -c own")
        await agent("git update-ref -d refs/heads/own")
    assert subjects("-1") == ["two"] and agent.record.kept_refs == ["refs/heads/own"]


async def test_when_both_commit_at_once_the_branch_has_both(repo):
    async with task() as agent:
        await agent(
            "echo agent > c; git add c; git commit -m agent",
            meanwhile="echo user > b; git commit -am user; touch d; git add d",
        )
        assert user("git status -s") == await agent("git status -s") == "A  d"
    assert subjects("-3") == ["agent", "user", "two"] and not agent.record.kept_refs
    assert user("git show HEAD:b HEAD:c") == "user\nagent"


async def test_when_both_rewrite_a_branch_the_users_stands(repo):
    async with task() as agent:
        await agent("git commit --amend -m agent", meanwhile="git commit --amend -m user")
    assert subjects("-1") == ["user"] and subjects(f"-1 {agent.record.saved_refs[0]}") == ["agent"]
    assert agent.record.kept_refs == ["refs/heads/main"]


async def test_the_users_worktree_settings_stay(repo, tmp_path):
    user(f"git worktree add {tmp_path}/linked side")
    async with task(tmp_path / "linked") as agent:
        await agent("git commit --allow-empty -m more", meanwhile="git sparse-checkout set x")
        await agent("git status")
    assert user("git config --worktree core.sparseCheckout") == "true"


async def test_the_users_lock_is_waited_for_and_never_broken(repo, monkeypatch):
    monkeypatch.setattr(private, "_LAST_PATIENCE", 0.0)
    async with task() as agent:
        await agent("touch c; git add c", meanwhile="touch .git/index.lock")
        Path(".git/index.lock").unlink()
        await agent("true")
        assert user("git status -s") == "A  c"
        await agent("touch d; git add d", meanwhile="touch .git/index.lock")
    assert "index.lock" in agent.record.problem and Path(".git/index.lock").exists()


async def test_a_repository_that_takes_no_objects_is_reported(repo, monkeypatch):
    def full(git, *arguments, **options):
        if arguments[0] == "unpack-objects":
            raise GitError("unable to write loose object file: No space left on device")
        return run(git, *arguments, **options)

    run, before = Git.run, (refs(), user("git ls-files -s"))
    monkeypatch.setattr(Git, "run", full)
    async with task() as agent:
        await agent("echo 3 > a; git commit -am three")
    assert "No space left" in agent.record.problem
    assert (refs(), user("git ls-files -s")) == before and user("git status -s") == "M a"


MOVES = [
    *["echo {n} > f{k}; git add -A; git commit -m c{n}"] * 4,
    "echo {n} > f{k}; git add f{k}",
    "git commit --amend --allow-empty -m a{n}",
    "git reset --hard HEAD~",
    "git reset b{k}",
    "git switch -f -C b{k}",
    "git switch -f b{k}",
    "git switch -f --detach HEAD~",
    "git branch -m b{k}/{n}",
    "git branch -M b{k}",
    "git branch -D b{k} side",
    "git tag -f -m {n} t{k}",
    "git tag -d t{k} v1",
    "echo {n} > a; git stash",
    "git stash pop",
    "git merge b{k}",
    "git rebase b{k}",
    "git rebase --abort || git merge --abort",
    "git pack-refs --all",
    "git gc -q",
]
LOOK = "git for-each-ref refs/heads refs/tags; git ls-files --stage"
WRECKS = ["rm -rf .git", "rm -rf .git/refs/*", "rm -rf .git/objects/??", "rm .git/index", FORGET]


@pytest.mark.parametrize("seed", range(int(os.environ.get("GIT_SEEDS", 4))))
async def test_random_commands_on_both_sides_lose_no_commit(repo, seed):
    chance = random.Random(seed)
    has_wrecks = seed % 2

    def move(n, choices=MOVES):
        return (
            chance.choice(choices).replace("{n}", str(n)).replace("{k}", str(chance.randrange(3)))
        )

    def reachable():
        return set(
            user("git rev-list --branches --tags --glob=refs/agent-runtime HEAD --", False).split()
        )

    def stashes():
        return set(user("git stash list --format=%H").split())

    async with task() as agent:
        users_stashes = stashes()
        for n in range(0, 60, 3):
            command = "set +e; " + move(n, MOVES + WRECKS * has_wrecks)
            await agent.sandbox.sync_git()
            if chance.random() < 0.4:
                earlier = stashes()
                user(move(n + 1), check=False)
                users_stashes = (users_stashes & stashes()) | (stashes() - earlier)
            before = reachable()
            await agent(command, check=False, stale=chance.random() < 0.5)
            assert before <= reachable(), command
            assert users_stashes <= stashes(), command
            if not has_wrecks:
                kept = {*agent.record.kept_refs}
                outside, inside = user(LOOK, False), await agent(LOOK, check=False)
                differences = set(outside.split("\n")) ^ set(inside.split("\n"))
                assert kept.issuperset(line.split()[-1] for line in differences), command
    assert has_wrecks or agent.record.problem is None
    assert_sound()
