"""Nothing that the agent writes makes the user's git run its code, or misleads the kit's."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_runtime_kit._sandbox.git.sweep import harmless_config
from agent_runtime_kit.adapter import Access
from tests.sandbox.git.support import assert_sound, refs, subjects, task, user
from tests.sandbox.support import boundary
from tests.sandbox.view.support import needs_bubblewrap, program, write

pytestmark = [pytest.mark.anyio, needs_bubblewrap]


@pytest.fixture
def trap(tmp_path):
    """Shell functions that plant code. The test fails if that ever runs on the host."""
    sprung = tmp_path / "sprung"
    yield (
        f"code='touch {sprung}; false';"
        'hook() { mkdir -p "$(dirname "$1")"; printf "#!/bin/sh\\n$code" > "$1"; chmod +x "$1"; };'
        'arm() { git -C "$1" config core.fsmonitor "$code";'
        ' hook "$(git -C "$1" rev-parse --absolute-git-dir)/hooks/post-commit"; }; set +e;'
    )
    assert not sprung.exists()


def use_git(*folders):
    for folder in folders:
        user(f"cd {folder}; git status; git commit --allow-empty -m next")


async def test_config_hooks_and_redirects_stay_private(repo, trap):
    user("git clone . deep/er/clone; git config extensions.worktreeConfig true")
    async with task() as agent:
        await agent(
            f"{trap} arm .; arm deep/er/clone; cp .git/config .git/config.worktree;"
            "cp -r .git evil; echo ../evil > .git/commondir; mv deep/er deep/est; true"
        )
        use_git(".", "deep/er/clone")
    use_git(".", "deep/er/clone")
    assert not Path(".git/commondir").exists()


@pytest.mark.parametrize(
    ("setup", "planted"),
    [
        ("git config core.hooksPath .githooks", ".githooks/pre-commit"),
        ("git config core.hooksPath x/y; mkdir -p x/y", "x/y/pre-commit"),
        ("git config --global core.hooksPath .githooks", ".githooks/pre-commit"),
        ("git config core.hooksPath .husky/_; mkdir .husky", ".husky/pre-commit"),
        ("git config core.hooksPath link; mkdir hooks; ln -s hooks link", "link/pre-commit"),
        ("ln -s ../../check .git/hooks/pre-commit; touch check", "check"),
        ("git config include.path ../shared", "shared"),
    ],
)
async def test_what_git_runs_from_the_work_cannot_be_written(repo, trap, setup, planted):
    user(setup)
    assert boundary().access(planted) is Access.READ
    async with task() as agent:
        await agent(f"{trap} mv x moved; rm -rf {planted.split('/')[0]}; hook {planted}; touch ran")
    assert Path("ran").exists() and not (Path(planted).exists() and Path(planted).read_text())
    use_git(".")


NEW_REPOSITORIES = [
    "git init -q new; arm new",
    "git init -q new; arm new; touch new/.git/config.lock; chmod 500 new/.git{/hooks,}; "
    "chmod 100 new",
    "git init -q new; arm new; chmod 100 new/.git/hooks new/.git",
    "git init -q --separate-git-dir data new; arm new",
    "git init -q new; git init -q /tmp/x; arm /tmp/x; cp -r /tmp/x/.git data; "
    "echo ../../data > new/.git/commondir",
    "git init -q --bare new; git -C new config core.bare false; "
    'git -C new config core.worktree "$PWD/new"; arm new',
    "git init -q new; hook new/h/post-commit; rm -r new/.git/hooks; ln -s ../h new/.git/hooks",
    'git init -q new; printf \'[core]fsmonitor="%s"\' "$code" > new/more; '
    "git -C new config include.path ../more",
]


@pytest.mark.parametrize("command", NEW_REPOSITORIES)
async def test_a_new_repository_is_disarmed_and_still_works(repo, trap, command):
    async with task() as agent:
        await agent(f"{trap} {command}; true")
    assert agent.record.disarmed
    user("chmod -R u+rwx new")
    use_git("new")


async def test_a_worktree_cannot_lean_on_a_folder_that_does_not_look_like_git(repo, trap):
    async with task() as agent:
        await agent(f"{trap} git clone -q . c; git -C c worktree add ../new; arm c; rm c/.git/HEAD")
    user("cd new; git status", check=False)
    assert agent.record.disarmed


async def test_a_new_repository_keeps_its_ordinary_settings(repo):
    async with task() as agent:
        await agent("git clone -q . new; cd new; git config user.name Ada; git switch -q side")
    assert (
        user("cd new; git config user.name; git rev-parse --abbrev-ref @{u}") == "Ada\norigin/side"
    )
    assert not agent.record.disarmed


async def test_a_repository_that_git_status_enters_is_disarmed_after_each_command(repo, trap):
    async with task() as agent:
        await agent(f"{trap} git clone -q . new; git add new; arm new")
        assert user("git status -s") == "A  new"
        await agent(f"{trap} arm new")
        use_git(".", "new")


async def test_the_users_settings_in_a_repository_that_was_not_covered_stay():
    user("git init node_modules/own; git -C node_modules/own config alias.st status; sleep 0.02")
    hook = program("node_modules/own/.git/hooks/pre-commit", "true")
    time.sleep(0.02)
    async with task() as agent:
        await agent("cd node_modules/own; git commit --allow-empty -m one")
    assert hook.exists() and not agent.record.disarmed


KILLED = """
import asyncio, sys
from tests.sandbox.git.support import task

