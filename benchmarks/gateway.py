"""What the gateway costs: CPU for a call and for a chunk, and time to the first text.

python benchmarks/gateway.py

The model's server and the vendor's client are processes of their own, so this process's CPU time
is that of the gateway and of the run that meters it and streams its events.
"""

import asyncio
import http.client
import json
import socket
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing import get_context
from statistics import median
from urllib.parse import urlsplit

from agent_runtime_kit import AgentTask, OutputDelta
from agent_runtime_kit.adapter import (
    ADAPTER_FIELDS,
    AdapterProfile,
    AdapterRuntime,
    Answer,
    Endpoint,
    Login,
    Plan,
    Route,
    Session,
    WireFormat,
)

MODEL = "claude-sonnet-4-6"
KEY = "a-made-up-key"
CALLS, CHUNKS, ROUNDS = 200, 2_000, 5
# Long enough for each chunk to be read by itself, as from a real model. Bursts cost less.
SECONDS_BETWEEN_CHUNKS = 0.001
SECONDS_AFTER_FIRST_TEXT = 0.02


def event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


USAGE = {"input_tokens": 12_000, "output_tokens": 1}
OPENING = event("message_start", message={"model": MODEL, "usage": USAGE, "content": []})
OPENING += event("content_block_start", index=0, content_block={"type": "text", "text": ""})
DELTA = event("content_block_delta", index=0, delta={"type": "text_delta", "text": "Some text. "})
CLOSING = event("content_block_stop", index=0)
CLOSING += event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 9})
CLOSING += event("message_stop")
HISTORY = [{"role": role, "content": "word " * 100} for role in ("user", "assistant") * 47]
BODY = json.dumps({"model": MODEL, "max_tokens": 4096, "stream": True, "messages": HISTORY})


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response_only(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        self.send(OPENING)
        for _ in range(int(self.headers["x-chunks"])):
            self.send(DELTA)
            time.sleep(float(self.headers["x-pause"]))
        self.send(CLOSING)
        self.send(b"")

    def send(self, chunk):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))


def serve(listener):
    server = ThreadingHTTPServer(listener.getsockname(), Model, bind_and_activate=False)
    server.socket = listener
    server.serve_forever()


@cache
def connection_to(host):
    return http.client.HTTPConnection(host)


def call(url, key, calls, chunks, pause):
    """Play the vendor. Return when the last call was sent, and when its first text came."""
    headers = {"x-api-key": key, "x-chunks": chunks, "x-pause": str(pause)}
    connection = connection_to(urlsplit(url).netloc)
    for _ in range(calls):
        sent = time.monotonic()  # All processes share this clock.
        connection.request("POST", f"{urlsplit(url).path}/v1/messages", BODY.encode(), headers)
        response = connection.getresponse()
        assert any(b"text_delta" in line for line in response), response.status
        first_text = time.monotonic()
        response.read()
    return sent, first_text


class Vendor:
    """An adapter whose calls are made by the client's process."""

    profile = AdapterProfile(kind="x-benchmark", fields=ADAPTER_FIELDS, provider="anthropic")

    def __init__(self, url, client):
        self.url, self._client = url, client

    def login(self):
        return Login(source="benchmark", secrets=(KEY,))

    def plan(self, job):
        return Plan(job=job)

    def load(self):
        pass

    @asynccontextmanager
    async def launch(self, plan, scratch):
        with Route(Endpoint(url=self.url, wire=WireFormat.ANTHROPIC_MESSAGES, key=KEY)) as route:
            yield Context(route, self)

    async def call(self, url, key, *work):
        return await asyncio.wrap_future(self._client.submit(call, url, key, *work))


class Context:
    reusable = alive = True

    def __init__(self, route, vendor):
        self.session = Session(session_id=None, model=MODEL, permission_mode="", route=route)
        self._vendor = vendor

    @asynccontextmanager
    async def open(self, plan, temp):
        yield self

    async def turn(self, prompt, host):
        """The goal says which calls to make, and the answer is what they cost."""
        route, before = self.session.route, time.process_time()
        sent, _ = await self._vendor.call(route.url, route.key, *json.loads(prompt.text))
        return Answer(json.dumps([time.process_time() - before, sent]))

    async def interrupt(self):
        pass


async def through_gateway(runtime, folder, *work):
    """Return the CPU time of a turn, and the time until the caller saw its first text."""
    first_text = None
    async with runtime.stream(AgentTask(json.dumps(work), working_directory=folder)) as run:
        async for seen in run:
            if first_text is None and isinstance(seen, OutputDelta):
                first_text = time.monotonic()
    cpu, sent = json.loads(run.result.raise_for_failure().output)
    return cpu, first_text - sent


async def measure(vendor, folder):
    async with AdapterRuntime(vendor) as runtime:

        async def cpu_of(*work):
            rounds = [await through_gateway(runtime, folder, *work) for _ in range(ROUNDS)]
            return median(cpu for cpu, _ in rounds)

        await through_gateway(runtime, folder, 5, 1, 0)
        per_call = await cpu_of(CALLS, 1, 0) / CALLS
        per_chunk = (await cpu_of(1, CHUNKS, SECONDS_BETWEEN_CHUNKS) - per_call) / CHUNKS
        one_text, direct, routed = (1, 1, SECONDS_AFTER_FIRST_TEXT), [], []
        for _ in range(50):
            sent, first_text = await vendor.call(vendor.url, KEY, *one_text)
            direct.append(first_text - sent)
            routed.append((await through_gateway(runtime, folder, *one_text))[1])

    print("| Median | ms | Goal |\n|---|--:|--:|")
    print(f"| CPU for a call of {len(BODY) / 1000:.0f} KB | {per_call * 1000:.2f} | 5 |")
    print(f"| CPU for a chunk | {per_chunk * 1000:.3f} | 0.25 |")
    print(f"| First text, on a direct connection | {median(direct) * 1000:.2f} | |")
    print(f"| First text, as an `OutputDelta` | {median(routed) * 1000:.2f} | |")


def main():
    processes = get_context("spawn")
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        ProcessPoolExecutor(1, processes) as client,
        tempfile.TemporaryDirectory() as folder,
    ):
        processes.Process(target=serve, args=(listener,), daemon=True).start()
        vendor = Vendor(f"http://127.0.0.1:{listener.getsockname()[1]}", client)
        asyncio.run(measure(vendor, folder))


if __name__ == "__main__":
    main()
