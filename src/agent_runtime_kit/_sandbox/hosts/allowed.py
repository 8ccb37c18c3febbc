"""The sandbox's only ways out: a proxy, and one listener for each listed port of the host."""

import asyncio
import itertools
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

from ..._concurrency.loading import import_in_thread
from ..._concurrency.tasks import TaskOwner
from ..._gateway.network import LOOPBACK, Network
from ..commands import readable
from .entries import parse_entries
from .routes import Resolver, Router, resolve
from .streams import Stream, connect, holding, splice
from .variables import proxy_variables

# No usual server takes it, and the kernel hands out only higher ones.
_PROXY_PORT = 23128
# Each takes two of the caller's file descriptors. Further ones wait for their turn.
_MAX_CONNECTIONS = 128
_CLOSING = 2.0

Handler = Callable[[Stream], Awaitable[None]]


class AllowedHosts:
    def __init__(
        self, entries: Sequence[str], resolver: Resolver = resolve, *, ports: Sequence[int] = ()
    ) -> None:
        """`ports` are further ones of the host's loopback, which need no proxy."""
        parsed = parse_entries(entries)
        self._local: dict[int, list[str]] = {port: [LOOPBACK] for port in ports}
        for entry in parsed:
            if entry.loopback and entry.port:
                self._local.setdefault(entry.port, []).extend(entry.loopback)
        proxy_port = next(p for p in itertools.count(_PROXY_PORT) if p not in self._local)
        self._router = Router(parsed, Network.of(os.environ), resolver)
        self._has_proxy = bool(entries)
        self.ports = [proxy_port, *self._local] if entries else [*self._local]
        """Those to listen on inside the sandbox."""
        self.environment = proxy_variables(proxy_port, os.environ) if entries else {}

    @property
    def blocked(self) -> list[str]:
        """The first hosts that were refused, each written as the entry that would name it."""
        return list(self._router.blocked)

    @asynccontextmanager
    async def serving(self, listeners: Sequence[socket.socket]) -> AsyncIterator[None]:
        """Serve the listeners of `ports`, in the same order."""
        tasks, turns = TaskOwner(), asyncio.Semaphore(_MAX_CONNECTIONS)
        try:
            for handler, listener in zip(await self._handlers(), listeners, strict=True):
                tasks.start(_accept_all(listener, handler, tasks, turns))
            yield
        finally:
            tasks.cancel()
            await tasks.wait(_CLOSING)

    async def _handlers(self) -> list[Handler]:
        forwarders: list[Handler] = [
            partial(_forward, hosts, port) for port, hosts in self._local.items()
        ]
        if not self._has_proxy:
            return forwarders
        await import_in_thread(f"{__package__}.proxy")
        from .proxy import serve_proxy

        return [partial(serve_proxy, router=self._router), *forwarders]


async def _accept_all(
    listener: socket.socket, handler: Handler, tasks: TaskOwner, turns: asyncio.Semaphore
) -> None:
    def release(connection: socket.socket, _: object) -> None:
        connection.close()  # Its task may have been cancelled before it began.
        turns.release()

    listener.setblocking(False)
    listener.listen(socket.SOMAXCONN)
    while True:
        await readable(listener)
        await turns.acquire()
        try:
            connection, _ = listener.accept()
        except OSError:  # The caller may be out of file descriptors for now.
            turns.release()
            await asyncio.sleep(0.1)
        else:
            tasks.start(_serve(connection, handler)).add_done_callback(partial(release, connection))


async def _serve(connection: socket.socket, handler: Handler) -> None:
    with suppress(OSError):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        async with holding(Stream(*await asyncio.open_connection(sock=connection))) as client:
            await handler(client)


async def _forward(addresses: Sequence[str], port: int, client: Stream) -> None:
    async with holding(await connect(addresses, port)) as server:
        await splice(client, server)
