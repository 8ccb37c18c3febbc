"""The bare binary still behaves as `workarounds.py` assumes.

`test_endpoints.py` holds the first-party switch and the hint headers to the stock binary.
"""

import mmap
from pathlib import Path

import claude_agent_sdk as sdk
import pytest

from agent_runtime_kit import UnsupportedTaskInputError
from agent_runtime_kit.adapter import ToolOutput, ToolSpec
from agent_runtime_kit.adapter.mcp import tool_server
from agent_runtime_kit.adapters.claude import options, workarounds
from agent_runtime_kit.testing import CallTool, Read, Reply


def test_an_mcp_call_carries_its_id_and_rounded_integers(bare):
    calls = []

    async def keep(call):
        calls.append((call.call_id, call.arguments["number"]))
        return ToolOutput("kept")

    tools = [ToolSpec("keep", "Keep a number.", {"type": "object"})]
    server = tool_server(tools, keep, id_key=workarounds.CALL_ID_KEY)
    bare(
        CallTool("keep", {"number": 2**53 + 1}, call_id="toolu_1"),
        mcp_servers={"kit": {"type": "sdk", "name": "kit", "instance": server}},
        allowed_tools=["mcp__kit"],
    )
    assert calls == [("toolu_1", 2**53)]


def test_only_a_call_that_skips_the_hook_has_a_tagged_result(bare, model):
    hooked = []

    async def hook(data, call_id, context):
        hooked.append(call_id)
        return {}

    steps = (
        CallTool("Unknown"),
        CallTool("Read", {"bad": 1}),
        Read("denied"),
        Read("no", call_id="4"),
    )
    hooks = {"PreToolUse": [sdk.HookMatcher(hooks=[hook])]}
    bare(*steps, hooks=hooks, disallowed_tools=["Read(denied)"])
    tagged = map(workarounds.rejected_before_hook, model.requests[-1].tool_results)
    assert (list(tagged), hooked) == ([True, True, True, False], ["4"])


def test_a_hint_header_tells_main_calls_from_others(bare, model):
    steps = CallTool("WebSearch", {"query": "anything"}), Reply("Found."), Reply()
    env = {"CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1"}
    bare(*steps, env=env, tools=["WebSearch"], allowed_tools=["WebSearch"])
    assert [workarounds.is_main_call(r.headers) for r in model.requests] == [True, False, True]


def test_a_hook_that_the_sdk_does_not_list_ends_the_loop_after_the_tools(bare, model):
    async def stop(data, call_id, context):
        return {"continue_": False}

    bare(Read("a"), hooks={workarounds.AFTER_TOOLS: [sdk.HookMatcher(hooks=[stop])]})
    assert len(model.requests) == 1


def test_another_permission_mode_is_noticed_at_the_start(run, model, monkeypatch):
    monkeypatch.setattr(options, "PERMISSION_MODE", "acceptEdits")
    with pytest.raises(UnsupportedTaskInputError, match="current_permission_mode"):
        run()
    assert model.requests == []


def test_the_binary_knows_the_switches_of_its_idle_timers():
    """To wait for the timers themselves would take five minutes."""
    binary = Path(sdk.__file__).with_name("_bundled") / "claude"
    with binary.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        assert [name for name in workarounds.NO_IDLE_TIMERS if data.find(name.encode()) < 0] == []
