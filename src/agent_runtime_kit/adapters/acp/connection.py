"""A conversation with one agent."""

import asyncio
from contextlib import suppress

from agent_runtime_kit.adapter import Answer, Host, Prompt, Session, VendorError

from .client import Client
from .mediator import Mediator

_KEPT_BYTES = 600
_LAST_WORDS = 0.1


class ErrorOutput:
    """The end of what the agent has written to its standard error."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self._tail = b""
        self._ended = asyncio.Event()

    async def follow(self) -> None:
        with suppress(OSError):
            while data := await self._reader.read(1 << 16):
                self._tail = (self._tail + data)[-_KEPT_BYTES:]
        self._ended.set()

    async def last_words(self) -> str:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._ended.wait(), _LAST_WORDS)
        text = self._tail.decode(errors="replace").strip()
        return text and f" It last wrote: {text!r}"


class AcpConnection:
    def __init__(
        self, session: Session, client: Client, mediator: Mediator, errors: ErrorOutput
    ) -> None:
        self.session = session
        self._client, self._mediator, self._errors = client, mediator, errors

    @property
    def alive(self) -> bool:
        return self._client.alive

    async def turn(self, prompt: Prompt, host: Host) -> Answer:
        mediator = self._mediator
        async with mediator.turn(host):
            try:
                await self._client.prompt(mediator.placeholder_for(prompt))
                while late := mediator.take_steering():
                    await self._client.prompt(mediator.placeholder_for(late))
            except VendorError as error:
                message = f"The agent failed: {error}.{await self._errors.last_words()}"
                raise VendorError(error.kind, message) from None
        return Answer(mediator.answer)

    async def steer(self, text: str) -> bool:
        return self._mediator.steer(text)

    async def interrupt(self) -> None:
        await self._client.cancel()
