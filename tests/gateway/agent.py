"""An adapter with no binary, whose turn is whatever a test does with its route."""

import asyncio
import http.client
import json
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from agent_runtime_kit import AgentTask
from agent_runtime_kit.adapter import (
    ADAPTER_FIELDS,
    AdapterProfile,
    AdapterRuntime,
    Answer,
    Endpoint,
    Login,
    Route,
    Session,
    WireFormat,
    in_thread,
)
from tests.stub_adapter import StubAdapter

KEY = "the-real-made-up-key"


@dataclass(frozen=True, kw_only=True)
class Api(Endpoint):
    def is_main(self, request):
        return "x-side" not in request.headers


def request(url, body=b"", headers=None, method="POST"):
    """Return the status and the body. Unlike a client library, this sends the path as it is."""
    target = urlsplit(url)
    connection = http.client.HTTPConnection(target.netloc, timeout=60)
    try:
        connection.request(method, url.partition(target.netloc)[2], body, headers or {})
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


class Agent(StubAdapter):
    profile = AdapterProfile(kind="x-routed", fields=ADAPTER_FIELDS, provider="anthropic")

    def __init__(self, url, **endpoint):
        self.aim(url, **endpoint)
        self.hooks = {}
        self.statuses = []
        self.work = self.call

    def aim(self, url, **endpoint):
        defaults = {"wire": WireFormat.ANTHROPIC_MESSAGES, "key": KEY}
        self.endpoint = Api(url=url, **defaults | endpoint)

    async def run(self, work=None, options=None, **fields):
        self.work = work or self.call
        runtime = AdapterRuntime(self, **{"retry_delay": 0.01} | (options or {}))
        return await runtime.run(AgentTask("goal", **{"timeout": 60} | fields))

    async def call(self, path="/v1/messages", headers=None, max_tokens=100):
        messages = [{"role": "user", "content": "a private prompt"}]
        asked = {"model": self.session.model, "messages": messages, "max_tokens": max_tokens}
        body = json.dumps({**asked, "stream": True}).encode()
        headers = {"x-api-key": self.route.key, **(headers or {})}
        status, reply = await in_thread(request, self.route.url + path, body, headers)
        self.statuses.append(status)
        return reply

    async def calls_at_once(self, count, **options):
        await asyncio.gather(*(self.call(**options) for _ in range(count)))

    def login(self):
        return Login(source="test", secrets=(KEY,))

    @asynccontextmanager
    async def launch(self, plan, scratch):
        with Route(self.endpoint, **self.hooks) as self.route:
            self.session = Session(
                session_id=None, model="claude-sonnet-4-6", permission_mode="", route=self.route
            )
            yield self

    async def turn(self, prompt, host):
        self.host = host
        await self.work()
        return Answer("The vendor says that all went well.")
