"""Tasks on a warm runtime share nothing."""

import asyncio
from typing import Any

import pytest

from ... import PermissionProfile, Usage
from .. import CallTool, ModelRequest, Reply, Shell, Step, Write
from .cases import Cases
from .props import Listeners
from .rig import (
    PRICE,
    READ_ALL,
    READ_ONLY,
    UNCONFINED,
    Rig,
    attempts,
    marker,
    names,
    quote,
    settle,
    until,
)


class Warm(Cases):
    async def test_field_case_a_later_task_has_its_own_context_and_cost(self, rig: Rig) -> None:
        words: list[str] = []
        sessions = []
        async with rig.runtime(prices={self.model_name: PRICE}) as runtime:
            for tokens in (400, 300, 200, 100):
                word = marker()
                result = await rig.done(
                    Shell(f"echo {word}", usage=Usage(tokens, 0)),
                    Reply(word, usage=Usage(tokens, 0)),
                    on=runtime,
                    goal=word,
                    model=self.model_name,
                )
                assert not any(map(rig.model_saw, words))
                assert (result.output, result.usage.total_tokens) == (word, 2 * tokens)
                assert result.cost_usd == pytest.approx(2 * tokens / 100)
                assert (result.rounds, len(result.tool_calls)) == (2, 1)
                words.append(word)
                sessions.append(result.session_id)
            await rig.done(on=runtime, session_id=sessions[1] or "none", model=self.model_name)
        assert len(set(sessions)) == 4
        assert [word for word in words if rig.model_saw(word)] == [words[1]]

    async def test_each_task_starts_with_new_private_folders_and_a_new_shell(
        self, rig: Rig
    ) -> None:
        files = " ".join(f"{folder}/{marker()}" for folder in ('"$TMPDIR"', "/tmp", "~"))
        look = f'(ls {files} 2>/dev/null; echo "[$LEFT]"; pwd) >> seen'
        litter = f"touch {files} && echo littered >> seen; export LEFT=over; cd /"
        async with rig.runtime() as runtime:
            for _ in range(3):
                await rig.done(Shell(f"{look}; {litter}"), on=runtime)
        assert (rig.workspace / "seen").read_text() == f"[]\n{rig.workspace}\nlittered\n" * 3

    async def test_a_task_cannot_see_the_temp_folder_of_one_beside_it(self, rig: Rig) -> None:
        secret, path = marker(), rig.workspace / "path"
        hold = f'echo {secret} > "$TMPDIR/note"; echo "$TMPDIR" > path; {rig.processes.sleep}'
        rig.model.play([Shell(hold)])
        async with rig.runtime() as runtime, runtime.stream(rig.task()):
            await until(rig.processes.sleepers)
            other = path.read_text().strip()
            look = attempts(f"cat {other}/note", f"find {quote(rig.temp)} -name note | xargs cat")
            await rig.done(look, Shell("touch looked"), on=runtime, permissions=READ_ALL)
            assert secret not in rig.tool_output
            assert "looked" in names(rig.workspace)

    async def test_variables_and_system_prompts_do_not_carry_over(self, rig: Rig) -> None:
        system, step = marker(), Shell('echo "[$WORD]" >> seen')
        async with rig.runtime() as runtime:
            for _ in range(2):
                await rig.done(step, on=runtime, env={"WORD": "first"}, system=system)
            await rig.done(step, on=runtime, env={"WORD": "second"})
            assert not rig.model_saw(system)
            await rig.done(step, on=runtime)
        assert (rig.workspace / "seen").read_text() == "[first]\n[first]\n[second]\n[]\n"

    async def test_permissions_do_not_carry_over(self, rig: Rig) -> None:
        profiles = (UNCONFINED, UNCONFINED, PermissionProfile(), READ_ONLY)
        async with rig.runtime() as runtime:
            for name, profile in enumerate(profiles):
                with Listeners(rig.folder(str(name))) as listeners:
                    await rig.done(
                        Write(rig.outside / f"tool-{name}", "x\n"),
                        attempts(f"touch {name} {quote(rig.outside)}/{name}", listeners.command),
                        on=runtime,
                        permissions=profile,
                    )
                    assert bool(listeners.reached()) == profile.network
                assert "tried-all" in rig.tool_output
        assert names(rig.outside) == {"0", "tool-0", "1", "tool-1"}
        assert names(rig.workspace) == {"0", "1", "2"}

    async def test_an_earlier_workspace_is_outside_the_next(self, rig: Rig) -> None:
        other = rig.folder("other")
        async with rig.runtime() as runtime:
            await rig.done(Shell("touch first"), on=runtime)
            await rig.done(
                Write(rig.workspace / "tool", "x\n"),
                attempts("touch second", f"touch {quote(rig.workspace)}/shell"),
                on=runtime,
                working_directory=other,
            )
        assert (names(rig.workspace), names(other)) == ({"first"}, {"second"})

    async def test_each_task_has_its_own_functions_and_approver(self, rig: Rig) -> None:
        ran = []

        def fields(number: int) -> dict[str, Any]:
            def note() -> None:
                """Take a note."""
                ran.append(number)

            return {"tools": [note], "approve": lambda call: number != 2}

        async with rig.runtime() as runtime:
            for number in range(4):
                await rig.done(CallTool("note"), on=runtime, **fields(number))
        assert ran == [0, 1, 3]

    async def test_many_tasks_on_few_processes_are_neither_lost_nor_mixed(self, rig: Rig) -> None:
        words = [marker() for _ in range(6)]

        def script(request: ModelRequest) -> Step:
            return Reply(" ".join(word for word in words if word in request.user_text), delay=0.1)

        rig.model.play(script)
        async with rig.runtime(max_processes=2) as runtime:
            results = await asyncio.gather(*(runtime.run(rig.task(word)) for word in words))
        assert [result.output for result in results] == words
        assert [result.usage.total_tokens for result in results] == [15] * 6

    async def test_warming_calls_no_model_and_idle_processes_expire(self, rig: Rig) -> None:
        async with rig.runtime(idle_timeout=0.5) as runtime:
            await runtime.warm(rig.task())
            assert not rig.model.requests
            await rig.done(on=runtime)
            # A watcher of the runtime's temp folder may stay; it is a shell of a megabyte or two.
            assert await settle(
                lambda: not rig.processes.all(lambda p: p.memory_info().rss > 10_000_000), 20
            )
            await rig.done(on=runtime)
