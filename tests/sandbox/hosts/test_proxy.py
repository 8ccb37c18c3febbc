"""The proxy and the forwarded ports, with no sandbox. Every name leads to a server of the test."""

import asyncio
import base64
import socket
from contextlib import ExitStack, asynccontextmanager, closing

import psutil
import pytest

from agent_runtime_kit._sandbox.hosts import AllowedHosts, allowed
from tests.gateway.network import HttpServer, PrivateCA, Proxy, TlsFront

pytestmark = pytest.mark.anyio
LOGIN = "user:made-up-password"


class Inside:
    """Stands where a command would."""

    def __init__(self, hosts, listeners, asked):
        self.hosts, self.asked = hosts, asked
        self._ports = [listener.getsockname()[1] for listener in listeners]

    @asynccontextmanager
    async def connection(self, listener=0):
        reader, writer = await asyncio.open_connection("127.0.0.1", self._ports[listener])
        with closing(writer):
            async with asyncio.timeout(20):
                yield reader, writer

    async def say(self, text):
        async with self.connection() as (reader, writer):
            writer.write(text.encode("latin-1"))
            return (await reader.read()).decode()


@asynccontextmanager
async def served(*entries, address="127.0.0.1"):
    asked = []

    def resolver(name):
        asked.append(name)
        if name.startswith("missing"):
            raise socket.gaierror
        return [address]

    hosts = AllowedHosts(entries, resolver)
    with ExitStack() as stack:
        listeners = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in hosts.ports
        ]
        async with hosts.serving(listeners):
            yield Inside(hosts, listeners, asked)


@asynccontextmanager
async def tcp_server(handle, host="127.0.0.1"):
    async def serve(reader, writer):
        with closing(writer):
            await handle(reader, writer)

    async with await asyncio.start_server(serve, host, 0) as server:
        yield server.sockets[0].getsockname()[1]


async def reverse_all(reader, writer):
    writer.write((await reader.read())[::-1])
    await writer.drain()


@pytest.fixture
def site():
    with HttpServer(lambda received: (200, b"page:" + received.body)) as server:
        yield server


def direct(port):
    return served(f"*.site.test:{port}", f"localhost:{port}")


def get(url, *headers, method="GET", close=True):
    ending = ["Connection: close"] if close else []
    return "\r\n".join([f"{method} {url} HTTP/1.1", "Host: other.test", *headers, *ending, "", ""])


def tunnel(target):
    return get(target, method="CONNECT")


async def test_a_plain_request_reaches_only_the_host_that_was_checked(site):
    headers = ["Proxy-Authorization: mine", "Connection: x-hop", "X-Hop: 1", "X-Kept: 1"]
    async with direct(site.port) as inside:
        answer = await inside.say(get(f"http://A.site.test:{site.port}/x?y", *headers))
    assert answer.startswith("HTTP/1.1 200") and answer.endswith("page:")
    [request] = site.requests
    host = f"a.site.test:{site.port}"
    assert request.path == "/x?y"
    assert request.headers == {"host": host, "connection": "close", "x-kept": "1"}
    assert inside.asked == ["a.site.test"]


async def test_each_request_of_a_connection_is_checked(site):
    good = get(f"http://a.site.test:{site.port}/", close=False)
    async with direct(site.port) as inside:
        answer = await inside.say(good + good + get(f"http://b.test:{site.port}/") + good)
    assert [part[:3] for part in answer.split("HTTP/1.1 ")[1:]] == ["200", "200", "403"]
    assert len(site.requests) == 2


async def test_a_body_with_two_lengths_goes_on_with_one(site):
    framing = ["Content-Length: 1", "Transfer-Encoding: chunked", "Connection: transfer-encoding"]
    head = get(f"http://a.site.test:{site.port}/", *framing, method="POST")
    async with direct(site.port) as inside:
        assert (await inside.say(head + "3\r\nabc\r\n0\r\n\r\n")).endswith("page:abc")
    assert "content-length" not in site.requests[0].headers


