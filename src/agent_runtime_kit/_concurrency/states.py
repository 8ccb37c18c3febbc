"""A state that only moves forward, and that tasks can wait for."""

import asyncio
from enum import IntEnum
from typing import Generic, TypeVar

StateT = TypeVar("StateT", bound=IntEnum)


class Progress(Generic[StateT]):
    """The states are in the order of their values. Any of them can be skipped."""

    def __init__(self, state: StateT) -> None:
        self._state = state
        self._moved = asyncio.Event()

    @property
    def state(self) -> StateT:
        return self._state

    def advance(self, state: StateT) -> None:
        """Move to this state, unless a later one has been reached."""
        if state > self._state:
            self._state = state
            self._moved.set()
            self._moved.clear()

    async def reached(self, state: StateT) -> None:
        while self._state < state:
            await self._moved.wait()
