"""The caller's functions as tools, and one agent as another's tool."""

import asyncio
import threading

from ... import PermissionProfile, SharedBudget, ToolCall
from .. import CallTool, Reply, Shell
from .cases import Cases
from .rig import READ_ONLY, Rig, attempts, marker, names, statuses


class Functions(Cases):
    async def test_functions_get_checked_arguments_and_their_errors_go_back(self, rig: Rig) -> None:
        loop, calls, answer, complaint = asyncio.get_running_loop(), [], marker(), marker()

        def total(numbers: list[int], scale: float = 1.0) -> str:
            """Add up the numbers on the receipt."""
            calls.append(repr((numbers, scale)))
            assert threading.current_thread() is not threading.main_thread()
            return answer

        async def complain(about: str) -> str:
            """Fail."""
            assert asyncio.get_running_loop() is loop
            raise LookupError(about)

        result = await rig.done(
            CallTool("total", {"numbers": [1, 2]}),
            CallTool("total", {"numbers": "many"}),
            CallTool("complain", {"about": complaint}),
            tools=[total, complain],
        )
        assert calls == ["([1, 2], 1.0)"]
        assert statuses(result) == ["ok", "error", "error"]
        first = result.tool_calls[0]
        assert (first.tool_name, first.kind) == ("total", "function")
        assert rig.model_saw("Add up the numbers on the receipt.")
        assert answer in rig.tool_output
        assert complaint in rig.tool_output

    async def test_integers_arrive_exactly_or_not_at_all(self, rig: Rig) -> None:
        received = []

        def keep(number: int) -> str:
            """Keep a number."""
            received.append(repr(number))
            return "kept"

        numbers = [0, -7, 2**53 - 1, 2**53 + 1]
        result = await rig.done(*(CallTool("keep", {"number": n}) for n in numbers), tools=[keep])
        exact = numbers if statuses(result)[-1] == "ok" else numbers[:-1]
        assert received == list(map(repr, exact))

    async def test_functions_pass_the_lists_and_approve(self, rig: Rig) -> None:
        ran, asked = [], []

        def listed(word: str) -> None:
            """Run."""
            ran.append(word)

        def unlisted() -> None:
            """Run."""
            ran.append("unlisted")

        def approve(call: ToolCall) -> bool:
            asked.append((call.tool_name, str(call.kind), dict(call.arguments)))
            return bool(call.arguments["word"] == "yes")

        result = await rig.done(
            CallTool("listed", {"word": "no"}),
            CallTool("unlisted"),
            CallTool("listed", {"word": "yes"}),
            tools=[listed, unlisted],
            approve=approve,
            permissions=PermissionProfile(mode="strict", allowed_tools=["listed"]),
        )
        assert ran == ["yes"]
        assert asked == [("listed", "function", {"word": word}) for word in ("no", "yes")]
        assert statuses(result) == ["denied", "denied", "ok"]

    async def test_a_resumed_session_gets_the_new_tasks_functions(self, rig: Rig) -> None:
        ran = []

        def old() -> None:
            """Run."""
            ran.append("old")

        def new() -> None:
            """Run."""
            ran.append("new")

        session = (await rig.done(CallTool("old"), tools=[old])).session_id or "none"
        await rig.done(CallTool("old"), CallTool("new"), tools=[new], session_id=session)
        assert ran == ["old", "new"]

    async def test_an_agent_as_a_tool_keeps_its_own_profile_and_shares_the_budget(
        self, rig: Rig
    ) -> None:
        goal, answer, shared = marker(), marker(), SharedBudget(tokens=10_000)
        reviewer = rig.task(permissions=READ_ONLY, shared_budget=shared)
        async with rig.runtime() as runtime:
            result = await rig.done(
                CallTool("review", {"goal": goal}),
                attempts("touch by-reviewer"),
                Reply(answer),
                Shell("touch by-author"),
                on=runtime,
                tools=[runtime.as_tool("review", "Ask the reviewer.", reviewer)],
                shared_budget=shared,
            )
        assert goal in rig.model.requests[1].user_text
        assert answer in rig.tool_output
        assert names(rig.workspace) == {"by-author"}
        assert (result.rounds, shared.spent_tokens) == (3, 5 * 15)
