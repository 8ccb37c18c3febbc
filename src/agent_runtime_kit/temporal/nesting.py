"""Keeps a task from running below a folder that another task on this host may write to.

A sandbox mounts its paths by name, after the ceiling's check. The outer agent could swap the inner
one's workspace for a link, and so lead it out of the ceiling. Tasks in the same folder do not wait.
"""

import asyncio
import fcntl
import json
import os
import random
import uuid
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

from .._values.permissions import FilesystemAccess
from .._values.task import AgentTask
from ..adapter import cache_folder


class Claim(NamedTuple):
    paths: list[str]
    writes: bool

    @classmethod
    def all_of(cls, task: AgentTask[Any]) -> list[Self]:
        profile, workspace = task.permissions, task.working_directory or Path()

        def resolved(paths: Iterable[Path]) -> list[str]:
            return [os.path.realpath(workspace / path.expanduser()) for path in paths]

        writes = profile.effective_filesystem is not FilesystemAccess.READ_ONLY
        work = cls(resolved([Path(), *profile.writable_paths]), writes)
        reading = resolved([*profile.readable_paths, *task.skills])
        return [work, cls(reading, writes=False)] if reading else [work]

    def can_move(self, other: "Claim") -> bool:
        above = {str(parent) for path in other.paths for parent in Path(path).parents}
        return self.writes and not above.isdisjoint(self.paths)


@asynccontextmanager
async def unnested(claims: Sequence[Claim]) -> AsyncIterator[None]:
    folder = cache_folder() / "claims"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    while True:
        # Each publishes before it looks, so of two that start together, at least one gives way.
        with ExitStack() as stack:
            own = [
                stack.enter_context(_published(claim, folder / f"{uuid.uuid4().hex}.json"))
                for claim in claims
            ]
            others = _live(file for file in folder.glob("*.json") if file not in own)
            if not any(a.can_move(b) or b.can_move(a) for a in claims for b in others):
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
