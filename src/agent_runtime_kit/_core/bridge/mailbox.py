"""Events on their way from the engine to the caller's loop."""

import threading
from collections import deque
from typing import Generic, TypeVar

import anyio
import anyio.lowlevel

from .caller import Caller

T = TypeVar("T")

_ITEMS_PER_CHECKPOINT = 64


class Mailbox(Generic[T]):
    """Any thread puts, and one task on the caller's loop takes, until it is closed."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._items: deque[T] = deque()
        self._lock = threading.Lock()
        self._reader: anyio.Event | None = None
        self._closed = False
        self._taken = 0

    def put(self, item: T) -> None:
        if not self._closed:
            self._items.append(item)
            self._wake()

    def close(self, *_: object) -> None:
        self._closed = True
        self._wake()

    def take_all(self) -> list[T]:
        return [self._items.popleft() for _ in range(len(self._items))]

    def _wake(self) -> None:
        with self._lock:
            reader, self._reader = self._reader, None
        if reader:
            self._caller.post(reader.set)

    def __aiter__(self) -> "Mailbox[T]":
        return self

    async def __anext__(self) -> T:
        self._taken += 1
        if self._taken % _ITEMS_PER_CHECKPOINT == 0:
            await anyio.lowlevel.checkpoint()
        while not self._items:
            with self._lock:
                closed = self._closed
                if self._items:
                    break
                if closed:
                    raise StopAsyncIteration
                reader = self._reader = anyio.Event()
            await reader.wait()
        return self._items.popleft()
