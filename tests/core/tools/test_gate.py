"""Whatever an adapter asks, and in whatever order, nothing runs on another call's verdict."""

import asyncio
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_runtime_kit import (
    AgentTask,
    FakeAgentRuntime,
    PermissionProfile,
    ToolCall,
    ToolKind,
    UnsupportedTaskInputError,
)
from agent_runtime_kit.adapter import (
    ADAPTER_FIELDS,
    AdapterProfile,
    AdapterRuntime,
    Answer,
    ToolEnded,
    ToolStarted,
)
from tests.stub_adapter import StubAdapter


class Scripted(StubAdapter):
    profile = AdapterProfile(kind="x-scripted", fields=ADAPTER_FIELDS)

    def __init__(self, work):
        self.work = work

    async def turn(self, prompt, host):
        await self.work(host)
        return Answer("Done.")


ways = st.sampled_from(["kit", "permit, then kit", "vendor", "announced", "vendor, left open"])
calls = st.tuples(ways, st.sampled_from(["a", "b", "a#2"]), st.sampled_from([1, 1000]))


@settings(max_examples=40)
@given(st.lists(st.lists(calls, min_size=1, max_size=3), max_size=4))
def test_each_payment_has_an_approval_and_an_audit_of_its_own(replies):
    paid, approved = [], []

    def pay(amount: int) -> None:
        paid.append(amount)

    async def approve(call):
        approved.append(call.arguments["amount"])
        return approved[-1] == 1

    async def make(host, way, call_id, amount):
        name = "pay" if way.endswith("kit") else "vendors_pay"
        call = ToolCall(call_id, name, "function", {"amount": amount})
        if way == "announced":
            host.report(ToolStarted(call))
        if way != "kit" and await host.permit(call) is not None:
            return
        if way.endswith("kit"):
            await host.call_tool(call)
        else:
            paid.append(amount)
            if way != "vendor, left open":
                host.report(ToolEnded(call_id, "Paid."))

    async def work(host):
        for reply in replies:
            await asyncio.gather(*(make(host, *call) for call in reply))

    task = AgentTask("g", tools=[pay], approve=approve, max_repeats=99)
    result = AdapterRuntime(Scripted(work)).run_sync(task).raise_for_failure()
    asked = sorted(amount for reply in replies for *_, amount in reply)
    assert (sorted(approved), paid) == (asked, [amount for amount in asked if amount == 1])
    assert len({audit.call_id for audit in result.tool_calls}) == len(asked)


def test_a_tool_that_runs_while_approval_is_pending_fails_the_run():
    async def work(host):
        asking = asyncio.create_task(host.permit(ToolCall("1", "write", "edit")))
        await asyncio.sleep(0.01)
        host.report(ToolEnded("1", "written"))
        await asking

    async def approve(call):
        await asyncio.Event().wait()

    result = AdapterRuntime(Scripted(work)).run_sync(AgentTask("g", approve=approve))
    assert "without passing the kit's permission check" in result.error


def test_a_silent_model_stalls_although_a_dev_server_is_running():
    async def work(host):
        await host.permit(ToolCall("1", "serve", "shell"))
        await host.may_continue()
        await asyncio.Event().wait()

    result = AdapterRuntime(Scripted(work)).run_sync(AgentTask("g", stall_timeout=0.1, timeout=30))
    assert (result.finish_reason, result.error_kind) == ("timed_out", "connection")


def test_allowed_hosts_is_refused_where_the_shell_is_not_in_the_kits_sandbox():
    adapter = Scripted(lambda host: asyncio.sleep(0))
    adapter.profile = replace(adapter.profile, tools={"terminal": ToolKind.SHELL})
    task = AgentTask("g", permissions=PermissionProfile(allowed_hosts=["packages.test"]))
    with pytest.raises(UnsupportedTaskInputError, match="allowed_hosts needs the kit's sandbox"):
        AdapterRuntime(adapter).run_sync(task)
    assert FakeAgentRuntime(like="claude").run_sync(task).is_success


RULED = PermissionProfile(disallowed_commands=["git push"])


def test_a_command_that_runs_unasked_fails_a_run_with_rules():
    async def work(host):
        host.report(ToolStarted(ToolCall("1", "terminal", "shell", command="ls")))
        host.report(ToolEnded("1", "a b"))

    runtime = AdapterRuntime(Scripted(work))
    assert runtime.run_sync(AgentTask("g")).is_success
    result = runtime.run_sync(AgentTask("g", permissions=RULED))
    assert "without passing the kit's permission check" in result.error


def test_rules_are_refused_by_an_adapter_that_does_not_promise_to_ask():
    adapter = Scripted(None)
    adapter.profile = replace(adapter.profile, fields=ADAPTER_FIELDS - {"approve"})
    with pytest.raises(UnsupportedTaskInputError, match="cannot check a command before it runs"):
        AdapterRuntime(adapter).run_sync(AgentTask("g", permissions=RULED))


def test_pieces_that_are_typed_at_once_are_joined_for_each_terminal():
    pieces = [("a", "git pu"), ("b", "sh\n"), ("a", "sh\n"), ("a", "ll\n")]
    asked = []

    async def approve(call):
        await asyncio.sleep(0.01)
        asked.append((call.command, call.commands))
        return True

    async def work(host):
        calls = (ToolCall("1", "stdin", "shell", command=text, typed_into=t) for t, text in pieces)
        await asyncio.gather(*map(host.permit, calls))

    AdapterRuntime(Scripted(work)).run_sync(AgentTask("g", permissions=RULED, approve=approve))
    assert asked == [
        ("git pu", (("git", "pu"),)),
        ("sh\n", (("sh",),)),
        ("git pull\n", (("git", "pull"),)),
    ]
