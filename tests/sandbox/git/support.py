"""The user's shell on the host, and the agent's in a sandbox."""

import asyncio
import os
import subprocess
from contextlib import asynccontextmanager

from tests.sandbox.support import boundary, opened

USER = {
    **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), "User"),
    **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), "user@example.invalid"),
}
UNATTENDED = {"GIT_EDITOR": "true", "GIT_ALLOW_PROTOCOL": "file"}


def user(script, check=True):
    env = os.environ | USER | UNATTENDED
    done = subprocess.run(["bash", "-ec", script], env=env, capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done.stdout.strip()


class Agent:
    def __init__(self, sandbox):
        self.sandbox, self.record = sandbox, sandbox.git

    async def __call__(self, script, check=True, meanwhile=None, stale=False):
        """Run a command as a tool call does. `meanwhile` is the user's, during the command."""
        if meanwhile:
            await self.sandbox.sync_git()
            user(meanwhile, check)
        if meanwhile or stale:  # The command starts from the last exchange, as if it began then.
            self.sandbox.sync_git = lambda: asyncio.sleep(0)
        result = await self.sandbox.run(f"set -e; {script}", timeout=60)
        vars(self.sandbox).pop("sync_git", None)
        assert not (check and result.exit_code), result.output
        assert await self.sandbox.check()
        return result.output.strip()


@asynccontextmanager
async def task(workspace=None, drawn=None, **profile):
    async with opened(drawn or boundary(workspace, **profile), UNATTENDED) as sandbox:
        yield Agent(sandbox)


def refs(where="."):
    return user(f"git -C {where} for-each-ref; git -C {where} stash list")


def subjects(revisions):
    return user(f"git log --format=%s {revisions} --").splitlines()


def assert_sound(where="."):
    said = user(f"cd {where}; git fsck --strict --no-dangling 2>&1 | sed '/^notice/d;/^hint/d'")
    assert not said, said
