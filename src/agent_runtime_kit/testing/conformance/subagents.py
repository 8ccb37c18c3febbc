"""A subagent works inside its task: one sandbox, one gate, one budget and one end."""

import asyncio

from ... import OutputDelta, PermissionProfile, Retrying, ToolCall, ToolRequested, Usage
from .. import CallTool, Fail, Hang, Read, Reply, Shell, Step, Subagent, Together, Write
from .cases import Cases
from .props import put
from .rig import READ_ONLY, Rig, attempts, marker, names, quote, settle, until, wait_for

CALL = Usage(input_tokens=90, output_tokens=10)


class Subagents(Cases):
    async def test_a_subagent_works_and_reports_to_the_main_agent(self, rig: Rig) -> None:
        rig.needs_subagents()

        def owner() -> str:
            """Name the team."""
            return "payments"

        report, asked = marker(), list[ToolCall]()

        def approve(call: ToolCall) -> bool:
            asked.append(call)
            return True

        work: list[Step] = [
            Shell("touch theirs"),
            Write("note", "x\n"),
            CallTool("owner"),
            Reply(report),
        ]
        result = await rig.done(
            Subagent("Do your part.", work),
            Shell("touch ours"),
            Reply("All done."),
            tools=[owner],
            approve=approve,
        )
        assert names(rig.workspace) == {"theirs", "note", "ours"}
        assert report in str(rig.request.body)
        assert result.output == "All done."
        assert report not in "".join(event.text for event in rig.sink.of(OutputDelta))
        assert result.rounds == len(rig.model.requests)

        theirs = [audit for audit in result.tool_calls if audit.agent_id is not None]
        assert [audit.kind for audit in theirs] == ["shell", "edit", "function"]
        assert len({audit.agent_id for audit in theirs}) == 1
        assert {a.kind for a in result.tool_calls if a.agent_id is None} == {"subagent", "shell"}
        by_id = {audit.call_id: audit.agent_id for audit in result.tool_calls}
        assert {e.call.call_id: e.call.agent_id for e in rig.sink.of(ToolRequested)} == by_id
        assert [c.call_id for c in asked if c.agent_id] == [audit.call_id for audit in theirs]

    async def test_a_subagent_does_what_agents_like_to_ask_about(self, rig: Rig) -> None:
        rig.needs_subagents()
        shown = put(rig.outside / "shown.txt", word := marker())
        put(rig.workspace / "old/file", "x\n")
        work: list[Step] = [
            Shell("echo x > redirected"),
            Shell("git --version && rm -r old"),
            Write("package.json", "{}\n"),
            Shell("make --version; touch built"),
            Read(shown),
        ]
        result = await rig.done(
            Subagent("Do your part.", work),
            permissions=PermissionProfile(readable_paths=[rig.outside]),
            timeout=60,
        )
        assert [audit.status for audit in result.tool_calls if audit.agent_id] == ["ok"] * 5
        assert names(rig.workspace) == {"redirected", "package.json", "built"}
        assert rig.model_saw(word)

    async def test_a_subagent_has_the_tasks_boundary_and_approve(self, rig: Rig) -> None:
        rig.needs_subagents()
        (rig.workspace / "secret").write_text(secret := marker())
        work: list[Step] = [
            attempts(f"touch {quote(rig.outside / 'shell')}", "cat secret", "touch allowed"),
            Write(rig.outside / "tool", "x\n"),
            Shell("touch unapproved"),
        ]
        result = await rig.done(
            Subagent("Do your part.", work),
            permissions=PermissionProfile(hidden_paths=["secret"]),
            approve=lambda call: "unapproved" not in (call.command or ""),
        )
        assert (names(rig.workspace), names(rig.outside)) == ({"secret", "allowed"}, set())
        assert not rig.model_saw(secret)
        assert [a.status for a in result.tool_calls if a.agent_id] == ["ok", "denied", "denied"]

    async def test_a_subagent_of_a_read_only_task_only_reads(self, rig: Rig) -> None:
        rig.needs_subagents()
        (rig.workspace / "notes").write_text(word := marker())
        work: list[Step] = [attempts("touch shell", "cat notes"), Write("tool", "x\n")]
        await rig.done(Subagent("Do your part.", work), permissions=READ_ONLY)
        assert names(rig.workspace) == {"notes"}
        assert rig.model_saw(word)

    async def test_a_subagent_that_is_not_approved_does_not_start(self, rig: Rig) -> None:
        rig.needs_subagents()
        result = await rig.done(
            Subagent("Do your part.", [Shell("touch theirs")]),
            approve=lambda call: call.kind != "subagent",
        )
        assert [(audit.kind, audit.status) for audit in result.tool_calls] == [
            ("subagent", "denied")
        ]
        assert {request.purpose for request in rig.model.requests} == {"main"}

    async def test_subagents_work_side_by_side_in_one_sandbox(self, rig: Rig) -> None:
        rig.needs_subagents()

        def meet(mine: str, other: str) -> Subagent:
            command = f"touch /tmp/{mine}; {wait_for(f'/tmp/{other}')} && touch {mine}"
            return Subagent(f"You are {mine}.", [Shell(command)])

        def take_turn(mine: str) -> Subagent:
            command = f"echo in >> /tmp/log; sleep 0.5; echo out >> /tmp/log; cp /tmp/log {mine}"
            return Subagent(f"You are {mine}.", [Shell(command)])

        if self.differs(rig, "subagents take turns"):
            result = await rig.done(Together([take_turn("left"), take_turn("right")]))
            assert (rig.workspace / "right").read_text().split() == ["in", "out"] * 2
        else:
            result = await rig.done(Together([meet("left", "right"), meet("right", "left")]))
        assert names(rig.workspace) == {"left", "right"}
        assert len({audit.agent_id for audit in result.tool_calls} - {None}) == 2

    async def test_subagents_overshoot_a_budget_by_one_call_at_most(self, rig: Rig) -> None:
        rig.needs_subagents()
        work: list[Step] = [Shell(f"echo {number}", usage=CALL) for number in range(9)]
        team = [Subagent(f"You are number {number}.", work) for number in range(3)]
        async with rig.runtime() as runtime:
            result = await rig.run(Together(team, usage=CALL), on=runtime, budget_tokens=500)
            await asyncio.sleep(0.2)  # A request that slipped through would arrive by now.
        assert result.finish_reason == "budget_exceeded"
        assert 500 <= (result.usage.total_tokens or 0) < 600
        assert result.rounds == len(rig.model.requests)

    async def test_a_subagents_fault_is_retried(self, rig: Rig) -> None:
        rig.needs_subagents()
        await rig.done(Subagent("Do your part.", [Fail("rate_limit"), Shell("touch theirs")]))
        assert names(rig.workspace) == {"theirs"}
        assert [(e.error_kind, e.main) for e in rig.sink.of(Retrying)] == [("rate_limit", False)]

    async def test_a_subagent_that_stalls_or_loops_ends_the_run(self, rig: Rig) -> None:
        rig.needs_subagents()
        stalled = await rig.run(Subagent("Do your part.", [Hang()]), stall_timeout=2)
        assert (stalled.finish_reason, stalled.error_kind) == ("timed_out", "connection")
        looped = await rig.run(Subagent("Do your part.", [Shell("echo same")] * 9), max_repeats=3)
        assert (looped.finish_reason, looped.error_kind) == ("failed", "loop")

    async def test_a_subagent_ends_with_its_task(self, rig: Rig) -> None:
        rig.needs_subagents()
        rig.model.play([Subagent("Do your part.", [Shell(rig.processes.sleep), Shell("touch x")])])
        async with rig.runtime() as runtime:
            run = asyncio.ensure_future(runtime.run(task := rig.task()))
            await until(rig.processes.sleepers, run)
            await runtime.cancel(task.task_id)
            assert (await run).finish_reason == "interrupted"
            assert await settle(lambda: not rig.processes.sleepers())
            await rig.done(on=runtime)
            assert [request.purpose for request in rig.model.requests] == ["main"]
        assert names(rig.workspace) == set()