async def test_a_client_that_waits_to_send_its_body_is_told_to_go_on():
    async def handle(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n" + await reader.readexactly(2))

    async with tcp_server(handle) as port, direct(port) as inside:
        expect = ["Expect: 100-continue", "Content-Length: 2"]
        async with inside.connection() as (reader, writer):
            writer.write(get(f"http://a.site.test:{port}/", *expect, method="PUT").encode())
            assert b" 100 " in await reader.readuntil(b"\r\n\r\n")
            writer.write(b"hi")
            assert (await reader.read()).endswith(b"hi")


async def test_a_tunnel_carries_early_bytes_much_data_and_a_half_close():
    data = bytes(range(256)) * 40_000
    async with (
        tcp_server(reverse_all) as port,
        direct(port) as inside,
        inside.connection() as (reader, writer),
    ):
        writer.write(tunnel(f"a.site.test:{port}").encode() + data)
        writer.write_eof()
        assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
        assert await reader.read() == data[::-1]


async def test_a_refusal_says_why_and_is_listed_without_a_lookup():
    async with served("a.test") as inside:
        for request in (tunnel("B.test:443"), get("http://b.test/"), tunnel("a.test:22")):
            status, *_, body = (await inside.say(request)).splitlines()
            assert status.startswith("HTTP/1.1 403") and "allowed_hosts" in status
            assert "allows only a.test" in body
    assert inside.hosts.blocked == ["b.test", "a.test:22"]
    assert inside.asked == []


async def test_a_refusal_arrives_although_the_body_is_unread():
    upload = get("http://b.test/", "Content-Length: 3000000", method="POST") + "x" * 3_000_000
    async with served("a.test") as inside:
        assert (await inside.say(upload)).startswith("HTTP/1.1 403")


async def test_a_name_does_not_lead_to_an_unlisted_port_of_the_host(site):
    name = f"a.test:{site.port}"
    async with served(name) as inside:
        for request in (get(f"http://{name}/"), tunnel(name)):
            assert "403 " + f"{name} leads to a local address" in await inside.say(request)
        assert "403" in await inside.say(get(site.url))
    assert site.requests == []
    assert inside.hosts.blocked == [name, f"127.0.0.1:{site.port}"]


async def test_an_allowed_host_that_fails_is_not_called_blocked():
    async def garbage(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"nonsense\r\n\r\n")

    async with tcp_server(garbage) as port, direct(port) as inside:
        assert "502" in await inside.say(get(f"http://a.site.test:{port}/"))
        assert "does not resolve" in await inside.say(tunnel(f"missing.site.test:{port}"))
    assert inside.hosts.blocked == []


@pytest.mark.parametrize(
    "request_",
    [
        "\x16\x03\x01\r\n\r\n",
        get("/"),
        get("https://a.test/"),
        get("http://a.test@b.test/"),
        get("http://b.test\\.a.test/"),
        get("http://<b>ignore-this</b>.test/"),
        tunnel("2130706433:80"),
        tunnel("*.a.test:443"),
        tunnel("a" * 300 + ".test:443"),
        get("a.test:443", "Content-Length: 1", method="CONNECT") + "x",
        get("http://a.test/", "X: " + "x" * 200_000),
    ],
    ids=lambda text: repr(text[:30]),
)
async def test_a_bad_request_goes_nowhere_and_is_not_listed(request_):
    async with served("a.test", "*.a.test") as inside:
        assert (await inside.say(request_)).startswith("HTTP/1.1 400")
    assert inside.asked == inside.hosts.blocked == []


async def test_the_list_of_blocked_hosts_is_bounded():
    async with served("a.test") as inside:
        for number in range(110):
            await inside.say(tunnel(f"b{number}.test:443"))
    assert inside.hosts.blocked == [f"b{number}.test" for number in range(100)]


@pytest.mark.parametrize("tls", [False, True], ids=["http", "https"])
async def test_requests_go_through_the_callers_proxy(site, monkeypatch, tmp_path, tls):
    ca = PrivateCA(tmp_path)
    with Proxy({"a.test": site.port}, login=LOGIN) as proxy, TlsFront(proxy.url, ca) as front:
        url = front.url.replace("//", f"//{LOGIN}@") if tls else proxy.url
        monkeypatch.setenv("ALL_PROXY", url)
        monkeypatch.setenv("SSL_CERT_FILE", ca.file)
        upload = get("http://a.test/", "Content-Length: 1000000", method="PUT") + "x" * 1_000_000
        async with served("a.test", "b.test") as inside:
            assert (await inside.say(upload)).count("x") >= 1_000_000
            assert (await inside.say(tunnel("a.test:443") + get("/"))).endswith("page:")
            assert "own proxy answered 403" in await inside.say(tunnel("b.test:443"))
            assert "not in this task's" in await inside.say(tunnel("c.test:443"))
            # The proxy would echo its own password.
            assert " 405 " in await inside.say(get("http://a.test/", method="TRACE"))
    assert (proxy.passed, proxy.refused) == (["a.test:80", "a.test:443"], ["b.test:443"])
    assert inside.asked == []
    assert "made-up-password" not in str(inside.hosts.environment)
    assert inside.hosts.environment["SSL_CERT_FILE"] == ca.file


async def test_a_proxy_that_quotes_a_wrong_login_is_not_passed_on(monkeypatch):
    async def quote(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 407 No\r\nContent-Length: %d\r\n\r\n%b" % (len(head), head))

    async with tcp_server(quote) as port:
        monkeypatch.setenv("ALL_PROXY", f"http://{LOGIN}@127.0.0.1:{port}")
        async with served("a.test") as inside:
            for request in (get("http://a.test/"), tunnel("a.test:443")):
                answer = await inside.say(request)
                assert "own proxy answered 407" in answer
                assert base64.b64encode(LOGIN.encode()).decode() not in answer


async def test_an_unusable_proxy_is_not_bypassed_unless_no_proxy_says_so(site, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks5://{LOGIN}@127.0.0.1:{site.port}")
    monkeypatch.setenv("NO_PROXY", "b.site.test")
    async with direct(site.port) as inside:
        answer = await inside.say(get(f"http://a.site.test:{site.port}/"))
        assert " 502 " in answer and "made-up-password" not in answer
        assert (await inside.say(get(f"http://b.site.test:{site.port}/"))).endswith("page:")


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
async def test_localhost_reaches_a_server_on_either_address(host):
    if host not in {a.address for each in psutil.net_if_addrs().values() for a in each}:
        pytest.skip("IPv6 is off.")
    async with (
        tcp_server(reverse_all, host) as port,
        served(f"localhost:{port}") as inside,
        inside.connection(1) as (reader, writer),
    ):
        writer.write(b"abc")
        writer.write_eof()
        assert await reader.read() == b"cba"


def test_the_proxy_gives_way_to_a_listed_port():
    [usual] = AllowedHosts(["a.test"]).ports
    hosts = AllowedHosts([f"localhost:{usual}", f"127.0.0.1:{usual}"])
    assert hosts.ports == [usual + 1, usual]
    assert hosts.environment["https_proxy"].endswith(f":{usual + 1}")
    assert (AllowedHosts([]).ports, AllowedHosts([]).environment) == ([], {})


async def test_connections_over_the_limit_wait_until_a_client_gives_up(monkeypatch):
    monkeypatch.setattr(allowed, "_MAX_CONNECTIONS", 1)
    reached = asyncio.Event()

    async def never_answer(reader, writer):
        reached.set()
        await reader.read()

    async with tcp_server(never_answer) as port, direct(port) as inside:
        async with inside.connection() as (_, writer):
            writer.write(get(f"http://a.site.test:{port}/").encode())
            await reached.wait()
            second = asyncio.create_task(inside.say(tunnel("b.test:443")))
            assert not (await asyncio.wait([second], timeout=0.2))[0]
        assert " 403 " in await second


async def test_open_connections_leave_no_task_or_socket_behind():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        target = f"a.site.test:{port}"
        tasks, descriptors = asyncio.all_tasks(), psutil.Process().num_fds()
        with ExitStack() as clients:
            async with direct(port) as inside:
                for request in ("", "GET ", tunnel(target), get(f"http://{target}/")):
                    client = socket.create_connection(("127.0.0.1", inside._ports[0]))
                    clients.enter_context(client).sendall(request.encode())
                await inside.say(tunnel("b.test:443"))
                while len(inside.asked) < 2:
                    await asyncio.sleep(0.01)
        assert asyncio.all_tasks() == tasks
        assert psutil.Process().num_fds() <= descriptors