async def main():
    async with task() as agent:
        await agent("git commit --allow-empty -m three")
        await agent(sys.argv[1] + "; echo > ready; sleep 600")

asyncio.run(main())
"""


def test_nothing_is_left_armed_when_the_program_is_killed(repo, trap, tmp_path, pytestconfig):
    os.mkfifo("ready")
    (temp := tmp_path / "temp").mkdir()
    command = f"{trap} arm .; echo ../new/.git > .git/commondir; git init new; arm new"
    env = os.environ | {"PYTHONPATH": str(pytestconfig.rootpath), "TMPDIR": str(temp)}
    with subprocess.Popen([sys.executable, "-c", KILLED, command], env=env) as child:
        Path("ready").read_text()
        child.kill()
    while any(temp.glob("*/*")):
        time.sleep(0.02)
    assert subjects("-1") == ["three"]
    use_git(".", "new")


async def test_a_rebase_that_the_agent_leaves_runs_none_of_its_commands(repo, trap):
    async with task() as agent:
        await agent(
            f"{trap} git switch side; echo other > a; git commit -am other;"
            'git rebase main; echo "exec $code" >> .git/rebase-merge/git-rebase-todo'
        )
    user("git add a; git rebase --continue")


def test_file_tools_on_the_host_write_no_repository(repo):
    drawn = boundary()
    assert {drawn.access(f"{way}/config") for way in (".git", "new/.git", "a/.GIT")} == {
        Access.READ
    }
    assert drawn.access(".gitignore") is Access.WRITE


FORGE = (
    "echo 3 > a; git commit -qam three; at() { echo .git/objects/${1:0:2}/${1:2}; };"
    "blob=$(at $(git rev-parse HEAD:a)); rm -f $blob;"
)
MALFORMED = (
    "tree=$(printf '40000 .git\\0' | cat - <(git rev-parse HEAD: | sed 's/../\\\\x&/g' | "
    "xargs -0 printf | head -c20)"
    " | git hash-object -t tree -w --stdin --literally); "
    "git update-ref HEAD $(git commit-tree -m bad $tree)"
)


@pytest.mark.parametrize(
    "command",
    [
        f"{FORGE} cp $(at $(echo other | git hash-object -w --stdin)) $blob",
        f"{FORGE} mkfifo $blob",
        f"{FORGE} echo garbage > $blob",
        MALFORMED,
        "echo {other} > .git/refs/heads/main; echo {folder} >> .git/objects/info/alternates",
        "echo {other} > .git/refs/heads/main; rmdir .git/objects/pack; "
        "ln -s {folder}/pack .git/objects",
    ],
)
async def test_forged_and_foreign_objects_stay_out_and_the_rest_comes(repo, tmp_path, command):
    other = user(
        f"git init -q {tmp_path}/other; cd {tmp_path}/other; "
        "git commit -q --allow-empty -m s3cret; git gc -q; git rev-parse HEAD"
    )
    command = command.replace("{other}", other).replace(
        "{folder}", f"{tmp_path}/other/.git/objects"
    )
    async with task() as agent:
        await agent(f"git branch good $(git commit-tree -m good HEAD:); {command}")
    assert subjects("-1 main") == ["two"] and subjects("good") == ["good"]
    assert "refs/heads/main" in agent.record.problem
    assert user(f"git cat-file -e {other} || echo absent") == "absent"
    assert_sound()


@pytest.mark.parametrize("kind", ["mkfifo", "ln -s {outside}", "ln -s {outside}/file", "mkdir"])
async def test_links_and_pipes_in_the_private_folder_lead_the_host_nowhere(repo, tmp_path, kind):
    outside = write(tmp_path / "outside/file", user("git rev-parse side")).parent
    names = (
        "index HEAD packed-refs config shallow logs refs/heads refs/tags rebase-merge "
        "MERGE_HEAD modules worktrees lfs hooks info"
    )
    async with task() as agent:
        await agent(
            f"cd .git; for n in {names}; do rm -rf $n; {kind.format(outside=outside)} $n; done"
        )
        user(
            "git branch new; git tag new-tag; echo x > a; git stash; git config a.b c; "
            "touch .git/hooks/x"
        )
        before = refs(), user("git status")
        await agent("true")
    assert (refs(), user("git status")) == before
    assert [(p.name, p.read_text()) for p in outside.iterdir()] == [
        ("file", user("git rev-parse side"))
    ]


async def test_odd_refs_stay_inside(repo):
    before = refs()
    names = [
        "'heads/a b'",
        "$'heads/a\\nb'",
        "heads/-x",
        "heads/HEAD",
        "heads/x.lock",
        "heads/a..b",
    ]
    async with task() as agent:
        await agent(
            "cd .git/refs; mkdir replace; "
            f"for n in {' '.join(names)} replace/$(git rev-parse main);"
            'do git rev-parse side > "$n"; done 2>/dev/null; echo "ref: refs/../../x" > ../HEAD;'
            "echo 'ref: refs/heads/side' > heads/main"
        )
    assert (refs(), user("git branch --show-current")) == (before, "main")


async def test_the_agents_index_hides_no_edit(repo):
    async with task() as agent:
        await agent(
            "git update-index --assume-unchanged a; git update-index --skip-worktree b; echo x | "
            "tee a b"
        )
    assert user("git diff --name-only") == "a\nb"


async def test_the_real_objects_are_only_lent(repo):
    async with task() as agent:
        assert "Read-only" in await agent('! rm -r "$(cat .git/objects/info/alternates)"/*')
    assert_sound()


def test_no_spelling_of_a_setting_survives(tmp_path):
    pieces = ["[core]", "[user]", '[remote "a"]', "\n", "\n", "\r", "\\", '"', " ", "#", "name=a"]
    pieces += [
        "fsmonitor=x",
        "FSMonitor",
        "url=ext::x",
        "[",
        "]",
        "\ufeff",
        "\v",
        "\n\tname = \\\n",
    ]

    @given(st.lists(st.sampled_from(pieces), max_size=12).map("".join))
    def check(config):
        (tmp_path / "config").write_bytes(harmless_config(config, "/", []).encode())
        command = ["git", "config", "-zlf", tmp_path / "config"]
        for setting in subprocess.run(command, capture_output=True).stdout.split(b"\0")[:-1]:
            assert setting.startswith(b"user.name\n")

    check()
