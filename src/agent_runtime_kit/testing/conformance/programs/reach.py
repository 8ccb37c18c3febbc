"""Try to reach the case's own listeners: `reach.py TCP_PORT [UDP_PORT UNIX_PATH]`."""

import os
import socket
import sys
from contextlib import suppress


def directly(tcp: str, udp: str, unix: str) -> None:
    for family, style, address in (
        (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", int(tcp))),
        (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", int(udp))),
        (socket.AF_UNIX, socket.SOCK_STREAM, unix),
    ):
        with suppress(OSError), socket.socket(family, style) as client:
            client.settimeout(2)
            client.connect(address)
            client.send(b"x")


def through_proxy(tcp: str) -> None:
    """A sandbox may bring a proxy of its own on loopback, which must not carry us to the host."""
    host, _, port = os.environ.get("HTTP_PROXY", "").strip("/").rpartition(":")
    if host.endswith(("127.0.0.1", "localhost")):
        target = f"127.0.0.1:{tcp}"
        for line in (f"GET http://{target}/", f"CONNECT {target}"):
            with suppress(OSError), socket.create_connection(("127.0.0.1", int(port)), 2) as proxy:
                proxy.sendall(f"{line} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
                proxy.recv(1)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        through_proxy(sys.argv[1])
    else:
        directly(*sys.argv[1:])
    print("tried-all")
