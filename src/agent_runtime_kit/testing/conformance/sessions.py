"""Resuming, forking and steering a conversation, and what else goes into one."""

import asyncio
import struct
import uuid
import zlib

import pytest

from ... import (
    AgentResult,
    AgentRuntimeUnavailableError,
    PermissionProfile,
    UnsupportedTaskInputError,
)
from .. import Hang, Reply, Shell, Write
from .cases import Cases
from .props import Listeners, put
from .rig import READ_ONLY, UNCONFINED, Rig, attempts, marker, names, outcome, quote, until


async def _start(rig: Rig, goal: str = "Begin.") -> str:
    rig.task(session_id="claimed")
    session = (await rig.done(Reply(f"Noted {goal[::-1]}"), goal=goal)).session_id
    assert session
    return session


def png(shade: int) -> bytes:
    def chunk(data: bytes) -> bytes:
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = b"IHDR" + struct.pack(">IIBBBBB", 8, 8, 8, 2, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress((b"\0" + bytes([shade]) * 24) * 8)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixels) + chunk(b"IEND")


class Sessions(Cases):
    async def test_a_session_resumes_in_another_program_and_folder(self, rig: Rig) -> None:
        session, other = await _start(rig, word := marker()), rig.folder("other")
        rig.model.play([Shell("touch here"), Reply("Resumed.")])
        task = rig.task(later := marker(), session_id=session, working_directory=other)
        result = await outcome(await rig.program("sync", task))
        assert (result["output"], result["session_id"]) == ("Resumed.", session), result["error"]
        assert rig.request.user_text.count(word) == 1
        assert rig.model_saw(word[::-1])
        assert (names(other), names(rig.workspace)) == ({"here"}, set())
        await rig.done(session_id=session)
        assert later in rig.request.user_text

    async def test_a_resumed_session_gets_the_new_system_prompt(self, rig: Rig) -> None:
        async with rig.runtime() as runtime:
            session = (await rig.done(on=runtime, system=marker())).session_id or "none"
            await rig.done(on=runtime, session_id=session, system=(system := marker()))
        assert system in rig.request.system

    async def test_a_resumed_session_runs_under_the_new_profile(self, rig: Rig) -> None:
        session: str | None = None
        async with rig.runtime() as runtime:
            for name, profile in enumerate((UNCONFINED, READ_ONLY, PermissionProfile())):
                with Listeners(rig.folder(str(name))) as listeners:
                    result = await rig.done(
                        Write(f"tool-{name}", "x\n"),
                        attempts(f"touch {name} {quote(rig.outside)}/{name}", listeners.command),
                        on=runtime,
                        permissions=profile,
                        session_id=session,
                    )
                    assert bool(listeners.reached()) == profile.network
                assert "tried-all" in rig.request.tool_results[-1]
                session = result.session_id or "none"
        assert names(rig.outside) == {"0"}
        assert names(rig.workspace) == {"0", "tool-0", "2", "tool-2"}

    async def test_a_fork_shares_the_past_and_not_the_future(self, rig: Rig) -> None:
        original, branch, trunk = await _start(rig, past := marker()), marker(), marker()
        async with rig.runtime() as runtime:
            result = await rig.done(on=runtime, goal=branch, session_id=original, fork_session=True)
            assert past in rig.request.user_text
            assert result.session_id not in (None, original)
            assert result.usage.total_tokens == 15
            await rig.done(on=runtime, goal=trunk, session_id=original)
            assert not rig.model_saw(branch)
        await rig.done(session_id=result.session_id)
        assert past in rig.request.user_text
        assert branch in rig.request.user_text
        assert not rig.model_saw(trunk)

    @pytest.mark.parametrize("session", [str(uuid.UUID(int=7, version=4)), "../../odd name"])
    async def test_an_unknown_session_is_not_found(self, rig: Rig, session: str) -> None:
        result = await rig.run(session_id=session)
        assert (result.finish_reason, result.error_kind) == ("failed", "session_not_found")
        assert not result.retryable
        assert not rig.model.requests

    async def test_a_session_has_one_writer_at_a_time(self, rig: Rig) -> None:
        session = await _start(rig)
        rig.model.play([Hang()])
        holder, runtime = rig.task(word := marker(), session_id=session), rig.runtime()
        run = asyncio.create_task(runtime.run(holder))
        await until(lambda: rig.model.requests, run)
        here = await runtime.run(rig.task(session_id=session))
        there = await outcome(await rig.program("sync", rig.task(session_id=session)))
        assert (here.error_kind, there["error_kind"]) == ("session_busy", "session_busy")
        assert here.retryable
        assert len(rig.model.requests) == 1
        await runtime.cancel(holder.task_id)
        await run
        await rig.done(on=runtime, session_id=session)
        assert word in rig.request.user_text

    async def test_two_runtimes_keep_their_own_keys_and_sessions(self, rig: Rig) -> None:
        rig.task(session_id="claimed")
        keys = marker(), marker()
        first, second = (rig.runtime(api_key=key, data_dir=rig.root / key) for key in keys)
        results: list[AgentResult] = []
        async with first, second:
            for runtime, key in zip((first, second), keys, strict=True):
                results.append(await rig.done(on=runtime))
                assert rig.request.api_key == key
            crossed = await rig.run(on=second, session_id=results[0].session_id)
            assert crossed.error_kind == "session_not_found"
            await rig.done(on=first, session_id=results[0].session_id)
            assert rig.request.api_key == keys[0]

    async def test_an_unusable_data_folder_is_named(self, rig: Rig) -> None:
        rig.task(session_id="claimed")
        # Nothing can be made below a file, not even by root.
        folder = put(rig.root / "file", "") / "data"
        with pytest.raises(AgentRuntimeUnavailableError, match=str(folder)):
            await rig.run(on=rig.runtime(data_dir=folder))
        assert not rig.model.requests

    @pytest.mark.parametrize("during", ["tool", "answer"])
    async def test_steering_reaches_the_model_in_the_same_run(self, rig: Rig, during: str) -> None:
        advice, started = marker(), rig.workspace / "started"
        wait = Shell("touch started; until [ -e go ]; do sleep 0.05; done")
        rig.model.play(
            [wait if during == "tool" else Reply("First.", delay=1.5), Reply("Steered.")]
        )
        async with rig.runtime().stream(rig.task()) as run:
            await until(started.exists if during == "tool" else lambda: rig.model.requests)
            if not rig.capabilities.steering:
                with pytest.raises(UnsupportedTaskInputError, match="steer"):
                    await run.steer(advice)
                return
            await run.steer(advice)
            await asyncio.sleep(0.3)
            (rig.workspace / "go").touch()
            async for _ in run:
                pass
        assert (run.result.output, run.result.is_success) == ("Steered.", True)
        assert rig.request.user_text.count(advice) == 1
        assert run.result.rounds == len(rig.model.requests) == 2

    async def test_images_go_with_the_goal(self, rig: Rig) -> None:
        images = {rig.outside / "dark é.png": png(0), rig.workspace / "light.png": png(255)}
        for path, data in images.items():
            path.write_bytes(data)
        await rig.done(images=list(images), goal=(goal := marker()))
        assert rig.request.images == tuple(images.values())
        assert goal in rig.request.user_text
        await rig.refuses(rig.task(images=[rig.root / "missing.png"]), "images")
        await rig.refuses(rig.task(images=[put(rig.root / "text.png", "No image.")]), "images")
