"""An HTTP proxy for one connection from inside the sandbox. All that it reads is the agent's."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus

import h11

from .entries import Entry, split_authority
from .routes import Refusal, Route, Router
from .streams import Stream, holding, splice, together

_MAX_HEAD = 64 << 10
_IDLE = 60.0
_URL = re.compile(r"(?i:http)://(?P<authority>[^/?#]*)(?P<path>[^#]*)")
_HOP_BY_HOP = {
    *(b"connection", b"keep-alive", b"te", b"trailer", b"upgrade"),
    *(b"proxy-connection", b"proxy-authorization", b"proxy-authenticate"),
}
_FRAMING = {b"content-length", b"transfer-encoding"}

Headers = list[tuple[bytes, bytes]]


class _Peer:
    def __init__(self, stream: Stream, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.stream = stream
        self.http = h11.Connection(role, max_incomplete_event_size=_MAX_HEAD)

    async def receive(self) -> object:
        await asyncio.sleep(0)  # A flood of tiny chunks must not hold up the engine.
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.stream.receive())
        return event

    async def send(self, event: h11.Event) -> None:
        await self.stream.send(self.http.send(event) or b"")

    async def pass_body_to(self, other: "_Peer") -> None:
        while isinstance(event := await self.receive(), h11.Data):
            await other.send(h11.Data(event.data))
        await other.send(h11.EndOfMessage())


async def serve_proxy(stream: Stream, router: Router) -> None:
    """Check and pass on each request. A failure of either connection raises `OSError`."""
    client = _Peer(stream, h11.SERVER)
    try:
        while request := await _next_request(client):
            await (_tunnel if request.method == b"CONNECT" else _forward)(client, request, router)
            if not (client.http.our_state is client.http.their_state is h11.DONE):
                break
            client.http.start_next_cycle()
    except Refusal as refusal:
        await _refuse(client, refusal)
    except h11.ProtocolError:
        await _refuse(client, Refusal(HTTPStatus.BAD_REQUEST, "The request is bad or too large"))
    await stream.linger()


async def _next_request(client: _Peer) -> h11.Request | None:
    async with asyncio.timeout(_IDLE):
        event = await client.receive()
    return event if isinstance(event, h11.Request) else None


async def _tunnel(client: _Peer, request: h11.Request, router: Router) -> None:
    target = _target(request.target.decode(), 443)
    async with asyncio.timeout(_IDLE):
        if not isinstance(await client.receive(), h11.EndOfMessage):
            raise Refusal(HTTPStatus.BAD_REQUEST, "CONNECT takes no body")
    route = await router.open(target, tunnel=True)
    async with holding(route.stream) as server:
        early = await _ask_for_tunnel(route, target) if route.through_proxy else b""
        await client.send(h11.Response(status_code=200, reason="Connected", headers=[]))
        await client.stream.send(early)
        await server.send(client.http.trailing_data[0])
        await splice(client.stream, server)


async def _ask_for_tunnel(route: Route, target: Entry) -> bytes:
    """Return what the target has sent already."""
    proxy = _Peer(route.stream, h11.CLIENT)
    headers = [(b"Host", str(target).encode()), *route.login]
    with _as_bad_gateway("The host's own proxy"):
        async with asyncio.timeout(_IDLE):
            await proxy.send(h11.Request(method="CONNECT", target=str(target), headers=headers))
            await proxy.send(h11.EndOfMessage())
            while not isinstance(response := await proxy.receive(), h11.Response):
                pass
    if not 200 <= response.status_code < 300:
        raise _refused_by_proxy(target, response)
    return proxy.http.trailing_data[0]


async def _forward(client: _Peer, request: h11.Request, router: Router) -> None:
    if not (url := _URL.fullmatch(request.target.decode())):
        raise Refusal(HTTPStatus.BAD_REQUEST, "This is a proxy. Send CONNECT or an http:// URL")
    if request.method.upper() in (b"TRACE", b"TRACK"):
        # The host's own proxy would echo the request, with its password.
        raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "The sandbox's proxy does not pass TRACE")
    target = _target(url["authority"], 80)
    # Only what was checked goes on: another Host header could reach another site at that address.
    host = str(target).removesuffix(":80")
    path = url["path"] if url["path"].startswith("/") else f"/{url['path']}"
    route = await router.open(target, tunnel=False)
    async with holding(route.stream):
        server = _Peer(route.stream, h11.CLIENT)
        own = [(b"Host", host.encode()), (b"Connection", b"close"), *route.login]
        await server.send(
            h11.Request(
                method=request.method,
                target=f"http://{host}{path}" if route.through_proxy else path,
                headers=[*own, *_end_to_end(request)],
            )
        )
        await together(
            _pass_request(client, server),
            _pass_response(server, client, target, route),
            until=asyncio.FIRST_COMPLETED,
        )


async def _pass_request(client: _Peer, server: _Peer) -> None:
    """Return only if the client hangs up."""
    with suppress(OSError):  # A server may answer and close before it has read the whole body.
        await client.pass_body_to(server)
    while len(client.http.trailing_data[0]) < _MAX_HEAD:
        client.http.receive_data(data := await client.stream.receive())
        if not data:
            return
    await asyncio.Event().wait()


async def _pass_response(server: _Peer, client: _Peer, target: Entry, route: Route) -> None:
    with _as_bad_gateway(str(target)):
        while not isinstance(response := await server.receive(), h11.Response):
            if client.http.they_are_waiting_for_100_continue:
                await client.send(h11.InformationalResponse(status_code=100, headers=[]))
        if route.through_proxy and response.status_code == 407:
            raise _refused_by_proxy(target, response)
        status, headers = response.status_code, _end_to_end(response)
        await client.send(h11.Response(status_code=status, reason=response.reason, headers=headers))
        await server.pass_body_to(client)


async def _refuse(client: _Peer, refusal: Refusal) -> None:
    if client.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
        raise ConnectionAbortedError  # Part of a response has gone out.
    body = f"{refusal.reason}. {refusal.advice}".strip().encode() + b"\n"
    headers = [
        ("Content-Type", "text/plain"),
        ("Content-Length", str(len(body))),
        ("Connection", "close"),
    ]
    # For https, most programs show only the status line.
    await client.send(
        h11.Response(status_code=refusal.status, reason=refusal.reason, headers=headers)
    )
    await client.stream.send(body)  # Not through h11, which would raise after HEAD.


def _target(authority: str, default_port: int) -> Entry:
    try:
        host, port = split_authority(authority)
    except ValueError:
        raise Refusal(HTTPStatus.BAD_REQUEST, "The request names no valid host") from None
    return Entry(host, port or default_port)


def _end_to_end(message: h11.Request | h11.Response) -> Headers:
    listed = b",".join(value for name, value in message.headers if name == b"connection")
    dropped = {b"host", *_HOP_BY_HOP, *map(bytes.strip, listed.lower().split(b","))} - _FRAMING
    if any(name == b"transfer-encoding" for name, _ in message.headers):
        dropped.add(b"content-length")  # With both, the next hop might find a second request.
    return [pair for pair in message.headers.raw_items() if pair[0].lower() not in dropped]


def _refused_by_proxy(target: Entry, response: h11.Response) -> Refusal:
    """Its own words stay out, since they may quote the login."""
    reason = f"{target} is allowed, but the host's own proxy answered {response.status_code}"
    return Refusal(HTTPStatus.BAD_GATEWAY, reason)


@contextmanager
def _as_bad_gateway(who: str) -> Iterator[None]:
    try:
        yield
    except (OSError, h11.ProtocolError):
        raise Refusal(HTTPStatus.BAD_GATEWAY, f"{who} gave no valid answer") from None
