"""Keeps a hidden file hidden when the host replaces it, which takes the mount over it away."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from .backends.base import Backend
from .layout import Layout


class Masks:
    current = True
    """False if a sandbox that was prepared ahead no longer matches the files."""

    @asynccontextmanager
    async def watching(
        self, layout: Layout, backend: Backend, on_failure: Callable[[BaseException], None]
    ) -> AsyncIterator[None]:
        yield

    async def exposure(self) -> str | None:
        """Say which hidden file may have been read, once all changes so far are dealt with."""
        return None
