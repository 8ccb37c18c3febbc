"""Take a release on a branch of its own, in a worktree that lasts only as long as the work."""

import asyncio
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agent_runtime_kit import (
    AgentResult,
    AgentTask,
    PermissionProfile,
    ToolCall,
    ToolKind,
)

from .checkout import Checkout
from .findings import Assessment, Upgrade
from .gates import Gate, Status, Verdict, verdict_of
from .judges import SYSTEM, Agents, with_data
from .programs import git, run
from .sdks import Release
from .stage import Absent, StageError, attempt

log = logging.getLogger(__name__)

REMOTE = "origin"

_MEND = """\
This checkout has been moved to {candidate}, which is installed in .venv. Mend the adapter so that
it keeps every promise on that release. You can edit only {folders}. Never weaken a test, or a
refusal. When you finish, scripts/check runs, and you get its output if it fails."""


def implement(
    repository: Path, candidate: Release, assessment: Assessment, agents: Agents
) -> Upgrade:
    judgement = assessment.judgement
    if not isinstance(judgement, Absent) and judgement.veto:
        raise StageError("The judgement is against this release, so no branch was made.")
    branch = f"sdk-evolution/{candidate.slug}"
    if git("branch", "--list", branch, cwd=repository):
        raise StageError(f"The branch {branch} exists. Delete or rename it, and run again.")

    with _worktree(repository, assessment.commit) as tree:
        tree.move_to(candidate)
        _commit(tree, _title(candidate), f"The range is now {candidate.range}.")
        tree = tree.install(candidate.sdk)
        check = _check(tree)
        mend: str | Absent
        if verdict_of([*assessment.gates, check]) is not Verdict.BLOCKED:
            mend = Absent("None was needed.", skipped=True)
        elif isinstance(judgement, Absent):
            mend = Absent("One is needed, and no model was there to plan it.", skipped=True)
        else:
            mend = attempt(_mend, tree, candidate, assessment, check, agents)
            if isinstance(mend, str):
                check = Gate(check.name, Status.PASSED, "It passes after the mend.")
        git("branch", branch, cwd=tree.root)
        return Upgrade(branch, git("rev-parse", "HEAD", cwd=tree.root), check, mend)


def published_branch(repository: Path) -> str:
    """Return the branch that a draft would target. A push must publish our commits alone."""
    branch = git("branch", "--show-current", cwd=repository)
    ancestry = run(
        "git", "merge-base", "--is-ancestor", "HEAD", f"{REMOTE}/{branch}", cwd=repository
    )
    if not branch or ancestry.status != 0:
        raise StageError(
            f"--draft-pr needs a branch whose commits are all on {REMOTE}. Push first."
        )
    return branch


def open_draft(repository: Path, candidate: Release, upgrade: Upgrade, base: str, body: str) -> str:
    """Return the address of the new pull request."""
    refspec = f"{upgrade.commit}:refs/heads/{upgrade.branch}"
    git("push", "--no-follow-tags", REMOTE, refspec, cwd=repository)
    options = {"base": base, "head": upgrade.branch, "title": _title(candidate), "body": body}
    arguments = (f"--{name}={value}" for name, value in options.items())
    return run("gh", "pr", "create", "--draft", *arguments, cwd=repository).unwrap()


def _mend(
    tree: Checkout, candidate: Release, assessment: Assessment, check: Gate, agents: Agents
) -> str:
    """Commit a mend that passes `scripts/check`, and return its diff."""
    log.info("  mend")
    folders = (candidate.sdk.adapter, candidate.sdk.tests)

    def approve(call: ToolCall) -> bool | str:
        def is_ours(path: Path) -> bool:
            target = (tree.root / path).resolve()
            return any(target.is_relative_to(tree.root / folder) for folder in folders)

        if call.kind is not ToolKind.EDIT or (call.paths and all(map(is_ours, call.paths))):
            return True
        return "Only the adapter and its own tests may change."

    def verify(_: AgentResult[str]) -> str | None:
        gate = _check(tree)
        return None if gate.status is Status.PASSED else gate.reason

    goal = _MEND.format(candidate=candidate, folders=" and ".join(map(str, folders)))
    task: AgentTask[str] = AgentTask(
        with_data(goal, {"assessment": assessment, "check": check}),
        system=SYSTEM,
        working_directory=tree.root,
        # No shell, which could write to the git folder that the user's checkout shares.
        permissions=PermissionProfile(allowed_tools=["read", "edit"]),
        approve=approve,
        verify=verify,
        max_turns=150,
        metadata={"stage": "mend", "candidate": str(candidate)},
        event_sink=agents.journal,
    )
    asyncio.run(agents.runtime().run(task)).raise_for_failure()

    git("add", "--", *folders, cwd=tree.root)
    if not (diff := git("diff", "--cached", "--no-color", "--no-ext-diff", cwd=tree.root)):
        raise StageError("The agent changed nothing.")
    subject = f"Mend the adapter for {candidate.sdk.package} {candidate.version}"
    _commit(tree, subject, f"Written by an agent on {agents.kind}.", *folders)
    return diff


def _check(tree: Checkout) -> Gate:
    log.info("  scripts/check")
    finished = tree.run(tree.root / "scripts/check")
    if finished.status != 0:
        return Gate("scripts/check", Status.BLOCKED, finished.ending or "It failed.")
    return Gate("scripts/check", Status.PASSED, "It passes.")


def _title(candidate: Release) -> str:
    return f"Move to {candidate.sdk.package} {candidate.version}"


def _commit(tree: Checkout, subject: str, body: str, *paths: Path) -> None:
    git("commit", "--message", subject, "--message", body, "--", *paths or ["."], cwd=tree.root)


@contextmanager
def _worktree(repository: Path, commit: str) -> Iterator[Checkout]:
    with tempfile.TemporaryDirectory(prefix="sdk-upgrade-") as folder:
        root = Path(folder).resolve() / "tree"
        git("worktree", "add", "--detach", root, commit, cwd=repository)
        try:
            yield Checkout(root)
        finally:
            git("worktree", "remove", "--force", root, cwd=repository)
