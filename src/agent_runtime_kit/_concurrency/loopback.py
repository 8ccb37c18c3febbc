"""An ASGI application on a loopback port, served on the running loop."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, MutableMapping
from contextlib import asynccontextmanager
from typing import Any

from uvicorn import Config
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]


class _Config(Config):
    def configure_logging(self) -> None:
        """Leave logging alone: the application may run a uvicorn of its own."""

    def load(self) -> None:
        super().load()
        self.loaded_app = self.app  # At the lowest log level uvicorn would log each path.


class _Protocol(H11Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.access_log = False  # A path may hold a secret.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        super().connection_made(transport)


@asynccontextmanager
async def serving(app: App, listener: socket.socket) -> AsyncIterator[None]:
    """Serve inside the block, and then drop all connections.

    uvicorn's own `Server` wakes ten times a second, and sleeps for 0.2 s when it ends.
    """
    config = _Config(
        app,
        interface="asgi3",
        http=_Protocol,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        # The client closes an idle connection. If we did, it might be sending on it.
        timeout_keep_alive=24 * 3600,
    )
    state = ServerState()
    loop = asyncio.get_running_loop()
    server = await loop.create_server(
        lambda: _Protocol(config, state, {}), sock=listener, backlog=1024
    )
    try:
        yield
    finally:
        # asyncio takes two rounds of its loop to set a connection up, and leaks one that the
        # server's closing overtakes.
        loop.remove_reader(listener)
        for _ in range(3):
            await asyncio.sleep(0)
        server.close()
        for connection in list(state.connections):
            connection.transport.abort()
