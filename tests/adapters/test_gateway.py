"""Promises that only the gateway can keep, on the three real binaries."""

import asyncio
import http.client
import json
import logging
import time
from contextlib import closing, suppress
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from agent_runtime_kit import Retrying, Usage
from agent_runtime_kit.adapter import Route
from agent_runtime_kit.testing import (
    CallTool,
    Empty,
    Fail,
    Hang,
    OutputLimit,
    Pause,
    Raw,
    Reply,
    ScriptedModel,
    Shell,
)
from agent_runtime_kit.testing.conformance import Cases
from agent_runtime_kit.testing.conformance.rig import marker, names, statuses, until

CALL = Usage(input_tokens=90, output_tokens=10)
LAST_CALLS = {
    "unknown-tool": (CallTool("no_such_tool", usage=CALL), "budget_exceeded"),
    "bad-arguments": (CallTool("double", {"wrong": []}, usage=CALL), "budget_exceeded"),
    "empty": (Empty(usage=CALL), "budget_exceeded"),
    "refusal": (Fail("refusal", usage=CALL), "failed"),
    "output-limit": (OutputLimit(usage=CALL), "max_tokens"),
}


def double(number: int) -> int:
    """Double a number."""
    return 2 * number


def in_turn(*steps):
    """A script of steps and of functions from a request to a step. The last one repeats."""
    left = list(steps)

    def script(request):
        step = left.pop(0) if len(left) > 1 else left[0]
        return step(request) if callable(step) else step

    return script


def files_holding(text, *folders):
    found = []
    for path in (path for folder in folders for path in folder.rglob("*")):
        with suppress(OSError):
            if path.is_file() and not path.is_symlink() and text.encode() in path.read_bytes():
                found.append(path)
    return found


def status_of_call(route, request):
    """Send a call of the vendor's own again, as whoever found its URL and dummy key could."""
    url = urlsplit(route.url)
    path = url.path + request.path.removeprefix(urlsplit(route.endpoint.url).path.rstrip("/"))
    headers = {"x-api-key": route.key, "x-goog-api-key": route.key}
    headers |= {"authorization": f"Bearer {route.key}", "content-type": "application/json"}
    with closing(http.client.HTTPConnection(url.netloc, timeout=30)) as client:
        try:
            client.request("POST", path, json.dumps(request.body), headers)
            return client.getresponse().status
        except ConnectionError:
            return None


