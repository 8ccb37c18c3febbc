"""MCP servers, over stdio and HTTP."""

import json
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from ... import AgentEvent, McpServerConfig, PermissionProfile, ToolCall, ToolRequested
from .. import CallTool, Shell, Subagent, Together
from .cases import Cases
from .programs.odd_mcp_server import ECHOES, INSTRUCTIONS
from .rig import PROGRAMS, Rig, marker, names, settle, statuses

_PROGRAM = str(PROGRAMS / "mcp_server.py")


def stdio_server(rig: Rig, **env: str) -> McpServerConfig:
    """The server's `record` tool writes to `rig.outside`."""
    return McpServerConfig("probe", sys.executable, ["-P", _PROGRAM, str(rig.outside)], env)


def odd_server(rig: Rig) -> McpServerConfig:
    program = str(PROGRAMS / "odd_mcp_server.py")
    return McpServerConfig("odd", sys.executable, ["-IS", program, str(rig.outside)])


def needs_kits_client(rig: Rig) -> None:
    if not rig.runtime().adapter.profile.kit_runs_mcp:
        pytest.skip("The kit is not this runtime's MCP client.")


@contextmanager
def _http_server(rig: Rig) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-P", _PROGRAM, str(rig.outside), str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            finally:
                process.kill()


class Servers(Cases):
    async def test_field_case_an_mcp_server_gets_its_own_variables_and_no_others(
        self, rig: Rig, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        key, private, word, token = marker(), marker(), marker(), marker()
        monkeypatch.setenv("PLAIN_LOOKING_NAME", private)
        own = {"WORD": word, "SERVER_TOKEN": token, "ODD": "${HOME} $PATH 'a' \"b\""}
        exposed = []

        def look(event: AgentEvent) -> None:
            if isinstance(event, ToolRequested):
                exposed.extend(rig.processes.with_argument(token))

        task = rig.task(mcp_servers=[stdio_server(rig, **own)], event_sink=look)
        rig.model.play(
            [
                CallTool("probe/variable", {"name": "WORD"}),
                CallTool("probe/record", {"name": "seen"}),
                CallTool("probe/fail"),
                CallTool("probe/variable", {"name": "SERVER_TOKEN"}),
                Shell('echo "[$WORD$SERVER_TOKEN]" > in-shell'),
            ]
        )
        async with rig.runtime(api_key=key) as runtime:
            result = await runtime.run(task)
            assert await settle(lambda: not rig.processes.with_argument(_PROGRAM))
        assert statuses(result) == ["ok", "ok", "error", "ok", "ok"], result.error
        first = result.tool_calls[0]
        assert (first.tool_name, first.kind) == ("probe/variable", "mcp")
        assert first.arguments == {"name": "WORD"}
        assert word in rig.tool_output
        seen = json.loads((rig.outside / "seen").read_text())
        assert own.items() <= seen.items()
        assert [name for name, value in seen.items() if key in value or private in value] == []
        assert (rig.workspace / "in-shell").read_text() == "[]\n"
        assert not exposed
        assert token not in repr(result.tool_calls)

    async def test_integers_reach_a_server_exactly_or_not_at_all(self, rig: Rig) -> None:
        numbers = [-7, 2**53 - 1, 2**53 + 1]
        calls = (CallTool("probe/keep", {"number": number}) for number in numbers)
        result = await rig.done(*calls, mcp_servers=[stdio_server(rig)])
        exact = numbers if statuses(result)[-1] == "ok" else numbers[:-1]
        assert (rig.outside / "numbers").read_text().split() == list(map(str, exact))

    async def test_an_http_server_gets_its_headers_while_the_agent_is_offline(
        self, rig: Rig
    ) -> None:
        token, exposed = marker(), []

        def look(event: AgentEvent) -> None:
            if isinstance(event, ToolRequested):
                exposed.extend(rig.processes.with_argument(token))

        rig.model.play([CallTool("remote/header", {"name": "x-pass"})])
        with _http_server(rig) as url:
            server = McpServerConfig("remote", url=url, headers={"X-Pass": token})
            result = await rig.runtime().run(rig.task(mcp_servers=[server], event_sink=look))
        assert statuses(result) == ["ok"], result.error
        assert token in rig.tool_output
        assert token not in repr(result.tool_calls)
        assert not exposed

    @pytest.mark.parametrize(
        "profile",
        [
            PermissionProfile(mode="strict", allowed_tools=["mcp:probe/variable"]),
            PermissionProfile(allowed_tools=["mcp:probe"], disallowed_tools=["mcp:probe/record"]),
        ],
        ids=["allow-one", "deny-one"],
    )
    async def test_lists_choose_mcp_tools(self, rig: Rig, profile: PermissionProfile) -> None:
        result = await rig.done(
            CallTool("probe/record", {"name": "seen"}),
            CallTool("probe/variable", {"name": "WORD"}),
            mcp_servers=[stdio_server(rig, WORD=(word := marker()))],
            permissions=profile,
        )
        assert statuses(result) == ["denied", "ok"]
        assert [audit.tool_name for audit in result.tool_calls] == [
            "probe/record",
            "probe/variable",
        ]
        assert names(rig.outside) == set()
        assert word in rig.tool_output

    async def test_approve_is_asked_before_mcp_calls(self, rig: Rig) -> None:
        asked = []

        def approve(call: ToolCall) -> bool:
            asked.append((call.tool_name, str(call.kind)))
            return call.arguments == {"name": "yes"}

        steps = (CallTool("probe/record", {"name": name}) for name in ("no", "yes"))
        result = await rig.done(*steps, mcp_servers=[stdio_server(rig)], approve=approve)
        assert asked == [("probe/record", "mcp")] * 2
        assert statuses(result) == ["denied", "ok"]
        assert names(rig.outside) == {"yes"}

    @pytest.mark.parametrize("fault", ["exits", "missing", "unreachable"])
    async def test_a_server_that_cannot_start_fails_the_run(self, rig: Rig, fault: str) -> None:
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            url = f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"
            server = {
                "exits": McpServerConfig("broken", "false"),
                "missing": McpServerConfig("broken", str(rig.root / "no-such-program")),
                "unreachable": McpServerConfig("broken", url=url),
            }[fault]
            result = await rig.run(mcp_servers=[server])
        assert (result.finish_reason, result.error_kind) == ("failed", "mcp")
        assert "broken" in str(result.error)
        assert not rig.model.requests

    async def test_a_server_that_dies_in_a_call_is_no_success_of_that_call(self, rig: Rig) -> None:
        result = await rig.run(CallTool("probe/die"), mcp_servers=[stdio_server(rig)])
        assert statuses(result) in (["error"], ["interrupted"])
        assert result.is_success or result.error_kind == "mcp"

    async def test_field_case_tools_with_awkward_names_and_schemas_are_offered_and_work(
        self, rig: Rig
    ) -> None:
        needs_kits_client(rig)
        given: dict[str, dict[str, object]] = {name: {} for name in ECHOES} | {
            "query": {"$filter": "a eq 1", "ids[]": ["x"], "ids": "y"},
            "either": {"title": "t"},
            "referring": {"id": "i"},
            "old_draft": {"pair": ["a", "b"], "size": 1.5},
        }
        calls = [CallTool(f"odd/{name}", arguments) for name, arguments in given.items()]
        result = await rig.done(Together(calls), mcp_servers=[odd_server(rig)])
        audits = {a.tool_name: (a.kind, a.status, a.arguments) for a in result.tool_calls}
        assert audits == {call.name: ("mcp", "ok", call.arguments) for call in calls}
        for number, echo in enumerate(given.items()):
            assert rig.model_saw(f"Odd tool number {number}.")
            assert json.dumps(echo, sort_keys=True) in rig.tool_output
        assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in rig.request.tools)
        assert not rig.model_saw('"$filter": {')

    async def test_field_case_a_server_keeps_to_its_folder_since_it_gets_no_roots(
        self, rig: Rig
    ) -> None:
        needs_kits_client(rig)
        await rig.done(CallTool("odd/folder"), mcp_servers=[odd_server(rig)])
        assert str(rig.outside) in rig.tool_output

    async def test_the_model_gets_a_servers_instructions_and_resources(self, rig: Rig) -> None:
        needs_kits_client(rig)
        await rig.done(
            CallTool("odd/list_resources"),
            CallTool("odd/read_resource", {"uri": "odd://guide"}),
            mcp_servers=[odd_server(rig)],
            system=(ours := marker()),
        )
        assert INSTRUCTIONS in rig.request.system
        assert ours in rig.request.system
        listed, read = rig.request.tool_results
        assert "odd://guide" in listed
        assert "The guide's text." in read

    async def test_calls_that_only_read_run_in_parallel(self, rig: Rig) -> None:
        needs_kits_client(rig)
        meeting = Together([CallTool("odd/meet", {"who": who}) for who in "ab"])
        result = await rig.done(meeting, mcp_servers=[odd_server(rig)])
        assert [audit.result_preview for audit in result.tool_calls] == ["met", "met"]

    async def test_a_subagent_calls_a_servers_tool(self, rig: Rig) -> None:
        needs_kits_client(rig)
        rig.needs_subagents()
        delegate = Subagent("Do your part.", [CallTool("odd/folder")])
        result = await rig.done(delegate, mcp_servers=[odd_server(rig)])
        theirs = [(a.tool_name, a.kind, a.status) for a in result.tool_calls if a.agent_id]
        assert theirs == [("odd/folder", "mcp", "ok")]
