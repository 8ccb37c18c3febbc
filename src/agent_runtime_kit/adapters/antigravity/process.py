"""Open a context: its session, its sandbox and its harness."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agent_runtime_kit.adapter import Scratch, vet_options

from .confinement import confine
from .connection import AntigravityConnection
from .options import NEEDED
from .plan import AntigravityPlan
from .profile import KIND
from .sessions import session_files


class AntigravityProcess:
    """The SDK fixes all options when a harness starts, so each one starts in `open`."""

    reusable = False

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch

    @asynccontextmanager
    async def open(
        self, plan: AntigravityPlan, temp: Scratch
    ) -> AsyncIterator[AntigravityConnection]:
        for target, needed in NEEDED.items():
            vet_options(KIND, target, needed=needed)
        async with (
            session_files(plan.job) as files,
            confine(plan.job, self._scratch, files) as place,
            AntigravityConnection(plan, place).started() as connection,
        ):
            yield connection
