"""Whether a request may leave the sandbox, and by which way."""

import base64
import os
import socket
import ssl
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import unquote, urlsplit

from ..._concurrency.blocking import in_thread
from ..._concurrency.tasks import Once
from ..._gateway.network import Network
from .entries import Entry, is_address, may_lead_to
from .streams import Stream, connect

Resolver = Callable[[str], Sequence[str]]
_MAX_BLOCKED = 100
_MAX_ADDRESSES = 8


class Refusal(Exception):
    """An answer of the proxy's own. Its text is for the model, and holds nothing of the host's."""

    def __init__(self, status: HTTPStatus, reason: str, advice: str = "") -> None:
        super().__init__(reason)
        self.status = status
        self.reason = reason
        self.advice = advice


@dataclass(frozen=True)
class Route:
    stream: Stream
    through_proxy: bool = False
    """Whether the stream leads to the caller's own proxy, and not to the target."""
    login: Sequence[tuple[bytes, bytes]] = field(default=(), repr=False)
    """Headers for that proxy."""


def resolve(name: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)]


class Router:
    def __init__(self, entries: Sequence[Entry], network: Network, resolver: Resolver) -> None:
        self._entries = entries
        self._network = network
        self._resolver = resolver
        self._trust = Once(lambda: in_thread(network.ssl_context))
        self.blocked: list[str] = []

    async def open(self, target: Entry, *, tunnel: bool) -> Route:
        """Connect to a target, or to the caller's proxy for it. Raise `Refusal` if not."""
        if not target.is_within(self._entries):
            raise self._block(target, "is not in this task's allowed_hosts")
        [port] = target.ports
        # Node's fetch and some others tunnel plain HTTP too.
        scheme = "https" if tunnel and port != 80 else "http"
        if not target.loopback and (proxy := self._network.proxy_for(f"{scheme}://{target}")):
            return await self._open_proxy(proxy)
        try:
            # Connecting by name would resolve it again, perhaps to another address.
            found = target.loopback or await self._addresses(target.host)
            checked = [address for address in found if may_lead_to(address, port, self._entries)]
            if not checked:
                raise self._block(target, "leads to a local address that is not in allowed_hosts")
            return Route(await connect(checked[:_MAX_ADDRESSES], port))
        except OSError as error:
            reason = f"{target} is allowed, but cannot be reached: {_describe(error)}"
            raise Refusal(HTTPStatus.BAD_GATEWAY, reason) from None

    async def _open_proxy(self, url: str) -> Route:
        try:
            proxy = urlsplit(url)
            if proxy.scheme not in ("http", "https") or not proxy.hostname:
                raise ValueError
            addresses = await self._addresses(proxy.hostname)
            if proxy.scheme == "https":
                tls = {"ssl": await self._trust.done(), "server_hostname": proxy.hostname}
                stream = await connect(addresses, proxy.port or 443, **tls)
            else:
                stream = await connect(addresses, proxy.port or 80)
        except OSError as error:
            reason = f"The host's own proxy cannot be reached: {_describe(error)}"
            raise Refusal(HTTPStatus.BAD_GATEWAY, reason) from None
        except ValueError:
            reason = "The host's own proxy setting is not an http:// or https:// address"
            raise Refusal(HTTPStatus.BAD_GATEWAY, reason) from None
        if proxy.username is None:
            return Route(stream, through_proxy=True)
        login = base64.b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode())
        return Route(stream, True, [(b"Proxy-Authorization", b"Basic " + login)])

    async def _addresses(self, host: str) -> Sequence[str]:
        return [host] if is_address(host) else await in_thread(self._resolver, host)

    def _block(self, target: Entry, problem: str) -> Refusal:
        name = str(target.as_listed())
        if name not in self.blocked and len(self.blocked) < _MAX_BLOCKED:
            self.blocked.append(name)
        allowed = ", ".join(map(str, self._entries))
        advice = f"The sandbox allows only {allowed}. Only the user can change that."
        return Refusal(HTTPStatus.FORBIDDEN, f"{name} {problem}", advice)


def _describe(error: OSError) -> str:
    """The error's own text may name the host's addresses and files."""
    if isinstance(error, socket.gaierror):
        return "its name does not resolve"
    if isinstance(error, ssl.SSLError):
        return "TLS failed"
    return os.strerror(error.errno) if error.errno else "no answer"
