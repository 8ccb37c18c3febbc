"""Review a repository's last commit, read-only, and print typed findings.

python examples/review_bot.py RUNTIME REPO
"""

import sys
from typing import Literal

from pydantic import BaseModel

from agent_runtime_kit import AgentTask, PermissionProfile, get_runtime


class Finding(BaseModel):
    path: str
    line: int | None = None
    severity: Literal["note", "warning", "error"]
    message: str


def main(kind: str, repo: str) -> int:
    task = AgentTask(
        "Review the last commit (`git show`) for bugs.",
        working_directory=repo,
        permissions=PermissionProfile(mode="strict"),
        output_type=list[Finding],
        budget_usd=0.50,
        timeout=600,
    )
    findings = get_runtime(kind).run_sync(task).unwrap()
    for finding in findings:
        # The model's words go to a terminal, so repr keeps any escape codes in them inert.
        print(f"{finding.severity}: {finding.path!r}, line {finding.line}: {finding.message!r}")
    return int(any(finding.severity == "error" for finding in findings))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 3 else __doc__)
