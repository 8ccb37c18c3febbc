"""Carry messages between Codex, which dials a WebSocket, and its executor's standard streams.

The agent can take the executor over, so all that it sends counts as the agent's words.
"""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from websockets.asyncio.server import Server, ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from agent_runtime_kit.adapter import TaskOwner

from .failures import NO_EXECUTOR
from .workarounds import acknowledge_now, in_frames

MAX_MESSAGE = 64 << 20
_NOTICES = ("process/output", "process/exited", "process/closed")


@dataclass(frozen=True)
class Link:
    """One executor's end of the relay. It serves one connection, and stays closed after that."""

    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter
    _refusal: Callable[[str, dict[str, Any]], Awaitable[str | None]]

    @property
    def alive(self) -> bool:
        return not self._writer.is_closing()

    async def carry(self, codex: ServerConnection) -> None:
        tasks = TaskOwner(lambda error: self._writer.transport.abort())
        tasks.start(self._to_codex(codex)).add_done_callback(lambda _: codex.transport.abort())
        try:
            async for frame in codex:
                acknowledge_now(codex.transport)
                # Each in a task of its own, because one may wait for `approve`.
                tasks.start(self._to_executor(codex, json.loads(frame)))
        finally:
            self._writer.transport.abort()
            tasks.cancel()

    async def _to_executor(self, codex: ServerConnection, request: dict[str, Any]) -> None:
        if reason := await self._refusal(request["method"], request.get("params") or {}):
            await _decline(codex, request, reason)
        else:
            self._writer.write(json.dumps(request).encode() + b"\n")

    async def _to_codex(self, codex: ServerConnection) -> None:
        """Raise at the executor's end, and at a line that is too long or is not a message."""
        while True:
            message = json.loads(await self._reader.readuntil())
            if "method" not in message or message["method"] in _NOTICES:
                # Written anew, so that Codex cannot read it differently than we did.
                await codex.send(in_frames(json.dumps(message)))


class Relay:
    """Listens on loopback for as long as Codex's process lives."""

    def __init__(self) -> None:
        self._token = secrets.token_urlsafe()
        self._waiting: dict[str, Link] = {}

    async def listen(self) -> Server:
        plain: dict[str, Any] = {"compression": None, "ping_interval": None, "close_timeout": 0}
        # On a socket that it has not made itself, asyncio leaves Nagle's algorithm on.
        server = await serve(
            self._serve, "127.0.0.1", 0, process_request=self._admit, max_size=MAX_MESSAGE, **plain
        )
        self._url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        return server

    def offer(self, link: Link) -> dict[str, str]:
        """Return the address at which Codex can reach this link, once."""
        path = f"/{secrets.token_urlsafe()}"
        self._waiting = {path: link}
        return {"execServerUrl": self._url + path, "authBearerToken": self._token}

    def _admit(self, codex: ServerConnection, request: Request) -> Response | None:
        given = "".join(request.headers.get_all("authorization")).encode(errors="replace")
        is_codex = secrets.compare_digest(given, f"Bearer {self._token}".encode())
        return None if is_codex else codex.respond(401, "")

    async def _serve(self, codex: ServerConnection) -> None:
        with suppress(ConnectionClosed):
            if codex.request and (link := self._waiting.pop(codex.request.path, None)):
                await link.carry(codex)
            else:
                # After any other answer Codex 0.173 redials for 45 seconds, while its tools hang.
                await _decline(codex, json.loads(await codex.recv()), NO_EXECUTOR)


async def _decline(codex: ServerConnection, request: dict[str, Any], reason: str) -> None:
    error = {"code": -32600, "message": reason}
    await codex.send(json.dumps({"id": request.get("id"), "error": error}))
