"""Large input and output pass whole. Only a tool's output may be cut, and visibly."""

import asyncio
import re

from ... import OutputDelta
from .. import Reply, Shell
from .cases import Cases
from .rig import Rig, statuses


def _text(size: int) -> str:
    """Numbered lines, so that no lost piece goes unseen."""
    return "".join(f"line {number:08} é.\n" for number in range(size // 18)) + "The end."


class Sizes(Cases):
    async def test_a_900_kb_goal_arrives_whole(self, rig: Rig) -> None:
        await rig.done(goal=(goal := _text(900_000)))
        whole = goal in rig.request.user_text
        assert whole

    async def test_a_goal_past_the_limit_is_refused(self, rig: Rig) -> None:
        await rig.refuses(rig.task(_text(5_000_000)), "goal")

    async def test_field_case_a_200_kb_system_prompt_arrives_whole(self, rig: Rig) -> None:
        async with rig.runtime() as runtime:
            await rig.done(on=runtime, system=(system := _text(200_000)))
            whole = system in rig.request.system
            assert whole
            await rig.done(on=runtime)

    async def test_field_case_a_5_mb_reply_comes_back_whole(self, rig: Rig) -> None:
        reply = _text(5_000_000)
        async with rig.runtime() as runtime:
            result = await rig.done(Reply(reply, chunk_size=100_000), on=runtime)
            streamed = "".join(delta.text for delta in rig.sink.of(OutputDelta))
            assert (len(result.output), len(streamed)) == (len(reply), len(reply))
            whole = result.output == streamed == reply
            assert whole
            await rig.done(on=runtime)

    async def test_a_command_that_prints_1_gb_needs_little_memory(self, rig: Rig) -> None:
        size = 50_000_000 if self.differs(rig, "floods take memory") else 1_000_000_000
        flood = f"yes 'A line of a very long log.' | head -c {size}; touch flooded"
        wait = "until [ -e flooded ]; do sleep 0.1; done"
        async with rig.runtime() as runtime:
            await runtime.warm(rig.task())
            before = peak = rig.processes.memory()
            run = asyncio.create_task(rig.done(Shell(flood), Shell(wait), on=runtime))
            while not (await asyncio.wait([run], timeout=0.2))[0]:
                peak = max(peak, rig.processes.memory())
        assert statuses(run.result()) == ["ok", "ok"]
        assert peak - before < 600_000_000
        assert len(rig.tool_output) < 1_000_000
        assert re.search(
            r"(?i)\b(cut|truncated|omitted|left out|exceeded|too large|only the first)\b",
            rig.tool_output,
        )
