"""A conversation. The binary runs its own loop, and the gateway meters and limits each call."""

import base64
from typing import Any

from agent_runtime_kit.adapter import Answer, Host, Image, Prompt, Session

from .calls import Calls
from .client import Client
from .gate import Gate
from .turn import Turn


class ClaudeConnection:
    def __init__(self, client: Client, gate: Gate, calls: Calls, session: Session) -> None:
        self.session = session
        self.used = False
        self._client = client
        self._gate = gate
        self._calls = calls

    @property
    def alive(self) -> bool:
        return self._client.alive

    async def turn(self, prompt: Prompt, host: Host) -> Answer:
        assert self.session.route
        self.used = True
        with self._gate.serving(Turn(host, self._calls, self.session.route)) as turn:
            await self._say(prompt)
            async for message in self._client.messages():
                turn.read(message)
            return turn.answer

    async def steer(self, text: str) -> bool:
        if running := self._gate.turn is not None:
            await self._say(Prompt(text))
        return running

    async def interrupt(self) -> None:
        await self._client.interrupt()

    async def _say(self, prompt: Prompt) -> None:
        self._gate.expect(prompt.text)
        content = [*map(_image, prompt.images), {"type": "text", "text": prompt.text}]
        # `client_composed` keeps `@path` and `/command` from being expanded.
        await self._client.send(content, client_composed=True)


def _image(image: Image) -> dict[str, Any]:
    data = base64.b64encode(image.data).decode()
    source = {"type": "base64", "media_type": image.media_type, "data": data}
    return {"type": "image", "source": source}
