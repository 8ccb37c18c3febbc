"""Keeps a task from running below a folder that another task on this host may write to.

A sandbox mounts its paths by name for every command. The outer agent could swap the inner one's
workspace for a link, and so lead it out of the ceiling. Tasks in the same folder do not wait.
"""

import asyncio
import fcntl
import json
import os
import random
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

from .._values.permissions import FilesystemAccess
from .._values.task import AgentTask
from ..adapter import cache_folder


class Claim(NamedTuple):
    paths: list[str]
    writes: bool

    @classmethod
    def of(cls, task: AgentTask[Any]) -> Self:
        profile, workspace = task.permissions, task.working_directory or Path()
        paths = [workspace, *(workspace / path.expanduser() for path in profile.writable_paths)]
        writes = profile.effective_filesystem is not FilesystemAccess.READ_ONLY
        return cls([os.path.realpath(path) for path in paths], writes)

    def can_move(self, other: "Claim") -> bool:
        above = {str(parent) for path in other.paths for parent in Path(path).parents}
        return self.writes and not above.isdisjoint(self.paths)


@asynccontextmanager
async def unnested(claim: Claim) -> AsyncIterator[None]:
    folder = cache_folder() / "claims"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    while True:
        # Each publishes before it looks, so of two that start together, at least one gives way.
        with _published(claim, folder / f"{uuid.uuid4().hex}.json") as own:
            others = _live(file for file in folder.glob("*.json") if file != own)
            if not any(claim.can_move(other) or other.can_move(claim) for other in others):
                yield
                return
        await asyncio.sleep(random.uniform(0.1, 0.5))


@contextmanager
def _published(claim: Claim, file: Path) -> Iterator[Path]:
    draft = file.with_suffix(".new")
    with draft.open("w") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)  # The kernel frees it if the worker is killed.
        json.dump(claim, stream)
        stream.flush()
        draft.rename(file)
        try:
            yield file
        finally:
            file.unlink(missing_ok=True)


def _live(files: Iterator[Path]) -> list[Claim]:
    claims = []
    for file in files:
        try:
            with file.open() as stream:
                try:
                    fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    file.unlink()
                except BlockingIOError:
                    claims.append(Claim(*json.load(stream)))
        except FileNotFoundError:
            continue
    return claims
