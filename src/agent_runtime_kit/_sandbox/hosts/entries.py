"""What the entries of `allowed_hosts` mean. It does no I/O."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Self

from ..._values.errors import FieldError
from ..._values.permissions import PermissionMode, PermissionProfile

_WEB_PORTS = (80, 443)
_LOOPBACK = {"localhost": ("127.0.0.1", "::1"), "127.0.0.1": ("127.0.0.1",)}
_FIRST_UNPRIVILEGED_PORT = 1024
_MAX_LOCAL_PORTS = 200  # Their listeners leave the sandbox in one message.
_AUTHORITY = re.compile(r"(?P<host>\[[0-9a-f:.]+\]|[^:]*)(:(?P<port>[0-9]{1,5}))?")
_NAME = re.compile(r"(?=.{1,253}\Z)[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
# Resolvers read 2130706433 and 0x7f.1 as addresses.
_ENDS_IN_NUMBER = re.compile(r"(.*\.)?([0-9]+|0x[0-9a-f]*)")
_CARRIERS_OF_IPV4 = tuple(map(ip_network, ("::ffff:0:0/96", "64:ff9b::/96", "::/96")))
# "This host", and the metadata services of AWS, Google, Alibaba and Azure that are not link-local.
_ALSO_LOCAL = tuple(
    map(
        ip_network,
        ("0.0.0.0/8", "fd00:ec2::/32", "fd20:ce::254", "100.100.100.200", "168.63.129.16"),
    )
)


@dataclass(frozen=True)
class Entry:
    """An entry of `allowed_hosts`, or the target of a request, which always has a port."""

    host: str
    """A name in lower case, one that starts with `*.`, or an address without brackets."""
    port: int | None = None
    """None stands for 80 and 443."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read an entry. The `ValueError` says what is wrong with it, and the way out."""
        if "/" in text or "@" in text:
            raise ValueError(
                "it is a URL or an address range. Give one host, such as example.com:8443"
            )
        if "*" in (rest := text.removeprefix("*.")):
            raise ValueError(
                "a wildcard can only be at the start of a name, as in *.example.com. For every "
                "host, use network=True"
            )
        host, port = split_authority(rest)
        if rest != text:
            if is_address(host) or host.rpartition(".")[2] == "localhost":
                raise ValueError(
                    "a wildcard cannot match addresses or localhost. List them one by one"
                )
            return cls(f"*.{host}", port)
        if host in _LOOPBACK:
            if port is None:
                raise ValueError(f"a local host needs a port. Add one, as in {host}:5432")
            if port < _FIRST_UNPRIVILEGED_PORT:
                raise ValueError(
                    "nothing in the sandbox can listen below port 1024. Serve it on a higher port"
                )
        elif _means_this_computer(host):
            raise ValueError("it refers to this computer. Write localhost with a port")
        return cls(host, port)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port is None else f"{host}:{self.port}"

    @property
    def ports(self) -> tuple[int, ...]:
        return _WEB_PORTS if self.port is None else (self.port,)

    @property
    def loopback(self) -> tuple[str, ...]:
        """The host's own addresses that it stands for, if any."""
        return _LOOPBACK.get(self.host, ())

    def as_listed(self) -> "Entry":
        """Return the entry that a user would write to allow this target."""
        return Entry(self.host) if self.port in _WEB_PORTS and not self.loopback else self

    def is_within(self, entries: Iterable["Entry"]) -> bool:
        """Tell whether `entries` allow all that this one does."""
        ports = {port for entry in entries if entry._covers(self.host) for port in entry.ports}
        return ports.issuperset(self.ports)

    def _covers(self, host: str) -> bool:
        if self.host.startswith("*."):
            return host.endswith(self.host[1:])
        return host == self.host or host in self.loopback


def checked_hosts(profile: PermissionProfile) -> tuple[str, ...]:
    """Return a profile's `allowed_hosts` in their plain form, or raise `FieldError`."""
    if not profile.allowed_hosts:
        return ()
    entries = parse_entries(profile.allowed_hosts)
    if profile.network:
        problem = (
            "network=True reaches every host, so allowed_hosts would limit nothing. Remove one."
        )
    elif profile.mode is PermissionMode.STRICT:
        problem = "strict mode is offline. Remove allowed_hosts, or use default mode."
    elif sys.platform != "linux":
        problem = "allowed_hosts needs Linux. Use network=True, or run in a Linux container."
    elif sum(bool(entry.loopback) for entry in entries) > _MAX_LOCAL_PORTS:
        problem = f"allowed_hosts has more than {_MAX_LOCAL_PORTS} ports of localhost. List fewer."
    else:
        return tuple(map(str, entries))
    raise FieldError("permissions", problem)


def parse_entries(texts: Iterable[str]) -> list[Entry]:
    entries = []
    for text in texts:
        try:
            entries.append(Entry.parse(text))
        except ValueError as problem:
            reason = f"allowed_hosts contains {text!r}, but {problem}."
            raise FieldError("permissions", reason) from None
    return list(dict.fromkeys(entries))


def split_authority(text: str) -> tuple[str, int | None]:
    """Return a host in its one plain spelling, and the port. Raise `ValueError` for all else."""
    if not text.isascii():
        raise ValueError("it is not ASCII. Write the name in its xn-- form")
    if not (found := _AUTHORITY.fullmatch(text.lower())):
        raise ValueError(
            "it is not a valid host and port. Use the form example.com:8443 or [2001:db8::1]:8443"
        )
    host = found["host"].removesuffix(".")
    port = int(found["port"]) if found["port"] else None
    if port is not None and not 0 < port < 65536:
        raise ValueError("its port is out of range. Use 1 to 65535")
    try:
        if host.startswith("["):
            address = IPv6Address(host[1:-1])
            host = str(address.ipv4_mapped or address)
        elif _ENDS_IN_NUMBER.fullmatch(host) or not _NAME.fullmatch(host):
            host = str(IPv4Address(host))
    except ValueError:
        raise ValueError("it is not a host name or address. Use the form example.com") from None
    return host, port


def is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def may_lead_to(address: str, port: int, entries: Iterable[Entry]) -> bool:
    """Tell whether an allowed name may lead here. Whoever owns the name chooses its address."""
    parsed = ip_address(address)
    meant = _unwrapped(parsed)
    local = meant.is_loopback or meant.is_link_local or meant.is_unspecified or meant.is_multicast
    if local or any(meant in network for network in _ALSO_LOCAL):
        return Entry(str(parsed), port).is_within(entries)
    return True


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    if isinstance(address, IPv4Address) or address.is_loopback:
        return address
    if any(address in network for network in _CARRIERS_OF_IPV4):
        return IPv4Address(address.packed[-4:])
    return address.sixtofour or address


def _means_this_computer(host: str) -> bool:
    if not is_address(host):
        return host.endswith(".localhost")
    return ip_address(host).is_loopback or ip_address(host).is_unspecified
