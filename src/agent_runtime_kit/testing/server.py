"""The scripted model's HTTP server: it sends `Raw` replies exactly, the broken ones too."""

import select
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from ..adapters.fake.steps import ModelRequest, Pause, Raw
from .framing import frame


@contextmanager
def serving(answer: Callable[[ModelRequest], Raw]) -> Iterator[int]:
    """Serve on loopback inside the block, with a thread for each connection. Yields the port."""
    with _Server(answer) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True)
        thread.start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
            thread.join()
            for connection in list(server.connections):
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, answer: Callable[[ModelRequest], Raw]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.connections: set[socket.socket] = set()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1
    server: _Server

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def finish(self) -> None:
        with suppress(OSError):
            super().finish()

    def do_POST(self) -> None:
        request = ModelRequest(
            method=self.command,
            path=self.path,
            headers={name.lower(): value for name, value in self.headers.items()},
            raw_body=self._read_body(),
            client_port=self.client_address[1],
        )
        reply = self.server.answer(request)
        self._wait(reply.delay)
        if reply.status is not None:
            self._send(reply.status, reply)
        if reply.ending == "hang":
            self._wait(None)
        self.close_connection |= reply.ending != "finish" or reply.status is None

    do_GET = do_HEAD = do_PUT = do_DELETE = do_POST

    def _read_body(self) -> bytes:
        if self.headers.get("transfer-encoding") != "chunked":
            return self._read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline().strip() or b"0", 16):
            body += self._read(size + 2)[:-2]
        self._read(2)
        return body

    def _read(self, size: int) -> bytes:
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionResetError("The client left in the middle of its request.")
        return data

    def _send(self, status: int, reply: Raw) -> None:
        content_type, parts = frame(reply, self.path)
        headers = {"content-type": content_type, "transfer-encoding": "chunked"}
        headers |= {name.lower(): value for name, value in reply.headers.items()}
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD" or status in (204, 304):
            return
        for part in parts:
            if isinstance(part, Pause):
                self._wait(part.seconds)
            elif part:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
        if reply.ending == "finish":
            self.wfile.write(b"0\r\n\r\n")

    def _wait(self, seconds: float | None) -> None:
        """Send what is written so far and sleep, but no longer than the client stays."""
        self.wfile.flush()
        poller = select.poll()
        poller.register(self.connection, select.POLLIN)
        poller.poll(None if seconds is None else seconds * 1000)

    def log_message(self, format: str, *args: Any) -> None:
        pass
