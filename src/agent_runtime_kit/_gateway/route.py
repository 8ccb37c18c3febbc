"""One vendor process's way to its model: a loopback port with a secret path and a dummy key."""

import asyncio
import contextvars
import secrets
import socket
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import ParamSpec, Self, TypeVar

from .._concurrency.engine import engine
from .._concurrency.loading import import_in_thread
from .._concurrency.tasks import TaskOwner
from .endpoint import Endpoint, HttpRequest
from .network import LOOPBACK
from .relay import Amend, CallHooks, Intercept, Relay, Rewrite, RunLink
from .wires import ModelReply

P = ParamSpec("P")
T = TypeVar("T")

# Seconds. Beside an import, each system call on the way to the binary's start waits for the GIL.
_HEAD_START = 0.03


def _on_this_loop(hook: Callable[P, Awaitable[T]]) -> Callable[P, Awaitable[T]]:
    """An adapter whose SDK blocks has a loop of its own, apart from the gateway's."""
    loop = asyncio.get_running_loop()

    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        async def run() -> T:
            return await hook(*args, **kwargs)

        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(run(), loop))

    return call


def _intercepting_here(hook: Intercept) -> Intercept:
    async def intercept(request: HttpRequest) -> Amend | Rewrite | None:
        amend = await hook(request)
        if isinstance(amend, Rewrite):
            return replace(amend, amend=_on_this_loop(amend.amend))
        return amend and _on_this_loop(amend)

    return _on_this_loop(intercept)


class Route:
    """Open it with `with` before the binary starts, and name it in the `Session`.

    The binary gets `url` as its base URL and `key` as its key. Its model calls pass only while
    the core runs a turn of that session.

    Hooks serve a vendor that has none of its own. They run on the loop that made the route.
    `before_call` comes before the limits are looked at, and refuses a main call by returning False.
    `intercept` comes next, for every call, and refuses it by returning None. Else it returns a
    function that gets the reply, a failed one too, and returns what the vendor receives. To send
    another request than the vendor's, it returns that function in a `Rewrite`.
    `on_reply` sees every call, main or not, with its good reply, before the vendor has that.
    No hook sees a call of OpenAI's Images API.
    """

    url: str
    """The base URL to give to the binary. It is set when the route is entered."""

    def __init__(
        self,
        endpoint: Endpoint,
        *,
        before_call: Callable[[], Awaitable[bool]] | None = None,
        intercept: Intercept | None = None,
        on_reply: Callable[[HttpRequest, ModelReply], Awaitable[None]] | None = None,
    ) -> None:
        self.endpoint = endpoint
        """The real API, to which the gateway forwards this route's calls."""
        self.key = f"sk-agent-runtime-{secrets.token_hex(16)}"
        """The dummy key to give to the binary. The gateway replaces it with the endpoint's."""
        self._secret = secrets.token_hex(16)
        self._hooks = CallHooks(
            before_call and _on_this_loop(before_call),
            intercept and _intercepting_here(intercept),
            on_reply and _on_this_loop(on_reply),
        )
        self._relay: Relay | None = None
        self._failure: BaseException | None = None
        self._closed = asyncio.Event()

    @property
    def last_reply(self) -> ModelReply | None:
        """This turn's latest good reply to a main call. It is set before the vendor has it."""
        return relay.last_reply if (relay := self._relay) else None

    def __enter__(self) -> Self:
        # Connections wait in the socket's queue while the HTTP libraries load.
        listener = socket.create_server((LOOPBACK, 0))
        self.url = f"http://{LOOPBACK}:{listener.getsockname()[1]}/{self._secret}"
        self._loop = engine().loop
        self._loop.call_soon_threadsafe(
            TaskOwner(self._fail).start, self._serve(listener), context=contextvars.Context()
        )
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._loop.call_soon_threadsafe(self._closed.set)

    @contextmanager
    def serving(self, run: RunLink) -> Iterator[Relay]:
        """Let model calls pass for one turn. Only the core calls this."""
        self._relay = relay = Relay(self.endpoint, self.key, self._hooks, run)
        if self._failure:
            relay.fail(self._failure)
        try:
            yield relay
        finally:
            self._relay = None
            relay.close()

    def _fail(self, error: BaseException) -> None:
        """The binary would only see a closed port, and try it again and again."""
        self._failure = error
        if self._relay:
            self._relay.fail(error)

    async def _serve(self, listener: socket.socket) -> None:
        with listener:
            if (module := f"{__package__}.server") not in sys.modules:
                await asyncio.sleep(_HEAD_START)
            await import_in_thread(module)
            from .server import serve

            async with serve(listener, self._secret, self.endpoint, lambda: self._relay):
                await self._closed.wait()
