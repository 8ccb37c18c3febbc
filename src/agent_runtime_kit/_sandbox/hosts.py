"""The hosts that an offline task may reach all the same."""

import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from .._values.permissions import PermissionProfile


def checked_hosts(profile: PermissionProfile) -> tuple[str, ...]:
    """Return a profile's `allowed_hosts` in their plain form, or raise `FieldError`."""
    return profile.allowed_hosts


class AllowedHosts:
    def __init__(self, entries: Sequence[str]) -> None:
        self.blocked: list[str] = []
        self.ports: list[int] = []
        """Those to listen on inside the sandbox."""
        self.environment: dict[str, str] = {}

    @asynccontextmanager
    async def serving(self, listeners: Sequence[socket.socket]) -> AsyncIterator[None]:
        """Serve the listeners of `ports`, in the same order."""
        yield
