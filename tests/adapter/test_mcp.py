import asyncio
import json
import sys
from contextlib import asynccontextmanager

import httpx2
import psutil
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from agent_runtime_kit import ErrorKind, McpServerConfig
from agent_runtime_kit.adapter import Scratch, VendorError
from agent_runtime_kit.adapter.mcp import bridged, connect_servers

from . import stdio_server

pytestmark = pytest.mark.anyio
both_protocols = pytest.mark.parametrize("mode", ["legacy", "auto"])


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def scratch(tmp_path):
    return Scratch(tmp_path)


@pytest.fixture
def plain(tmp_path):
    return McpServerConfig("plain", sys.executable, [stdio_server.__file__, str(tmp_path / "log")])


def received(tmp_path, method):
    messages = map(json.loads, (tmp_path / "log").read_text().splitlines())
    return [message for message in messages if message["method"] == method]


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


@asynccontextmanager
async def agent(config, scratch, mode):
    async with (
        bridged([config], scratch, scratch) as (address,),
        httpx2.AsyncClient(headers=dict(address.headers), trust_env=False) as http,
        Client(
            streamable_http_client(address.url, http_client=http),
            mode=mode,
            validate_tool_results=False,
        ) as client,
    ):
        yield client


def plain_form(value):
    return value.model_dump(by_alias=True, exclude_none=True, exclude={"meta", "result_type"})


async def test_a_server_is_offered_no_roots_and_ends_with_the_block(plain, scratch, tmp_path):
    async with connect_servers([plain], scratch, scratch) as (server,):
        assert [tool.name for tool in server.tools] == ["answer", "wait"]
    (greeting,) = received(tmp_path, "initialize")
    assert "roots" not in greeting["params"]["capabilities"]
    assert not psutil.pid_exists(greeting["pid"])


async def test_a_server_that_fails_is_named_without_waiting_for_others(scratch):
    silent = McpServerConfig("silent", "sh", ["-c", "cat >/dev/null"])
    broken = McpServerConfig("broken", "sh", ["-c", "echo no such database >&2"])
    with pytest.raises(VendorError, match=r"(?s)'broken' did not start.*no such database") as info:
        async with connect_servers([silent, broken], scratch, scratch):
            pass
    assert info.value.kind is ErrorKind.MCP


async def test_only_stdio_servers_are_replaced_and_their_address_needs_the_secret(plain, scratch):
    remote = McpServerConfig("remote", url="http://wiki.test/")
    async with bridged([remote, plain], scratch, scratch) as (first, second):
        assert first == remote
        assert (second.name, second.command) == ("plain", None)
        async with httpx2.AsyncClient(trust_env=False) as http:
            assert (await http.post(second.url, json={})).status_code == 403


@both_protocols
async def test_tools_and_results_pass_unchanged(plain, scratch, mode):
    result = {
        "content": [
            {"type": "text", "text": "é"},
            {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        ],
        "structuredContent": {"n": 2**64 + 1},
        "isError": True,
    }
    async with agent(plain, scratch, mode) as client:
        assert client.instructions == "Ask first."
        assert list(map(plain_form, (await client.list_tools()).tools)) == stdio_server.TOOLS
        assert plain_form(await client.call_tool("answer", result)) == result


@both_protocols
async def test_a_cancelled_call_is_cancelled_in_the_server(plain, scratch, tmp_path, mode):
    async with agent(plain, scratch, mode) as client:
        call = asyncio.create_task(client.call_tool("wait"))
        await until(lambda: received(tmp_path, "tools/call"))
        call.cancel()
        await until(lambda: received(tmp_path, "notifications/cancelled"))
        assert not (await client.call_tool("answer", {"content": []})).is_error


async def test_a_server_that_dies_gives_error_results(plain, scratch):
    async with agent(plain, scratch, "legacy") as client:
        for tool in ("die", "answer"):
            result = await client.call_tool(tool)
            assert result.is_error
            assert "The MCP server failed" in result.content[0].text
