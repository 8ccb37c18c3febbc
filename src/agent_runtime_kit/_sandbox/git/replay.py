"""When the user and the agent commit to one branch during one command, the agent's go on top.

Each takes its own changes along, file by file. That is what two commits in one checkout give.
"""

import re

from .pair import Pair
from .program import GitError

_MAX_COMMITS = 100
_CHANGE = re.compile(rb":\d+ (\d+) \w+ (\w+) \w\0([^\0]+\0)")


def replay(pair: Pair, base: str, tip: str, *, onto: str) -> str | None:
    """Return the new tip, or None unless both sides have only added to a straight line."""
    git, neutral = pair.git, pair.neutral
    try:
        git.run("merge-base", "--is-ancestor", base, onto)
        commits = [line.split() for line in git.lines("rev-list", "--parents", f"{base}..{tip}")]
        is_straight = 0 < len(commits) <= _MAX_COMMITS and all(len(c) == 2 for c in commits)
        if not is_straight or commits[-1][1] != base:
            return None
        work = git.with_index(f"{neutral.folder}/replayed")
        work.run("read-tree", onto)
        for commit, parent in reversed(commits):
            changes = _CHANGE.findall(git.run("diff-tree", "-r", "-z", parent, commit))
            entries = b"".join(b"%b %b\t%b" % change for change in changes)
            work.run("update-index", "-z", "--index-info", given=entries)
            head = f"tree {work.lines('write-tree')[0]}\nparent {onto}\n".encode()
            rest = git.run("cat-file", "commit", commit).split(b"\n", 2)[2]
            made = git.run("hash-object", "-t", "commit", "-w", "--stdin", given=head + rest)
            onto = made.decode().strip()
    except GitError:
        return None
    return onto
