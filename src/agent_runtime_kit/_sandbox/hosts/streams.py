"""TCP connections, and the copying of bytes between two of them."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

_CHUNK = 64 << 10
_NEXT_ADDRESS = 4.0
_CONNECTING = 30.0
_LINGER = 2.0


@dataclass(frozen=True)
class Stream:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def receive(self) -> bytes:
        return await self.reader.read(_CHUNK)

    async def send(self, data: bytes) -> None:
        self.writer.write(data)
        await self.writer.drain()

    def finish_sending(self) -> None:
        if self.writer.can_write_eof():
            self.writer.write_eof()
        else:
            self.writer.close()  # TLS cannot close one direction alone.

    async def linger(self) -> None:
        """Closing with input unread resets the connection, and the peer may lose our answer."""
        self.finish_sending()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER):
                while await self.receive():
                    pass


@asynccontextmanager
async def holding(stream: Stream) -> AsyncIterator[Stream]:
    """Close a stream with the block, without waiting for its peer."""
    # With no buffer, all that `send` has returned from is with the kernel, and outlives the close.
    # A limit of 0 would stall asyncio's TLS.
    stream.writer.transport.set_write_buffer_limits(high=1, low=0)
    try:
        yield stream
    finally:
        stream.writer.transport.abort()
        with suppress(OSError):
            await stream.writer.wait_closed()


async def connect(addresses: Sequence[str], port: int, **tls: Any) -> Stream:
    """Connect to the first of these numeric addresses that answers."""

    async def attempt(address: str, patience: float) -> Stream:
        async with asyncio.timeout(patience):
            return Stream(*await asyncio.open_connection(address, port, **tls))

    for address in addresses[:-1]:
        with suppress(OSError):
            return await attempt(address, _NEXT_ADDRESS)
    return await attempt(addresses[-1], _CONNECTING)


async def splice(one: Stream, other: Stream) -> None:
    """Copy both ways, until both sides have finished or one has failed."""
    await together(_copy(one, other), _copy(other, one), until=asyncio.FIRST_EXCEPTION)


async def together(*work: Coroutine[Any, Any, None], until: str) -> None:
    """Run coroutines until `asyncio.wait` returns, end the rest, and raise the first failure."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        await asyncio.wait(tasks, return_when=until)
    finally:
        for task in tasks:
            task.cancel()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome


async def _copy(source: Stream, sink: Stream) -> None:
    while data := await source.receive():
        await sink.send(data)
    sink.finish_sending()
