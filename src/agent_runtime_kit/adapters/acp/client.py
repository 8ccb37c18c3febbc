"""The protocol, over an agent's standard streams. It only starts, prompts and cancels."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from acp import PROTOCOL_VERSION, RequestError
from acp.connection import Connection

from agent_runtime_kit import ErrorKind
from agent_runtime_kit.adapter import VendorError

MAX_MESSAGE_BYTES = 32 << 20
_MAX_STRAY_LINES = 1000
_MAX_UNREAD_MESSAGES = 1000


class Lines:
    """The SDK's transport, with limits. Its own reads a line of any length."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.problem: str | None = None
        """Why it has stopped reading."""
        self._reader, self._writer = reader, writer
        self._stray = self._unread = 0

    async def send(self, message: dict[str, Any]) -> None:
        self._writer.write(json.dumps(message).encode() + b"\n")
        self._unread += 1
        try:
            await self._writer.drain()
        finally:
            self._unread -= 1

    async def receive(self) -> dict[str, Any] | None:
        while not self.problem:
            await asyncio.sleep(0)  # A full buffer would otherwise hold the loop.
            try:
                line = await self._reader.readuntil()
            except asyncio.LimitOverrunError:
                self.problem = f"it printed a line of more than {MAX_MESSAGE_BYTES >> 20} MiB"
            except (asyncio.IncompleteReadError, OSError):
                self.problem = "it has ended"
            else:
                if message := self._message_in(line):
                    return message
        return None

    async def close(self) -> None:
        self._writer.transport.abort()

    def _message_in(self, line: bytes) -> dict[str, Any] | None:
        if self._unread > _MAX_UNREAD_MESSAGES:
            self.problem = "it sends requests and does not read the answers"
            return None
        with suppress(ValueError, RecursionError):
            match json.loads(line):
                case {"jsonrpc": "2.0"} as message if _is_well_formed(message):
                    return dict(message)
        self._stray += 1
        if self._stray > _MAX_STRAY_LINES:
            self.problem = f"it prints lines that are not the protocol's, such as {line[:80]!r}"
        return None


def _is_well_formed(message: dict[str, Any]) -> bool:
    return isinstance(message.get("id"), int | str | None) and isinstance(
        message.get("error"), dict | None
    )


class Client:
    def __init__(self, lines: Lines, on_progress: Callable[[str, dict[str, Any]], None]) -> None:
        self._lines = lines
        self._on_progress = on_progress
        self._connection = Connection(self._handle, lines)
        self._session_id: object = None

    @property
    def alive(self) -> bool:
        return self._lines.problem is None

    async def start(self, workspace: str, *, rehearse: bool) -> None:
        # With no file system or terminal on offer, all of the agent's work stays in the sandbox.
        hello = {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}}
        if await self._ask("initialize", hello, "protocolVersion") != PROTOCOL_VERSION:
            raise VendorError(ErrorKind.UNKNOWN, f"it does not speak ACP {PROTOCOL_VERSION}")
        session = {"cwd": workspace, "mcpServers": []}
        if rehearse:
            self._session_id = await self._ask("session/new", session, "sessionId")
            with suppress(VendorError):
                await self.prompt("Hello.")
        self._session_id = await self._ask("session/new", session, "sessionId")

    async def prompt(self, text: str) -> None:
        prompt = {"sessionId": self._session_id, "prompt": [{"type": "text", "text": text}]}
        if (reason := await self._ask("session/prompt", prompt, "stopReason")) != "end_turn":
            raise VendorError(ErrorKind.UNKNOWN, f"it stopped by itself, with {reason!r:.80}")

    async def cancel(self) -> None:
        with suppress(OSError):
            cancel = {"sessionId": self._session_id}
            await self._connection.send_notification("session/cancel", cancel)

    async def close(self) -> None:
        self._lines.problem = self._lines.problem or "it has ended"
        await self._connection.close()

    async def _ask(self, method: str, params: dict[str, Any], wanted: str) -> object:
        try:
            result = await self._connection.send_request(method, params)
        except RequestError as error:
            said = f"{error} {error.data or ''}".strip()
            raise VendorError(ErrorKind.UNKNOWN, f"it failed {method} ({said:.500})") from None
        except OSError:
            raise VendorError(ErrorKind.PROCESS, self._lines.problem or "it has ended") from None
        if not (isinstance(result, dict) and wanted in result):
            raise VendorError(ErrorKind.UNKNOWN, f"its answer to {method} has no {wanted}")
        return result[wanted]

    async def _handle(self, method: str, params: Any, is_notification: bool) -> object:
        match method, params:
            case "session/update", {"update": {"toolCallId": str(call_id)} as update}:
                self._on_progress(call_id, dict(update))
            case "session/request_permission", {"options": list(options)}:
                # The agent knows only of calls that have passed the gate.
                for option in options:
                    match option:
                        case {"kind": "allow_once", "optionId": chosen}:
                            return {"outcome": {"outcome": "selected", "optionId": chosen}}
                return {"outcome": {"outcome": "cancelled"}}
            case _ if not is_notification:
                raise RequestError.method_not_found(method)
        return None
