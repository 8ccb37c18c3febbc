"""One running binary: the SDK's client, with its failures translated."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from typing import Any

import psutil
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, Message, ResultMessage

from .failures import launch_failure, process_failure
from .workarounds import process_id

Content = str | list[dict[str, Any]]


class Client:
    def __init__(self) -> None:
        self.stderr: deque[str] = deque(maxlen=10)
        self.info: Mapping[str, Any] = {}
        self._process: psutil.Process | None = None
        self._busy = False
        self.interrupted = False

    @property
    def alive(self) -> bool:
        with suppress(psutil.Error):
            process = self._process
            return bool(process and process.is_running() and process.status() != "zombie")
        return False

    async def start(self, options: ClaudeAgentOptions, resumed: str | None) -> None:
        self.sdk = ClaudeSDKClient(options)
        try:
            await self.sdk.connect()
        except Exception as error:  # The SDK raises plain `Exception` too.
            raise launch_failure(error, self.stderr, resumed) from error
        self.info = await self.sdk.get_server_info() or {}
        with suppress(psutil.Error):
            self._process = psutil.Process(process_id(self.sdk))

    async def ask(
        self, content: Content, read: Callable[[Message], None], **flags: bool
    ) -> ResultMessage:
        """Send a user message, and pass all that follows to `read` until its result comes."""

        async def one_message() -> AsyncIterator[dict[str, Any]]:
            yield {"type": "user", "message": {"role": "user", "content": content}, **flags}

        self._busy = True
        try:
            await self.sdk.query(one_message())
        except Exception as error:
            raise process_failure(error, self.stderr) from error
        messages = self.sdk.receive_messages()
        while message := await self._next(messages):
            if not isinstance(message, ResultMessage):
                read(message)
            elif message.origin is None:  # The others end turns that the binary began by itself.
                self._busy = False
                return message
        raise process_failure("it exited with no result.", self.stderr)

    async def interrupt(self) -> None:
        self.interrupted = True
        if self._busy:
            with suppress(Exception):  # A dead binary ends the turn by itself.
                await self.sdk.interrupt()

    async def close(self) -> None:
        if self._busy and self._process:
            # The SDK would give it five seconds to finish its work.
            with suppress(psutil.Error):
                self._process.kill()
        await self.sdk.disconnect()

    async def _next(self, messages: AsyncIterator[Message]) -> Message | None:
        try:
            return await anext(messages, None)
        except Exception as error:
            raise process_failure(error, self.stderr) from error
