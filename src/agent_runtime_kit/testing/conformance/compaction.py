"""A task outlives the model's window."""

from ... import Compacted, Usage
from .. import FullWindow, ModelRequest, Reply, Shell, Step
from .cases import Cases
from .rig import Rig, marker, names


class Compaction(Cases):
    async def test_field_case_three_windows_of_history_end_done_and_resume(self, rig: Rig) -> None:
        rig.task(compact_at=1)  # A runtime that cannot compact refuses this.
        summaries = [marker() for _ in range(3)]
        steps: list[Step] = []
        for number, summary in enumerate(summaries):
            steps += Shell(f"touch {number}"), Shell("ls"), Shell("pwd"), FullWindow(summary)
        result = await rig.done(*steps, Shell("touch last"), Reply("Finished."))

        assert (result.output, names(rig.workspace)) == ("Finished.", {"0", "1", "2", "last"})
        assert [event.agent_id for event in rig.sink.of(Compacted)] == [None] * 3
        assert [request.purpose for request in rig.model.requests].count("compaction") == 3
        assert result.rounds == len(rig.model.requests)
        assert summaries[-1] in str(rig.request.body)
        assert "touch 0" not in str(rig.request.body)

        await rig.done(Reply("Again."), session_id=result.session_id)
        assert summaries[-1] in str(rig.request.body)
        assert "Finished." in str(rig.request.body)

    async def test_compact_at_makes_it_come_sooner(self, rig: Rig) -> None:
        def play(request: ModelRequest) -> Step:
            # As an API does, it counts what it was sent.
            usage = Usage(input_tokens=len(request.raw_body) // 4, output_tokens=20)
            if request.purpose == "compaction":
                return Reply("A summary.", usage=usage)
            if (number := len(rig.model.requests)) > 18:
                return Reply(usage=usage)
            return Shell(f"seq {number}00000 {number}01000 | tr '\\n' ' '", usage=usage)

        async def compactions(compact_at: int | None) -> int:
            task = rig.task(compact_at=compact_at)
            rig.model.play(play)
            (await rig.runtime().run(task)).raise_for_failure()
            return [request.purpose for request in rig.model.requests].count("compaction")

        assert await compactions(30_000) in (1, 2, 3)
        assert await compactions(None) == 0

    async def test_compaction_does_not_start_past_a_limit(self, rig: Rig) -> None:
        rig.task(compact_at=1)
        result = await rig.run(Shell("ls"), Shell("pwd"), FullWindow(), max_turns=3)
        assert (result.finish_reason, len(rig.model.requests)) == ("max_turns", 3)
        assert rig.sink.of(Compacted) == []
