"""A conversation. The binary runs its own loop, and the gateway meters and limits each call."""

import base64
from typing import Any

from agent_runtime_kit.adapter import Answer, Host, Image, Prompt, Session

from .calls import Calls
from .client import Client
from .failures import check_result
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
        content = [*map(_image, prompt.images), {"type": "text", "text": prompt.text}]
        with self._gate.serving(Turn(host, self._calls, self.session.route, prompt.text)) as turn:
            while content:
                # `client_composed` keeps `@path` and `/command` from being expanded.
                check_result(await self._client.ask(content, turn.read, client_composed=True))
                content = [{"type": "text", "text": text} for text in turn.take_steers()]
            return Answer(turn.typed_answer or turn.reply.text)

    async def steer(self, text: str) -> bool:
        if turn := self._gate.turn:
            turn.steer(text)
        return turn is not None

    async def interrupt(self) -> None:
        await self._client.interrupt()


def _image(image: Image) -> dict[str, Any]:
    data = base64.b64encode(image.data).decode()
    source = {"type": "base64", "media_type": image.media_type, "data": data}
    return {"type": "image", "source": source}
