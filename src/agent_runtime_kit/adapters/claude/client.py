"""One running binary: the SDK's client, with its failures translated."""

import uuid
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any

import psutil
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, Message, ResultMessage

from .failures import launch_failure, process_failure
from .workarounds import process_id


class Client:
    def __init__(self) -> None:
        self.stderr: deque[str] = deque(maxlen=10)
        self._interrupted = False
        self._process: psutil.Process | None = None
        self._unanswered: set[str] = set()
        self._busy = False

    @property
    def alive(self) -> bool:
        with suppress(psutil.Error):
            process = self._process
            return bool(process and process.is_running() and process.status() != "zombie")
        return False

    @property
    def idle(self) -> bool:
        """Nothing of the last turn can reach into another."""
        return not (self._busy or self._interrupted)

    async def start(self, options: ClaudeAgentOptions) -> Mapping[str, Any]:
        """Return what the binary reports of itself."""
        self._sdk = ClaudeSDKClient(options)
        try:
            await self._sdk.connect()
        except Exception as error:  # The SDK raises plain `Exception` too.
            raise launch_failure(error, self.stderr, options.resume) from error
        with suppress(psutil.Error):
            self._process = psutil.Process(process_id(self._sdk))
        return await self._sdk.get_server_info() or {}

    async def send(self, content: str | list[dict[str, Any]], **flags: bool) -> None:
        """Send a user message. If the binary is at work, it joins the next model call."""

        async def one_message() -> AsyncIterator[dict[str, Any]]:
            yield {"type": "user", "message": message, "uuid": message_id, **flags}

        message, message_id = {"role": "user", "content": content}, str(uuid.uuid4())
        self._unanswered.add(message_id)
        self._busy = True
        try:
            await self._sdk.query(one_message())
        except Exception as error:
            raise process_failure(error, self.stderr) from error

    async def messages(self) -> AsyncIterator[Message]:
        """Yield all that follows, until each message is answered and no subagent is at work."""
        try:
            while self._unanswered:
                message = None
                async for message in self._sdk.receive_response():
                    if isinstance(message, ResultMessage):
                        self._unanswered -= set(message.user_message_uuids or ())
                    yield message
                if message is None or not self.alive:
                    raise EOFError("it exited with no result.")
        except Exception as error:
            raise process_failure(error, self.stderr) from error
        self._busy = False

    async def interrupt(self) -> None:
        self._interrupted = True
        if self._busy:
            with suppress(Exception):  # A dead binary ends the turn by itself.
                await self._sdk.interrupt()

    async def close(self) -> None:
        if self._busy and self._process:
            # The SDK would give it five seconds to finish its work.
            with suppress(psutil.Error):
                self._process.kill()
        await self._sdk.disconnect()