class Gateway(Cases):
    async def test_a_wait_that_the_api_names_is_honoured(self, rig):
        times = []

        def script(request):
            times.append(time.monotonic())
            return Fail("rate_limit", retry_after=1) if len(times) == 1 else Reply()

        rig.model.play(script)
        assert (await rig.runtime().run(rig.task())).is_success
        first, second = times
        assert second - first >= 1

    async def test_the_result_has_the_wait_that_the_api_named(self, rig):
        async with rig.runtime(max_retries=0) as runtime:
            for wait in (42, None):
                result = await rig.run(Fail("rate_limit", retry_after=wait), on=runtime)
                assert (result.error_kind, result.retry_after) == ("rate_limit", wait)

    async def test_by_default_a_run_outlasts_many_faults(self, rig):
        runtime = rig.runtime(max_retries=None, retry_delay=0.001)
        await rig.done(*[Fail("server"), Fail("rate_limit")] * 3, Reply(), on=runtime)
        assert len(rig.sink.of(Retrying)) == 6

    @pytest.mark.parametrize("wait", [None, 14_000], ids=["no-credit", "until-a-reset"])
    async def test_quota_is_never_retried(self, rig, wait):
        result = await rig.run(Shell("touch kept"), Fail("quota", retry_after=wait), Reply())
        assert (result.error_kind, result.retryable) == ("quota", False)
        assert result.retry_after == (wait and pytest.approx(wait, abs=60))
        assert (len(rig.model.requests), rig.sink.of(Retrying)) == (2, [])
        assert (statuses(result), names(rig.workspace)) == (["ok"], {"kept"})

    @pytest.mark.parametrize("last", LAST_CALLS)
    async def test_no_call_starts_after_a_limit_however_the_last_one_ends(self, rig, last):
        step, reason = LAST_CALLS[last]
        steps = Shell("touch first", usage=CALL), step, Shell("touch late")
        async with rig.runtime() as runtime:
            result = await rig.run(*steps, on=runtime, tools=[double], budget_tokens=200)
            await asyncio.sleep(0.2)  # A request that slipped through would arrive by now.
        assert (result.finish_reason, len(rig.model.requests)) == (reason, 2)
        assert names(rig.workspace) == {"first"}

    async def test_keep_alive_bytes_are_no_stall(self, rig):
        def slow(request):
            whole = ScriptedModel.render(Reply("At last."), request)
            return replace(whole, events=[*[b": keep-alive\n\n", Pause(0.25)] * 12, *whole.events])

        rig.model.play(slow)
        result = await rig.runtime().run(rig.task(stall_timeout=2))
        assert (result.output, len(rig.model.requests)) == ("At last.", 1)

    @pytest.mark.parametrize("ending", ["drop", "finish"])
    async def test_a_tool_in_a_cut_stream_does_not_run_twice(self, rig, ending):
        count = Shell("echo x >> tally")

        def cut_after_the_tool(request):
            *events, last = ScriptedModel.render(count, request).events
            if "candidates" in last:  # Gemini's last event holds the call beside the finish reason.
                events.append({"candidates": [{"content": last["candidates"][0]["content"]}]})
            kept = [event for event in events if event.get("type") != "message_delta"]
            return Raw(events=[*kept, Pause(0.5)], ending=ending)

        rig.model.play(in_turn(cut_after_the_tool, count, Reply()))
        result = await rig.runtime().run(rig.task())
        assert (result.finish_reason, statuses(result)) == ("done", ["ok"])
        assert (rig.workspace / "tally").read_text() == "x\n"
        cut, again, _ = rig.model.requests
        assert again.raw_body == cut.raw_body

    async def test_the_vendor_never_holds_the_real_key(self, rig):
        key = marker()
        rig.model.play([Shell("true"), Hang()])
        async with rig.runtime(api_key=key).stream(rig.task()):
            await until(lambda: len(rig.model.requests) == 2)
            assert rig.request.api_key == key
            assert rig.processes.all()
            assert not rig.processes.all(lambda p: key in repr((p.environ(), p.cmdline())))
            assert files_holding(key, rig.root, rig.model.home) == []
        assert files_holding(key, rig.root, rig.model.home) == []

    async def test_a_key_from_the_environment_stays_out_of_the_vendor_too(self, rig, monkeypatch):
        monkeypatch.setenv(self.key_variable, key := marker())
        rig.model.play([Hang()])
        async with rig.runtime(api_key=None).stream(rig.task()):
            await until(lambda: rig.model.requests)
            assert rig.request.api_key == key
            assert not rig.processes.all(lambda process: key in repr(process.environ()))

    async def test_the_vendors_url_and_dummy_work_only_during_a_run(self, rig, monkeypatch):
        routes, enter = [], Route.__enter__
        monkeypatch.setattr(Route, "__enter__", lambda route: routes.append(route) or enter(route))

        async def try_every_route():
            return {await asyncio.to_thread(status_of_call, r, rig.request) for r in routes}

        async with rig.runtime() as runtime:
            rig.model.play([Hang(), Reply()])
            async with runtime.stream(rig.task()):
                await until(lambda: rig.model.requests)
                assert 200 in await try_every_route()
            await rig.done(on=runtime)
            await runtime.warm(rig.task())
            between = await try_every_route()
        after = await try_every_route()
        assert between and between | after <= {402, 404, None}
        assert (len(rig.model.requests), rig.model.other_requests) == (1, [])

    async def test_no_log_holds_a_key_or_a_prompt(self, rig, caplog):
        key, goal = marker(), marker()
        caplog.set_level(logging.DEBUG)
        steps = Fail("server", f"Not now, {key}."), Shell("true"), Reply()
        await rig.done(*steps, goal=goal, on=rig.runtime(api_key=key))
        lines = [(record.name, caplog.handler.format(record)) for record in caplog.records]
        assert [(name, line[:200]) for name, line in lines if key in line or goal in line] == []

    async def test_tasks_share_a_connection_to_the_model(self, rig):
        rig.model.play([Shell("true"), Reply()])
        async with rig.runtime() as runtime:
            for _ in range(3):
                assert (await runtime.run(rig.task())).is_success
        assert len(rig.model.requests) == 4
        assert len({request.client_port for request in rig.model.requests}) == 1


class TestClaudeGateway(Gateway):
    kind = "claude"
    key_variable = "ANTHROPIC_API_KEY"


class TestCodexGateway(Gateway):
    kind = "codex"
    key_variable = "OPENAI_API_KEY"


class TestAntigravityGateway(Gateway):
    kind = "antigravity"
    key_variable = "GEMINI_API_KEY"
