"""Review the checked-out branch, and propose a fix if its tests fail.

python fix_and_review.py RUNTIME TEST_COMMAND BASE_COMMIT OUTPUT_FOLDER

It writes review.md, and fix.patch if there is a fix. The checkout does not change.
"""

import re
import sys
from pathlib import Path

from agent_runtime_kit import AgentResult, AgentTask, PermissionProfile, SharedBudget, get_runtime

# GitHub takes 65,536 characters, and a review has up to three blocks.
LONGEST_BLOCK = 20_000


def as_text(text: str, language: str = "text") -> str:
    """Inside a fence that it cannot close, text makes no link, image or @mention."""
    text = re.sub("`{10,}", "`" * 9, text.strip("\n"))
    if len(text) > LONGEST_BLOCK:
        text = f"{text[:LONGEST_BLOCK]}\n[shortened]"
    return f"{'`' * 10}{language}\n{text}\n{'`' * 10}"


def answer(result: AgentResult[str]) -> str:
    if result.is_success:
        return as_text(result.output)
    return f"The agent did not finish.\n\n{as_text(f'{result.finish_reason}: {result.error}')}"


def main(kind: str, test_command: str, base: str, folder: str) -> None:
    runtime, budget = get_runtime(kind), SharedBudget(usd=2.00)
    review = runtime.run_sync(
        AgentTask(
            f"Review `git diff {base}...HEAD` for bugs. Be brief, and name each file and line.",
            permissions=PermissionProfile(mode="strict"),
            shared_budget=budget,
            timeout=600,
        )
    )
    fix = runtime.run_sync(
        AgentTask(
            f"Run `{test_command}`. If it fails, fix the cause. If it passes, change nothing.",
            verify_command=test_command,
            isolated=True,
            shared_budget=budget,
            timeout=1200,
        )
    )

    (output := Path(folder)).mkdir(parents=True, exist_ok=True)
    parts = ["## Review, written by an agent", answer(review), "## Tests", answer(fix)]
    if fix.is_success and fix.artifacts:
        patch = "".join(artifact.diff or "" for artifact in fix.artifacts)
        (output / "fix.patch").write_text(patch, encoding="utf-8")
        parts.append("The tests pass with this change. It is `fix.patch` in the run's artifact.")
        parts.append(as_text(patch, "diff"))
    (output / "review.md").write_text("\n\n".join(parts), encoding="utf-8", errors="replace")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 5 else __doc__)
