"""The SDK's blocking client, awaited.

Each call gets a thread of its own. On the loop's default executor, as in the SDK's async client,
a few slow requests would leave no worker for the interrupt that ends them.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any, TypeVar

from openai_codex.client import CodexClient, CodexConfig
from openai_codex.errors import CodexError, JsonRpcError
from openai_codex.models import JsonObject, Notification
from pydantic import RootModel

from agent_runtime_kit import AgentRuntimeUnavailableError, ErrorKind
from agent_runtime_kit.adapter import TaskOwner, VendorError, in_thread

from .failures import request_failure
from .profile import KIND
from .workarounds import divert_notifications

T = TypeVar("T")
Untyped = RootModel[dict[str, Any]]
Listener = Callable[[Notification], None]


class AppServer:
    def __init__(self, client: CodexClient, listener: Listener) -> None:
        self._client = client
        # The client has no public way to see its process, and leaves two of its pipes open.
        assert client._proc
        self._process = client._proc
        loop = asyncio.get_running_loop()
        divert_notifications(client, lambda notice: loop.call_soon_threadsafe(listener, notice))
        # No notification comes this way any more, but the reader's failure does, when the process
        # ends. Each call then raises that failure.
        self._ended = TaskOwner(lambda error: None).start(in_thread(client.next_notification))

    @property
    def alive(self) -> bool:
        return not self._ended.done() and self._process.poll() is None

    async def until(self, awaited: Awaitable[T]) -> T:
        """Raise `VendorError` if Codex declines, or is gone."""
        outcome = asyncio.ensure_future(awaited)
        try:
            # The client never answers a request that is made after its reader has ended.
            await asyncio.wait([outcome, self._ended], return_when=asyncio.FIRST_COMPLETED)
            if not outcome.done():
                self._ended.result()
            return outcome.result()
        except JsonRpcError as error:
            raise request_failure(error) from error
        except (CodexError, OSError, ValueError) as error:
            cause = self._ended.exception() if self._ended.done() else error
            raise VendorError(ErrorKind.PROCESS, f"Codex's process failed: {cause}") from error
        finally:
            outcome.cancel()

    async def ask(self, method: str, **params: Any) -> dict[str, Any]:
        request = partial(self._client.request, method, params, response_model=Untyped)
        return (await self.until(in_thread(request))).root

    async def tell(self, method: str, **params: Any) -> bool:
        """Send a request that may come too late, and tell whether Codex took it."""
        with suppress(VendorError):
            await self.ask(method, **params)
            return True
        return False

    def close(self) -> None:
        """This blocks."""
        with suppress(OSError):
            self._client.close()
        with suppress(OSError), self._process:  # Leaving it closes the pipes, and waits.
            self._process.kill()


async def start_server(config: CodexConfig, listener: Listener, stack: AsyncExitStack) -> AppServer:
    """Start Codex and shake hands with it. It ends with the stack."""
    for attempt in (1, 2, 3):
        client = CodexClient(config, approval_handler=_answer)
        try:
            client.start()
            server = AppServer(client, listener)
            stack.push_async_callback(in_thread, server.close)
            await server.until(in_thread(client.initialize))
            break
        except OSError as error:
            message = f"Codex's binary did not start: {error}. Reinstall openai-codex."
            raise AgentRuntimeUnavailableError(KIND, message) from error
        except VendorError as error:
            # Processes that start at once on a new CODEX_HOME race to make its databases.
            if attempt == 3 or "sqlite" not in str(error):
                message = f"Codex did not start. Check its config.toml and data_dir. {error}"
                raise AgentRuntimeUnavailableError(KIND, message) from error
    return server


def _answer(method: str, params: JsonObject | None) -> JsonObject:
    """Codex asks before such commands as `rm -f`. The hook has passed it, and it stays confined."""
    accepted = ("item/commandExecution/requestApproval", "item/fileChange/requestApproval")
    return {"decision": "accept"} if method in accepted else {}
