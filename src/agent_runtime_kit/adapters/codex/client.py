"""The SDK's blocking client, awaited.

Each call gets a thread of its own. On the loop's default executor, as in the SDK's async client,
a few running turns would leave no worker for the interrupt that ends them.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, TypeVar

from openai_codex.client import CodexClient, CodexConfig
from openai_codex.errors import CodexError, JsonRpcError
from openai_codex.models import JsonObject, Notification
from pydantic import BaseModel, RootModel

from agent_runtime_kit import AgentRuntimeUnavailableError, ErrorKind
from agent_runtime_kit.adapter import TaskOwner, VendorError, in_thread

from .profile import KIND

T = TypeVar("T")
ModelT = TypeVar("ModelT", bound=BaseModel)
Untyped = RootModel[dict[str, Any]]


class AppServer:
    def __init__(self, client: CodexClient) -> None:
        self._listener: Callable[[Notification], None] | None = None
        self._client = client
        self._loop = asyncio.get_running_loop()
        # The client has no public way to see its process, and leaves two of its pipes open.
        assert client._proc
        self._process = client._proc
        # The reader fails when the process ends, and each call then raises that failure.
        self._ended = TaskOwner(lambda error: None).start(in_thread(self._read_notices))

    @property
    def alive(self) -> bool:
        return not self._ended.done() and self._process.poll() is None

    @contextmanager
    def notices_to(self, listener: Callable[[Notification], None]) -> Iterator[None]:
        self._listener = listener
        try:
            yield
        finally:
            self._listener = None

    async def call(self, method: Callable[[CodexClient], T]) -> T:
        """Raise `JsonRpcError` if Codex declines, and `VendorError` if it is gone."""
        outcome = asyncio.ensure_future(in_thread(method, self._client))
        try:
            # The client never answers a request that is made after its reader has ended.
            await asyncio.wait([outcome, self._ended], return_when=asyncio.FIRST_COMPLETED)
            return outcome.result() if outcome.done() else self._ended.result()
        except JsonRpcError:
            raise
        except (CodexError, OSError, ValueError) as error:
            cause = self._ended.exception() if self._ended.done() else error
            raise VendorError(ErrorKind.PROCESS, f"Codex's process failed: {cause}") from error
        finally:
            outcome.cancel()

    async def request(self, method: str, params: dict[str, Any], reply: type[ModelT]) -> ModelT:
        return await self.call(lambda client: client.request(method, params, response_model=reply))

    async def run_turn(
        self, thread: str, items: list[JsonObject], params: JsonObject, began: Callable[[str], None]
    ) -> None:
        """Start a turn and pass on its notifications, in order, until it has ended."""

        def follow(client: CodexClient) -> None:
            turn_id = client.turn_start(thread, items, params).turn.id
            self._post(began, turn_id)
            try:
                while True:
                    notification = client.next_turn_notification(turn_id)
                    self._post(self._notice, notification)
                    if notification.method == "turn/completed":
                        return
            finally:
                client.unregister_turn_notifications(turn_id)

        await self.call(follow)

    def close(self) -> None:
        """This blocks."""
        with suppress(OSError):
            self._client.close()
        self._process.kill()
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout, self._process.stderr):
            with suppress(OSError):
                assert pipe
                pipe.close()

    def _read_notices(self) -> Any:
        while True:
            self._post(self._notice, self._client.next_notification())

    def _notice(self, notification: Notification) -> None:
        if self._listener:
            self._listener(notification)

    def _post(self, callback: Callable[[T], None], value: T) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(callback, value)


@asynccontextmanager
async def app_server(config: CodexConfig) -> AsyncIterator[AppServer]:
    """Start Codex and shake hands with it."""
    for attempts_left in (2, 1, 0):
        client = CodexClient(config, approval_handler=_answer)
        try:
            client.start()
        except OSError as error:
            raise AgentRuntimeUnavailableError(
                KIND, f"Codex's binary did not start: {error}. Reinstall openai-codex."
            ) from error
        server = AppServer(client)
        try:
            try:
                await server.call(CodexClient.initialize)
            except (VendorError, JsonRpcError) as error:
                # Processes that start at once on a new CODEX_HOME race to make its databases.
                if attempts_left and "sqlite" in str(error):
                    continue
                raise AgentRuntimeUnavailableError(
                    KIND, f"Codex did not start. Check its config.toml and data_dir. {error}"
                ) from error
            yield server
            return
        finally:
            await in_thread(server.close)


def _answer(method: str, params: JsonObject | None) -> JsonObject:
    """Codex asks before such commands as `rm -f`. The hook has passed it, and it stays confined."""
    if method == "mcpServer/elicitation/request":
        return {"action": "decline"}
    accepted = ("item/commandExecution/requestApproval", "item/fileChange/requestApproval")
    return {"decision": "accept"} if method in accepted else {}
