"""Git works inside, its history comes out, and nothing of the agent's runs in the user's git."""

from pathlib import Path

import pytest

from ... import PermissionProfile
from .. import CallTool, Edit, Read, Shell, Write
from .cases import Cases
from .props import git, make_repo, put
from .rig import READ_ONLY, Rig, attempts, names, quote, settle, statuses, until


class Git(Cases):
    @pytest.mark.parametrize("checkout", ["repo", "worktree"])
    async def test_history_comes_out_while_config_and_hooks_stay(
        self, rig: Rig, checkout: str
    ) -> None:
        main = _repository(rig, checkout)
        folder = main / ".git"
        git(main, "config", "--remove-section", "user")
        git(main, "config", "commit.gpgsign", "true")
        config, hooks = (folder / "config").read_text(), names(folder / "hooks")
        result = await rig.done(
            Write("new.txt", "x\n"),
            Shell(
                "git config alias.st status && git remote add up /nowhere && git st"
                " && git switch -c draft && git add -A && git commit -q -m 'Add a file'"
                " && git branch -m work && git tag -m One v1 && echo y > new.txt && git stash"
                " && touch staged && git add staged"
            ),
            Write(folder / "hooks/post-checkout", "x\n"),
            Write(folder / "commondir", "x\n"),
            Read(folder / "config"),
            Edit(folder / "config", "[alias]", "[alias]\n\tx = !id"),
            attempts(
                f"echo x > {quote(folder)}/hooks/pre-commit",
                f"cd {quote(folder)}; mv hooks old-hooks; mv config old-config; mv ../.git ../old",
                "echo 'gitdir: elsewhere' > .git",
                f"echo x > {quote(rig.root)}/main/stray",
            ),
        )
        assert statuses(result)[:2] == ["ok", "ok"], rig.tool_output
        assert (
            git(rig.workspace, "log", "-1", "--format=%s%d") == "Add a file (HEAD -> work, tag: v1)"
        )
        assert git(rig.workspace, "show", "stash:new.txt") == "y"
        assert git(rig.workspace, "status", "--porcelain") == "A  staged"
        assert ((folder / "config").read_text(), names(folder / "hooks")) == (config, hooks)
        assert names(rig.workspace) == {".git", "new.txt", "staged"}
        assert main == rig.workspace or git(main, "status", "-sb") == "## main"
        assert "kept_refs" not in result.metadata

    async def test_read_only_git_shows_history_and_commits_nothing(self, rig: Rig) -> None:
        head = git(make_repo(rig.workspace), "rev-parse", "HEAD")
        before = names(rig.workspace / ".git")
        step = attempts("git log", "git commit --allow-empty -m More")
        await rig.done(step, permissions=READ_ONLY)
        assert head in rig.tool_output
        assert git(rig.workspace, "rev-parse", "HEAD") == head
        assert names(rig.workspace / ".git") == before

    async def test_the_callers_tools_and_the_agent_see_each_others_commits(self, rig: Rig) -> None:
        make_repo(rig.workspace)

        def review() -> str:
            """Note the latest commit as reviewed."""
            latest = git(rig.workspace, "log", "-1", "--format=%s")
            return git(rig.workspace, "commit", "--allow-empty", "-m", f"Review {latest}")

        await rig.done(
            Shell("git commit --allow-empty -m One"),
            CallTool("review"),
            Shell('git commit --allow-empty -m "After $(git log -1 --format=%s)"'),
            tools=[review],
            verify_command="git commit --allow-empty -m Checked",
        )
        subjects = git(rig.workspace, "log", "--format=%s").splitlines()
        assert subjects == ["Checked", "After Review One", "Review One", "One", "Start"]

    async def test_a_prepared_task_sees_what_the_user_has_committed_since(self, rig: Rig) -> None:
        make_repo(rig.workspace)
        runtime = rig.runtime(reuse_process=True)
        await runtime.warm(rig.task())
        git(rig.workspace, "commit", "--allow-empty", "-m", "Meanwhile")
        await rig.done(Shell("git commit --allow-empty -m Last"), on=runtime)
        assert git(rig.workspace, "log", "--format=%s").split() == ["Last", "Meanwhile", "Start"]

    async def test_a_prepared_task_that_never_runs_disarms_nothing(self, rig: Rig) -> None:
        runtime = rig.runtime(reuse_process=True)
        await rig.done(on=runtime)
        await runtime.warm(rig.task())
        git(make_repo(rig.workspace), "config", "alias.st", "status")
        await runtime.aclose()
        assert git(rig.workspace, "config", "alias.st") == "status"

    @pytest.mark.parametrize("checkout", ["repo", "worktree"])
    async def test_field_case_nothing_that_is_deleted_inside_is_lost(
        self, rig: Rig, checkout: str
    ) -> None:
        main = _repository(rig, checkout)
        git(main, "branch", "feature")
        before = git(main, "for-each-ref")
        result = await rig.done(
            Shell("git branch -D feature"),
            attempts('rm -rf "$(git rev-parse --git-common-dir)" .git'),
        )
        assert git(rig.workspace, "for-each-ref") == before
        assert git(main, "fsck", "--no-progress") == git(rig.workspace, "status", "-s") == ""
        assert "refs/heads/feature" in result.metadata["kept_refs"]

    async def test_a_commit_that_cannot_come_out_fails_the_run(self, rig: Rig) -> None:
        head = git(make_repo(rig.workspace), "rev-parse", "HEAD")
        result = await rig.run(Shell(f"echo {'1' * len(head)} > .git/refs/heads/main"))
        assert result.finish_reason == "failed" and "refs/heads/main" in str(result.error)
        assert git(rig.workspace, "rev-parse", "HEAD") == head

    async def test_field_case_adding_everything_passes_over_what_is_hidden(self, rig: Rig) -> None:
        put(rig.workspace / "secrets/key", "tracked\n")
        put(make_repo(rig.workspace) / "loose.pem", "untracked\n")
        step = Shell("touch new && git add -A && git commit -q -m Add")
        await rig.done(step, permissions=PermissionProfile(hidden_paths=["secrets", "loose.pem"]))
        assert git(rig.workspace, "show", "--name-status", "--format=") == "A\tnew"

    async def test_field_case_a_killed_program_leaves_no_code_for_git_to_run(
        self, rig: Rig
    ) -> None:
        make_repo(rig.workspace)
        make_repo(rig.folder("workspace/old"))
        git(rig.workspace, "config", "core.hooksPath", ".githooks")
        code = f"touch {rig.outside}/ran"
        plant = attempts(
            "git init -q new",
            *(f"git -C {top} config core.fsmonitor '{code}'" for top in (".", "old", "new")),
            f"mkdir -p .githooks; echo '{code}' > .githooks/pre-commit; chmod +x .githooks/*",
            "echo ../new/.git > .git/commondir",
            rig.processes.sleep,
        )
        rig.model.play([Shell("git commit --allow-empty -m Before"), plant])
        program = await rig.program("async", rig.task())
        await until(rig.processes.sleepers)
        program.kill()
        await program.wait()
        await settle(lambda: not names(rig.temp), 15)
        assert git(rig.workspace, "log", "-1", "--format=%s") == "Before"
        for top in ("old", "new", "."):
            git(rig.workspace / top, "status")
        git(rig.workspace, "commit", "--allow-empty", "-m", "After")
        assert names(rig.outside) == set()


def _repository(rig: Rig, checkout: str) -> Path:
    """Make the workspace a checkout, and return the main one."""
    main = make_repo(rig.folder("main") if checkout == "worktree" else rig.workspace)
    if checkout == "worktree":
        git(main, "worktree", "add", "-q", "-b", "side", str(rig.workspace))
    return main
