"""The side that a vendor's binary talks to: who may ask, and for which paths."""

import asyncio
import re
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from .._concurrency.loopback import Message, Receive, Send, serving
from .._concurrency.tasks import TaskOwner, in_cancel_scope
from .._values.updates import VendorError
from . import upstream
from .endpoint import Endpoint, HttpRequest, HttpResponse
from .relay import MAX_REPLY_BYTES, NOT_NOW, Relay, refusal
from .wires import wire_for

MAX_REQUEST_BYTES = 256 << 20
KEEP_ALIVE_SECONDS = 20.0
_SIDE_REQUEST_SECONDS = 60
_NOT_FOUND = refusal(404, "The gateway does not forward this path.")


@asynccontextmanager
async def serve(
    listener: socket.socket, secret: str, endpoint: Endpoint, relay: Callable[[], Relay | None]
) -> AsyncIterator[None]:
    async def load_certificates() -> None:
        with suppress(VendorError):  # The first call meets it again, and can report it.
            await upstream.transport_for(endpoint.network, endpoint.url)

    tasks = TaskOwner()
    tasks.start(load_certificates())
    try:
        async with serving(_App(secret, endpoint, relay, tasks), listener):
            yield
    finally:
        tasks.cancel()


class _Reply:
    """A response that may have to begin before its content is known."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._filler: HttpResponse | None = None

    async def fill(self, filler: HttpResponse) -> None:
        if self._filler is None:
            self._filler = filler
            await self._start(filler)
        await self._send({"type": "http.response.body", "body": filler.body, "more_body": True})

    async def end_with(self, response: HttpResponse) -> None:
        body = response.body
        if self._filler is None:
            await self._start(response, (b"content-length", b"%d" % len(body)))
        elif _is_stream(self._filler) and not _is_stream(response):  # An error, as an event.
            body = b"data: " + b" ".join(body.splitlines()) + b"\n\n"
        await self._send({"type": "http.response.body", "body": body})

    async def _start(self, response: HttpResponse, *more: tuple[bytes, bytes]) -> None:
        head = {"status": response.status, "headers": [*response.headers, *more]}
        await self._send({"type": "http.response.start", **head})


def _is_stream(response: HttpResponse) -> bool:
    return dict(response.headers).get(b"content-type", b"").startswith(b"text/event-stream")


@dataclass(frozen=True)
class _App:
    secret: str
    endpoint: Endpoint
    current_relay: Callable[[], Relay | None]
    tasks: TaskOwner

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        reply = _Reply(send)
        await reply.end_with(await self._answer(scope, receive, reply))

    async def _answer(self, scope: Message, receive: Receive, reply: _Reply) -> HttpResponse:
        secret, slash, rest = scope["raw_path"][1:].partition(b"/")
        if not secrets.compare_digest(secret, self.secret.encode()):
            return _NOT_FOUND
        path = scope["path"].removeprefix(f"/{self.secret}")
        wire = wire_for(self.endpoint.wire, path if self.endpoint.serves_images else "")
        is_call = scope["method"] == "POST" and wire.is_call(path)
        is_side = self.endpoint.side_paths and re.fullmatch(self.endpoint.side_paths, path)
        # With these, the endpoint might read another path than the one that was checked.
        if not (is_call or is_side) or re.search(r"/\.\.?(/|$)|[?#;\\]", path):
            return _NOT_FOUND
        if is_call and self.current_relay() is None:
            return NOT_NOW
        if (body := await _read_body(receive)) is None:
            return refusal(413, f"The request is over {MAX_REQUEST_BYTES >> 20} MiB.")
        query = scope["query_string"] and b"?" + scope["query_string"]
        request = HttpRequest(
            method=scope["method"],
            url=self.endpoint.url.rstrip("/") + (slash + rest + query).decode("latin-1"),
            headers=upstream.forwarded_headers(scope["headers"]),
            body=body,
        )
        if not is_call:
            return await self._while_awaited(
                self.tasks.start(in_cancel_scope(self._pass_on(request))), receive
            )
        if (relay := self.current_relay()) is None:
            return NOT_NOW
        call = relay.start(request, partial(upstream.send, self.endpoint.network))
        return await self._while_awaited(call, receive, partial(self._keep_alive, request, reply))

    async def _keep_alive(self, request: HttpRequest, reply: _Reply) -> None:
        if filler := self.endpoint.keep_alive(request):
            await reply.fill(filler)

    async def _while_awaited(
        self,
        work: asyncio.Task[HttpResponse | None],
        receive: Receive,
        meanwhile: Callable[[], Awaitable[None]] | None = None,
    ) -> HttpResponse:
        """If the vendor hangs up, so do we, and the model stops writing."""

        async def hung_up() -> None:
            await receive()

        both: list[asyncio.Task[Any]] = [work, self.tasks.start(hung_up())]
        try:
            while not any(task.done() for task in both):
                done, _ = await asyncio.wait(
                    both, timeout=KEEP_ALIVE_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                if meanwhile and not done:
                    await meanwhile()
        finally:
            for task in both:
                task.cancel()
        succeeded = work.done() and not work.cancelled() and not work.exception()
        return (work.result() if succeeded else None) or NOT_NOW

    async def _pass_on(self, request: HttpRequest) -> HttpResponse | None:
        body = bytearray()
        try:
            async with asyncio.timeout(_SIDE_REQUEST_SECONDS):
                if relay := self.current_relay():
                    request = await relay.with_credentials(request)
                async with upstream.send(self.endpoint.network, request) as incoming:
                    while len(body) <= MAX_REPLY_BYTES and (chunk := await incoming.read()):
                        body += chunk
        except (VendorError, TimeoutError) as error:
            return refusal(502, str(error) or "The endpoint did not answer in time.")
        return HttpResponse(incoming.status, incoming.headers, bytes(body))


async def _read_body(receive: Receive) -> bytes | None:
    """None if it is too large, or if the vendor hung up before its end."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message["body"]
        if len(body) > MAX_REQUEST_BYTES:
            break
        if not message["more_body"]:
            return bytes(body)
    return None
