"""A model on loopback that plays a script, so that real binaries run with no key and no cost."""

import json
import select
import socket
import tempfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from pathlib import Path
from typing import Any, Self, cast

from .._core.runtime import AdapterRuntime
from .._registry import get_runtime
from .._values.kinds import AgentRuntimeKind
from ..adapters.fake.steps import Fail, Hang, ModelRequest, Playhead, Script
from .wires import Response, Wire, json_response

_WIRES: dict[str, tuple[str, str]] = {
    AgentRuntimeKind.CLAUDE_AGENT_SDK: ("anthropic", "/messages"),
    AgentRuntimeKind.CODEX_AGENT_SDK: ("openai", "/responses"),
    AgentRuntimeKind.ANTIGRAVITY_AGENT_SDK: ("gemini", "/models/"),
}


def _wire(name: str) -> Wire:
    return cast(Wire, import_module(f"{__package__}.wires.{name}"))


class ScriptedModel:
    """Speaks the Anthropic Messages, OpenAI Responses and Gemini formats inside `with`.

    A list of steps is played once, in the order of the requests, whichever task they come from.
    For concurrent tasks, give a function from the request to its step.
    """

    def __init__(self, script: Script = ()) -> None:
        self.requests: list[ModelRequest] = []
        self._playhead = Playhead(script)
        self._errors: list[Exception] = []

    def __enter__(self) -> Self:
        self._home = tempfile.TemporaryDirectory(prefix="scripted-", ignore_cleanup_errors=True)
        self._server = _Server(self)
        self._thread = threading.Thread(
            target=self._server.serve_forever, args=(0.02,), daemon=True
        )
        self._thread.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._server.close()
        self._thread.join()
        self._home.cleanup()
        if self._errors:
            raise self._errors[0]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._server.server_port}"

    @property
    def home(self) -> Path:
        """The temporary home folder of the vendors' processes."""
        return Path(self._home.name)

    def play(self, script: Script) -> None:
        """Start on another script, and forget the requests so far."""
        self._playhead = Playhead(script)
        self.requests = []

    def options(self, kind: str) -> dict[str, Any]:
        """Return the keywords that aim a built-in runtime at this model. They are JSON data."""
        known = AgentRuntimeKind.coerce(kind)
        if known not in _WIRES:
            raise ValueError(
                f"The scripted model serves claude, codex and antigravity, not {kind!r}."
            )
        return _wire(_WIRES[known][0]).runtime_options(self.url, self.home)

    def runtime(self, kind: str, **options: Any) -> AdapterRuntime:
        """Return a new runtime whose real binary talks to this model."""
        aimed = self.options(kind)
        env = {**aimed.get("env", {}), **options.pop("env", {})}
        return get_runtime(kind, **{**aimed, **options, "env": env})

    def _answer(self, path: str, headers: dict[str, str], body: bytes) -> tuple[float, Response]:
        try:
            for name, route in _WIRES.values():
                if route in path and (
                    request := _wire(name).parse(path, headers, json.loads(body))
                ):
                    self.requests.append(request)
                    step = self._playhead.next(request)
                    if isinstance(step, Hang) and not step.text:
                        return 0, Response(status=None, ending="hang")
                    if isinstance(step, Fail) and step.error_kind == "connection":
                        return step.delay, Response(status=None, ending="drop")
                    return step.delay, _wire(name).render(step, request)
        except Exception as error:
            # The binary would turn a broken script into a vague failure, so the test gets it too.
            self._errors.append(error)
            return 0, json_response(400, {"error": {"message": f"The script failed: {error!r}"}})
        return 0, json_response(404, {"error": {"message": f"No model is served at {path}."}})


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model
        self.connections: set[socket.socket] = set()

    def close(self) -> None:
        self.shutdown()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_GET(self) -> None:
        # 426 sends a client that tries a WebSocket straight to plain HTTP.
        self._send(json_response(426 if "upgrade" in self.headers else 404, {}))

    def do_POST(self) -> None:
        size = int(self.headers.get("content-length", 0))
        body = self.rfile.read(size)
        if len(body) < size:
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        delay, response = self.server.model._answer(self.path, headers, body)
        if delay:
            self._wait(delay)
        self._send(response)

    def _send(self, response: Response) -> None:
        if response.status is not None:
            self.send_response(response.status)
            self.send_header("content-type", response.content_type)
            self.send_header("transfer-encoding", "chunked")
            self.end_headers()
            frames = [b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in response.chunks if chunk]
            self.wfile.write(b"".join([*frames, b"0\r\n\r\n" * (response.ending == "finish")]))
        if response.ending == "hang":
            self._wait(None)
        self.close_connection |= response.ending != "finish"

    def _wait(self, seconds: float | None) -> None:
        """Sleep, but no longer than the client stays."""
        poller = select.poll()
        poller.register(self.connection, select.POLLIN)
        poller.poll(None if seconds is None else seconds * 1000)

    def log_message(self, format: str, *args: Any) -> None:
        pass
