"""No process and no temp folder outlives its task, however the program ends.

Every case of the suite ends with the same check. These make it hard to pass.
"""

import asyncio
import os
import signal
from collections.abc import Callable

import pytest

from ... import PermissionProfile
from .. import Hang, Reply, Shell
from .cases import Cases
from .rig import PROMPTLY, UNCONFINED, Rig, names, outcome, settle, until
from .servers import stdio_server

_PROFILES = {"confined": PermissionProfile(), "unconfined": UNCONFINED}


def _detached(rig: Rig) -> str:
    """Leave three commands running, each further from its parent."""
    sleep = f"{rig.processes.sleep} </dev/null >/dev/null 2>&1"
    return f"{sleep} & nohup {sleep} & (setsid {sleep} &); touch started"


class Leftovers(Cases):
    @pytest.mark.parametrize("profile", _PROFILES)
    async def test_background_commands_end_with_their_task(self, rig: Rig, profile: str) -> None:
        locked = 'mkdir -p "$TMPDIR/a/b"; chmod 500 "$TMPDIR/a"'
        async with rig.runtime() as runtime:
            step = Shell(f"{locked}; {_detached(rig)}; sleep 0.2")
            await rig.done(step, on=runtime, permissions=_PROFILES[profile])
            assert names(rig.workspace) == {"started"}
            assert await settle(lambda: not rig.processes.sleepers())
        assert len(rig.model.requests) == 2

    @pytest.mark.parametrize("case", [*_PROFILES, "mcp"])
    async def test_nothing_survives_sigkill_of_the_program(self, rig: Rig, case: str) -> None:
        task = rig.task(
            permissions=_PROFILES.get(case, PermissionProfile()),
            mcp_servers=[stdio_server(rig)] if case == "mcp" else [],
        )
        rig.model.play([Shell(f"{_detached(rig)}; {rig.processes.sleep}")])
        program = await rig.program("async", task)
        await until(lambda: len(rig.processes.sleepers()) == 4)
        program.kill()
        await program.wait()
        await settle(lambda: not rig.processes.all(), 15)
        await rig.check_nothing_is_left()
        assert len(rig.model.requests) == 1
        assert names(rig.workspace) == {"started"}

    @pytest.mark.parametrize(
        ("how", "during"), [("sync", "start"), ("sync", "command"), ("async", "answer")]
    )
    async def test_ctrl_c_stops_the_agent_and_reaches_the_program(
        self, rig: Rig, how: str, during: str
    ) -> None:
        rig.model.play([Shell(rig.processes.sleep) if during == "command" else Hang("Words. ")])
        program = await rig.program(how, rig.task())
        reached: dict[str, Callable[[], object]] = {
            "start": lambda: names(rig.temp),
            "command": rig.processes.sleepers,
            "answer": lambda: rig.model.requests,
        }
        await until(reached[during])
        os.killpg(program.pid, signal.SIGINT)  # As a terminal does.
        printed = await asyncio.wait_for(outcome(program), 2 * PROMPTLY)
        assert printed.get("raised") == "KeyboardInterrupt"
        assert len(rig.model.requests) <= 1

    async def test_a_forked_child_leaves_its_parents_pool_alone(self, rig: Rig) -> None:
        answers = ["Parent.", "Child.", "Parent again."]
        rig.model.play([Reply(answer) for answer in answers])
        assert await outcome(await rig.program("fork", rig.task())) == answers
        assert len(rig.model.requests) == 3
