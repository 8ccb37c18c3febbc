"""Who can use the gateway, and what reaches the endpoint."""

import asyncio
import gzip
import json
import logging

import pytest

from agent_runtime_kit import AgentTask
from agent_runtime_kit._gateway import server
from agent_runtime_kit.adapter import (
    AdapterRuntime,
    HttpResponse,
    Network,
    direct_to_gateway,
    in_thread,
)
from agent_runtime_kit.testing import Fail, Raw, Reply
from tests.gateway.agent import KEY, Api, request

pytestmark = pytest.mark.anyio


async def test_a_warm_process_cannot_call_the_model_between_runs(agent, model):
    async with AdapterRuntime(agent) as runtime:
        await runtime.warm(AgentTask("goal"))
        await agent.call()
        assert (await runtime.run(AgentTask("goal"))).is_success
        await agent.call()
    assert (agent.statuses, len(model.requests)) == ([402, 200, 402], 1)
    with pytest.raises(OSError):
        await agent.call()


async def test_only_the_secret_path_and_only_model_calls_are_forwarded(agent, model):
    async def work():
        origin = agent.route.url.rpartition("/")[0]
        for url in (f"{origin}/v1/messages", f"{origin}/{'0' * 32}/v1/messages"):
            agent.statuses.append((await in_thread(request, url, b"{}"))[0])
        for path in ("/v1/files", "/../v1/messages", "/%2e%2e/v1/messages", "/a%3F/v1/messages"):
            await agent.call(path)
        await agent.call("/v1/messages?beta=true")

    assert (await agent.run(work)).is_success
    assert agent.statuses == [404] * 6 + [200]
    assert [seen.path for seen in model.requests] == ["/v1/messages?beta=true"]


async def test_headers_pass_as_they_are_but_for_the_key_and_the_connection(agent, model):
    def headers():
        bearer = f"Bearer {agent.route.key}"
        return {"authorization": bearer, "x-beta": "a,b", "accept-encoding": "gzip, br", "te": "x"}

    await agent.run(lambda: agent.call(headers=headers()))
    seen = dict(model.requests[0].headers)
    assert seen.pop("host") in model.url and seen.pop("content-length")
    assert seen == {
        "x-api-key": KEY,
        "authorization": f"Bearer {KEY}",
        "x-beta": "a,b",
        "accept-encoding": "gzip",
    }


async def test_a_compressed_reply_is_read_and_handed_on_plain(agent, model):
    message = {"content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"}
    body = json.dumps({"type": "message", **message, "usage": {"input_tokens": 7}}).encode()
    model.play([Raw(gzip.compress(body), headers={"content-encoding": "gzip"})])
    received = []

    async def work():
        received.append(await agent.call())

    assert ((await agent.run(work)).usage.input_tokens, received) == (7, [body])


async def test_a_redirect_is_followed_only_within_the_endpoint(agent, model):
    model.play([Raw(b"", status=307, headers={"location": "/v2/messages"}), Reply()])
    assert (await agent.run()).is_success
    assert model.requests[1].path == "/v2/messages"
    elsewhere = model.url.replace("127.0.0.1", "localhost") + "/v1/messages"
    model.play([Raw(b"", status=307, headers={"location": elsewhere}), Reply()])
    assert "redirects to" in (await agent.run()).error
    assert len(model.requests) == 1


async def test_no_key_secret_or_prompt_reaches_a_log(agent, model, caplog):
    caplog.set_level(logging.NOTSET)
    model.play([Fail("server"), Reply()])
    assert (await agent.run()).is_success
    secret = agent.route.url.rpartition("/")[2]
    assert [s for s in (KEY, secret, agent.route.key, "private prompt") if s in caplog.text] == []


@pytest.mark.parametrize(
    ("no_proxy", "url", "direct"),
    [
        ("", "https://api.example.com", False),
        ("*", "https://api.example.com", True),
        ("other, .EXAMPLE.com", "https://api.example.com", True),
        ("example.com", "https://notexample.com", False),
        ("example.com:443", "https://example.com", True),
        ("example.com:8443", "https://example.com", False),
        ("127.0.0.0/8", "https://127.0.0.2", True),
        ("::1", "https://[::1]:9", True),
    ],
)
def test_no_proxy_takes_domains_ports_and_ranges(no_proxy, url, direct):
    network = Network.of({"HTTPS_PROXY": "proxy:3128", "no_proxy": no_proxy})
    assert network.proxy_for(url) == (None if direct else "http://proxy:3128")


def test_a_binary_keeps_its_own_exceptions_from_the_proxy():
    assert set(direct_to_gateway({"NO_PROXY": "a.test"}).values()) == {"a.test,127.0.0.1"}


@pytest.mark.parametrize("step", [Reply("Late."), Fail("unknown", "Two\nlines.")])
async def test_a_held_reply_is_kept_alive_and_then_follows(agent, model, monkeypatch, step):
    filler, fills = b"data: {}\n\n", asyncio.Semaphore(0)

    def keep_alive(self, request):
        fills.release()
        return HttpResponse(200, [(b"content-type", b"text/event-stream")], filler)

    async def hold(request):
        for _ in range(3):
            await fills.acquire()
        return unchanged

    async def unchanged(reply, response):
        return response

    async def work():
        received.append(await agent.call())

    monkeypatch.setattr(server, "KEEP_ALIVE_SECONDS", 0.01)
    monkeypatch.setattr(Api, "keep_alive", keep_alive)
    agent.hooks, received = {"intercept": hold}, []
    model.play([step])
    result = await agent.run(work)
    assert (agent.statuses, result.is_success) == ([200], isinstance(step, Reply))
    assert received[0].startswith(filler * 3)
    last = json.loads(received[0].split(b"data: ")[-1])
    assert last["type"] == ("message_stop" if result.is_success else "error")
