"""Connections to the models' APIs. They stay open from one task to the next."""

import atexit
import os
import ssl
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import wait
from contextlib import aclosing, asynccontextmanager
from importlib import import_module
from typing import Any, cast
from urllib.parse import urlsplit

import httpx2

from .._concurrency.engine import engine
from .._concurrency.loading import load_in_thread
from .._values.result import ErrorKind
from .._values.updates import VendorError
from .endpoint import HttpRequest
from .network import Network
from .relay import Incoming, Unreachable

# The run's own clocks limit all but the connecting.
_TIMEOUTS = {"connect": 4.0, "read": None, "write": None, "pool": None}
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=55)
_MAX_REDIRECTS = 5
_DECODED = ("gzip", "deflate", "identity")
_PER_CONNECTION = {
    *("host", "connection", "keep-alive", "content-length", "transfer-encoding", "te", "trailer"),
    *("upgrade", "expect", "proxy-authorization", "proxy-connection"),
}
_NOT_FOR_THE_VENDOR = {name.encode() for name in (*_PER_CONNECTION, "content-encoding", "location")}

# By process id too, since a forked child must not share its parent's sockets.
_transports: dict[tuple[int, Network, str | None, bool], httpx2.AsyncHTTPTransport] = {}


def forwarded_headers(given: list[tuple[bytes, bytes]]) -> dict[str, str]:
    """Return a vendor's headers as the endpoint is to get them."""
    headers = {
        name: text
        for name, text in httpx2.Headers(given, encoding="latin-1").items()
        if name not in _PER_CONNECTION
    }
    if encodings := headers.get("accept-encoding"):
        known = [e.strip() for e in encodings.split(",") if e.strip().startswith(_DECODED)]
        headers["accept-encoding"] = ", ".join(known) or "identity"
    return headers


class _Incoming:
    def __init__(self, response: httpx2.Response, chunks: AsyncIterator[bytes]) -> None:
        self.status = response.status_code
        lowered = ((name.lower(), text) for name, text in response.headers.raw)
        self.headers: Sequence[tuple[bytes, bytes]] = [
            header for header in lowered if header[0] not in _NOT_FOR_THE_VENDOR
        ]
        self._chunks = chunks

    async def read(self) -> bytes:
        try:
            return await anext(self._chunks, b"")
        except (httpx2.RequestError, OSError):
            return b""  # The wire's reader can tell whether anything is missing.


@asynccontextmanager
async def send(network: Network, request: HttpRequest) -> AsyncIterator[Incoming]:
    """Yield the response as soon as its headers are here, or raise `VendorError`."""
    transport = await transport_for(network, request.url)
    try:
        response = await _first_answer(transport, request)
    except (httpx2.RequestError, httpx2.InvalidURL, OSError) as error:
        raise _explained(error, request.url) from None
    try:
        async with aclosing(cast(Any, response.aiter_bytes())) as chunks:
            yield _Incoming(response, chunks)
    finally:
        await response.aclose()


async def transport_for(network: Network, url: str) -> httpx2.AsyncHTTPTransport:
    """A transport, unlike a client, adds no header, keeps no cookie and logs no URL."""
    try:
        proxy = network.proxy_for(url)
        key = os.getpid(), network, proxy, url.startswith("https:")
        if key not in _transports:
            _transports.setdefault(key, await load_in_thread(_new_transport, *key[1:]))
    except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
        # A proxy's URL may hold its password, and some of these errors quote it.
        cause = error if isinstance(error, OSError | ImportError) else type(error).__name__
        raise Unreachable(
            ErrorKind.CONNECTION,
            f"The endpoint, proxy or certificate settings are unusable ({cause}). Correct them.",
        ) from None
    return _transports[key]


@atexit.register
def _close_connections() -> None:
    """They outlive every runtime, and Python would warn of each that is still open."""

    async def close_all() -> None:
        for transport in own:
            await transport.aclose()

    if own := [transport for key, transport in _transports.copy().items() if key[0] == os.getpid()]:
        wait([engine().submit(close_all())], timeout=1)


def _new_transport(network: Network, proxy: str | None, tls: bool) -> httpx2.AsyncHTTPTransport:
    import_module("anyio._backends._asyncio")  # Or the first request would import it on the loop.
    to_proxy = proxy is not None and proxy.startswith("https:")
    context = network.ssl_context() if tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    through = proxy and httpx2.Proxy(proxy, ssl_context=network.ssl_context() if to_proxy else None)
    return httpx2.AsyncHTTPTransport(verify=context, proxy=through or None, limits=_LIMITS)


async def _first_answer(
    transport: httpx2.AsyncHTTPTransport, request: HttpRequest
) -> httpx2.Response:
    """Follow redirects within the endpoint. The key must not go to another host."""
    url = httpx2.URL(request.url)
    for _ in range(_MAX_REDIRECTS):
        outgoing = httpx2.Request(
            request.method,
            url,
            headers=httpx2.Headers(request.headers, encoding="latin-1"),
            content=request.body or None,
            extensions={"timeout": _TIMEOUTS},
        )
        response = await transport.handle_async_request(outgoing)
        response.request = outgoing
        if not response.has_redirect_location:
            return response
        await response.aclose()
        origin, url = (url.scheme, url.netloc), url.join(response.headers["location"])
        if (url.scheme, url.netloc) != origin or response.status_code not in (307, 308):
            break
    raise Unreachable(
        ErrorKind.CONNECTION,
        f"The endpoint redirects to {url.scheme}://{url.netloc.decode()}{url.path}. "
        "If you trust that address, make it the base URL.",
    )


def _explained(error: Exception, url: str) -> VendorError:
    host = urlsplit(url).netloc.rpartition("@")[2] or "The endpoint"
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return Unreachable(
            ErrorKind.CONNECTION,
            f"The certificate of {host} is not trusted ({cause.verify_message}). If you trust its "
            "CA, set SSL_CERT_FILE to the CA's certificate file.",
        )
    if isinstance(error, httpx2.LocalProtocolError):  # Its text quotes the header, key and all.
        return Unreachable(
            ErrorKind.CONNECTION,
            "A request header is not valid. Check the key and any custom headers.",
        )
    failed = f"{host} could not be reached ({str(error) or type(error).__name__})."
    final = isinstance(error, httpx2.InvalidURL | httpx2.UnsupportedProtocol)
    return (Unreachable if final else VendorError)(
        ErrorKind.CONNECTION, f"{failed} Check the endpoint and the proxy."
    )
