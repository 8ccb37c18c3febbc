"""Limits on money, tokens, turns, repetition and silence."""

import asyncio
from typing import Any

import pytest

from ... import AgentResult, SharedBudget, Usage
from .. import CallTool, Empty, Hang, Poll, Reply, Shell, Step, Write
from .cases import Cases
from .rig import PRICE, Rig, marker, names, statuses

# 100 tokens, which cost a dollar and ten cents at `PRICE`.
CALL = Usage(input_tokens=90, output_tokens=10)
LIMITS = ("budget_usd", "budget_tokens", "max_turns", "shared_budget")


def touches(count: int) -> list[Step]:
    return [Shell(f"touch {number}", usage=CALL) for number in range(1, count + 1)]


class Budgets(Cases):
    async def _two_calls(self, rig: Rig, limit: str, *steps: Step, **more: Any) -> AgentResult[Any]:
        """Run with a limit that the second model call reaches."""
        values = dict(zip(LIMITS, (2.0, 200, 2, SharedBudget(usd=2.0)), strict=True))
        if limit in ("budget_usd", "shared_budget"):
            more["model"] = self.model_name
        async with rig.runtime(prices={self.model_name: PRICE}) as runtime:
            result = await rig.run(*steps, on=runtime, **more, **{limit: values[limit]})
            await asyncio.sleep(0.2)  # A request that slipped through would arrive by now.
        return result

    @pytest.mark.parametrize("limit", LIMITS)
    async def test_no_call_follows_the_one_that_reaches_a_limit(self, rig: Rig, limit: str) -> None:
        result = await self._two_calls(rig, limit, *touches(5))
        assert result.finish_reason == ("max_turns" if limit == "max_turns" else "budget_exceeded")
        assert len(rig.model.requests) == result.rounds == 2
        assert names(rig.workspace) == {"1", "2"}
        assert statuses(result) == ["ok", "ok"]
        assert (result.usage.total_tokens, result.is_success) == (200, False)

    @pytest.mark.parametrize("limit", LIMITS[:3])
    async def test_a_complete_answer_at_the_limit_is_done(self, rig: Rig, limit: str) -> None:
        result = await self._two_calls(rig, limit, *touches(1), Reply("In time.", usage=CALL))
        assert (result.finish_reason, result.output) == ("done", "In time.")

    @pytest.mark.parametrize("call", ["edit", "outside", "unapproved", "function", "unknown"])
    async def test_a_limit_holds_whatever_the_last_call_asks_for(self, rig: Rig, call: str) -> None:
        def ping() -> str:
            """Answer."""
            return "pong"

        last: dict[str, tuple[Step, dict[str, Any]]] = {
            "edit": (Write("file", "x\n", usage=CALL), {}),
            "outside": (Write(rig.outside / "file", "x\n", usage=CALL), {}),
            "unapproved": (
                Write("file", "x\n", usage=CALL),
                {"approve": lambda c: bool(c.command)},
            ),
            "function": (CallTool("ping", usage=CALL), {"tools": [ping]}),
            "unknown": (CallTool("no_such_tool", usage=CALL), {}),
        }
        step, fields = last[call]
        steps = *touches(1), step, Shell("touch late", delay=0.5)
        result = await self._two_calls(rig, "budget_tokens", *steps, **fields)
        assert result.finish_reason == "budget_exceeded"
        # After an invalid call, one more may start and be cancelled.
        assert len(rig.model.requests) in ((2, 3) if call == "unknown" else (2,))
        assert names(rig.workspace) == ({"1", "file"} if call == "edit" else {"1"})

    async def test_cached_tokens_count_against_the_budget(self, rig: Rig) -> None:
        usage = Usage(input_tokens=1, output_tokens=1, cache_read_tokens=500)
        result = await rig.run(Shell("true", usage=usage), budget_tokens=400)
        assert (result.finish_reason, len(rig.model.requests)) == ("budget_exceeded", 1)

    async def test_repairs_are_charged_to_the_same_budget(self, rig: Rig) -> None:
        result = await self._two_calls(
            rig, "budget_tokens", Reply(usage=CALL), verify=lambda result: "Again.", max_repairs=9
        )
        assert (result.finish_reason, len(rig.model.requests)) == ("budget_exceeded", 2)

    async def test_a_resumed_run_has_its_whole_budget(self, rig: Rig) -> None:
        session = (await rig.done(*touches(3))).session_id or "none"
        steps = *touches(1), Reply(usage=CALL)
        result = await self._two_calls(rig, "budget_tokens", *steps, session_id=session)
        assert (result.finish_reason, result.usage.total_tokens) == ("done", 200)

    async def test_a_shared_budget_spans_tasks_and_then_starts_nothing(self, rig: Rig) -> None:
        shared = SharedBudget(usd=3.0)
        fields: dict[str, Any] = {"shared_budget": shared, "model": self.model_name}
        async with rig.runtime(prices={self.model_name: PRICE}) as runtime:
            await rig.done(Reply(usage=CALL), on=runtime, **fields)
            assert shared.remaining_usd == pytest.approx(1.9)
            for requests in (2, 0):
                result = await rig.run(*touches(5), on=runtime, **fields)
                assert result.finish_reason == "budget_exceeded"
                assert len(rig.model.requests) == requests
        assert shared.spent_usd == pytest.approx(3.3)

    async def test_a_dollar_budget_holds_for_the_default_model_or_is_refused(
        self, rig: Rig
    ) -> None:
        cost = (await rig.done(Reply(usage=CALL))).cost_usd
        if cost is None:
            await rig.refuses(rig.task(budget_usd=1), "budget_usd")
        else:
            result = await rig.run(*touches(5), budget_usd=cost * 1.5)
            assert (result.finish_reason, len(rig.model.requests)) == ("budget_exceeded", 2)
            assert result.cost_usd == pytest.approx(cost * 2)

    async def test_a_dollar_budget_needs_a_price(self, rig: Rig) -> None:
        await rig.refuses(rig.task(model="unheard-of-model", budget_usd=1), "budget_usd", "model")

    async def test_the_same_call_over_and_over_ends_the_run(self, rig: Rig) -> None:
        result = await rig.run(*[Shell("echo same")] * 9, max_repeats=3)
        assert (result.finish_reason, result.error_kind) == ("failed", "loop")
        assert statuses(result).count("ok") == 3

    async def test_the_same_call_with_new_results_is_no_loop(self, rig: Rig) -> None:
        await rig.done(*[Shell("echo x >> tally; wc -l tally")] * 4, max_repeats=3)
        assert (rig.workspace / "tally").read_text() == "x\n" * 4

    async def test_endless_empty_replies_end_the_run(self, rig: Rig) -> None:
        result = await rig.run(Empty(delay=0.05), max_repeats=3)
        assert (result.finish_reason, result.error_kind) == ("failed", "loop")
        assert len(rig.model.requests) <= 2 * 3

    @pytest.mark.parametrize("text", ["", "Some words. "], ids=["silent", "midway"])
    async def test_a_stalled_model_ends_the_run(self, rig: Rig, text: str) -> None:
        result = await rig.run(Hang(text), stall_timeout=1)
        assert (result.finish_reason, result.error_kind) == ("timed_out", "connection")
        assert result.output == ""

    async def test_field_case_a_running_server_does_not_hide_a_stalled_model(
        self, rig: Rig
    ) -> None:
        server = Shell(rig.processes.sleep, background=True)
        result = await rig.run(server, Hang(), stall_timeout=2, timeout=30)
        assert (result.finish_reason, result.error_kind) == ("timed_out", "connection")
        assert len(rig.model.requests) == 2

    async def test_field_case_waiting_for_a_long_build_is_no_loop(self, rig: Rig) -> None:
        build = Shell(f"sleep 3; touch built; echo {(word := marker())}", yield_after=0.25)
        result = await rig.done(build, Poll(0.25), Reply("Built."), max_repeats=3)
        assert (result.output, set(statuses(result))) == ("Built.", {"ok"})
        assert names(rig.workspace) == {"built"}
        assert word in rig.request.tool_results[-1]

    async def test_a_slow_tool_is_no_stall(self, rig: Rig) -> None:
        await rig.done(Shell("sleep 4; touch slept"), stall_timeout=3)
        assert names(rig.workspace) == {"slept"}
