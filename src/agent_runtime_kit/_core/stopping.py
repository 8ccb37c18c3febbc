"""The one signal that timeouts, cancels, budgets and guards all give."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from enum import IntEnum, auto

from .._concurrency.states import Progress
from .._values.ending import Ending


class Phase(IntEnum):
    WORKING = auto()
    STOPPING = auto()
    VENDOR_TOLD = auto()
    FINISHED = auto()


class Ended(Exception):
    """Carries a run's ending up to where the run is concluded."""

    def __init__(self, ending: Ending) -> None:
        self.ending = ending


class Stop(Progress[Phase]):
    """The first ending that is requested is the run's."""

    def __init__(self) -> None:
        super().__init__(Phase.WORKING)
        self.ending: Ending | None = None
        self._scopes: set[asyncio.Timeout] = set()

    def request(self, ending: Ending | None) -> None:
        if ending and not self.ending:
            self.ending = ending
            self.advance(Phase.STOPPING)
            for scope in self._scopes:
                scope.reschedule(0)

    def settle(self, ending: Ending) -> Ending:
        """Request this ending, and return the one that counts."""
        self.request(ending)
        return self.ending or ending

    def raise_if_requested(self) -> None:
        if self.ending:
            raise Ended(self.ending)

    @asynccontextmanager
    async def interruptible(self) -> AsyncIterator[None]:
        """A request cancels what this block awaits, and the block raises `Ended`."""
        self.raise_if_requested()
        try:
            async with asyncio.timeout(None) as scope:
                self._scopes.add(scope)
                yield
        except TimeoutError:
            self.raise_if_requested()
            raise
        finally:
            self._scopes.discard(scope)

    async def holds_back(self) -> bool:
        """Tell whether the run is stopping. If so, first wait until the vendor has been told.

        An answer to the vendor would otherwise set off its next model call.
        """
        if self.ending:
            await self.reached(Phase.VENDOR_TOLD)
        return self.ending is not None
