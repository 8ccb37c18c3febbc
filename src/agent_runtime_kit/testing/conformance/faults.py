"""No failure reads as success, each has its name, and the runtime goes on."""

import asyncio
import json
import socket

import pytest

from ... import OutputDelta, Retrying, Usage
from .. import Cut, Empty, Fail, Hang, OutputLimit, Reply, Shell, Step
from .cases import Cases
from .processes import kill
from .rig import PROMPTLY, Rig, marker, settle, statuses, until

_FAULTS: dict[str, tuple[Step, str | None]] = {
    "400": (Fail("unknown"), "unknown"),
    "401": (Fail("authentication"), "authentication"),
    "404": (Fail("model_not_found"), "model_not_found"),
    "429": (Fail("rate_limit"), "rate_limit"),
    "500": (Fail("server"), "server"),
    "503": (Fail("server", status=503), "server"),
    "overflow": (Fail("context_overflow"), "context_overflow"),
    "refusal": (Fail("refusal"), "refusal"),
    "output-limit": (OutputLimit(), None),
    "dropped": (Fail("connection"), "connection"),
    "cut": (Cut(), "connection"),
    "no-finish-reason": (Cut(cleanly=True), "connection"),
}
_TRANSIENT = ("rate_limit", "server", "connection")
_COUNT = Shell("echo x >> tally", usage=Usage(1000, 1))
_VENDOR_MARK = "CONFORMANCE_VENDOR_PROCESS"


class Faults(Cases):
    @pytest.mark.parametrize("fault", _FAULTS)
    async def test_a_lasting_fault_has_its_name_and_keeps_the_work_so_far(
        self, rig: Rig, fault: str
    ) -> None:
        step, kind = _FAULTS[fault]
        retries = 2 if kind in _TRANSIENT else 0
        async with rig.runtime(max_retries=2, retry_delay=0, max_processes=1) as runtime:
            result = await rig.run(_COUNT, step, on=runtime)
            assert result.finish_reason == ("failed" if kind else "max_tokens")
            assert (result.error_kind, result.retryable) == (kind, kind in _TRANSIENT)
            assert result.error
            assert result.output == "" or not kind
            assert len(rig.model.requests) == 2 + retries or kind not in _TRANSIENT
            assert [event.error_kind for event in rig.sink.of(Retrying)] == [kind] * retries
            assert statuses(result) == ["ok"]
            assert 1000 <= (result.usage.input_tokens or 0) < 2000
            assert (rig.workspace / "tally").read_text() == "x\n"
            assert (await rig.done(Reply("Well again."), on=runtime)).output == "Well again."

    @pytest.mark.parametrize("fault", [f for f in _FAULTS if _FAULTS[f][1] not in _TRANSIENT])
    async def test_a_final_fault_gets_no_second_request(self, rig: Rig, fault: str) -> None:
        await rig.run(_COUNT, _FAULTS[fault][0])
        purposes = [request.purpose for request in rig.model.requests]
        # An overflow is worth one more attempt, with a shorter history.
        assert purposes[2:] in ([], ["compaction", "main"] * (fault == "overflow"))

    async def test_field_case_an_unknown_model_is_named_in_the_error(self, rig: Rig) -> None:
        result = await rig.run(Fail("model_not_found", message := marker()), model="no-such-model")
        assert (result.finish_reason, result.error_kind) == ("failed", "model_not_found")
        assert "no-such-model" in str(result.error) or message in str(result.error)
        assert (result.output, result.rounds) == ("", 0)
        assert {request.model for request in rig.model.requests} == {"no-such-model"}
        assert rig.sink.of(OutputDelta) == []

    async def test_a_bad_key_is_tried_once_and_not_shown(self, rig: Rig) -> None:
        key = marker()
        step = Fail("authentication", f"The key {key} is wrong.")
        result = await rig.run(step, on=rig.runtime(api_key=key))
        assert (result.error_kind, len(rig.model.requests)) == ("authentication", 1)
        assert key not in result.to_json()

    async def test_retries_go_on_where_the_run_stood(self, rig: Rig) -> None:
        goal = marker()
        steps = Fail("rate_limit"), _COUNT, Cut("Void words"), Reply("The whole answer.")
        result = await rig.done(*steps, goal=goal, on=rig.runtime(retry_delay=0))
        assert result.output == "The whole answer."
        assert (rig.workspace / "tally").read_text() == "x\n"
        assert (len(rig.model.requests), len(rig.request.tool_results)) == (4, 1)
        assert [request.user_text.count(goal) for request in rig.model.requests] == [1] * 4
        retries = rig.sink.of(Retrying)
        assert [event.error_kind for event in retries] == ["rate_limit", "connection"]
        valid = [delta.text for delta in rig.sink.of(OutputDelta) if delta.seq > retries[-1].seq]
        assert "".join(valid) == result.output

    async def test_zero_retries_means_one_request(self, rig: Rig) -> None:
        result = await rig.run(Fail("server"), Reply(), on=rig.runtime(max_retries=0))
        assert (result.error_kind, len(rig.model.requests)) == ("server", 1)

    async def test_one_empty_reply_is_not_the_answer(self, rig: Rig) -> None:
        result = await rig.done(Empty(), Reply("At last."))
        assert (result.output, result.rounds) == ("At last.", 2)

    async def test_a_timeout_while_retrying_keeps_the_cause(self, rig: Rig) -> None:
        async with rig.runtime(retry_delay=25) as runtime:
            for timeout in (1.5, 5, 15):
                await runtime.warm(rig.task())
                result = await rig.run(Fail("rate_limit"), on=runtime, timeout=timeout)
                if rig.sink.of(Retrying):
                    break
        assert (result.finish_reason, result.error_kind) == ("timed_out", "rate_limit")

    async def test_a_refused_connection_is_retried_and_named(self, rig: Rig) -> None:
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            live, dead = rig.model.url, f"http://127.0.0.1:{closed.getsockname()[1]}"
            rig.options = json.loads(json.dumps(rig.options).replace(live, dead))
            for file in filter(lambda path: path.is_file(), rig.model.home.rglob("*")):
                file.write_bytes(file.read_bytes().replace(live.encode(), dead.encode()))
            result = await rig.run(on=rig.runtime(max_retries=1, retry_delay=0))
        assert (result.error_kind, result.retryable) == ("connection", True)
        assert len(rig.sink.of(Retrying)) == 1

    @pytest.mark.parametrize("during", ["answer", "command"])
    async def test_a_killed_process_fails_its_run_alone(self, rig: Rig, during: str) -> None:
        if not self.has_process:
            return await _check_there_is_no_process(rig)
        rig.model.play([_COUNT, Hang() if during == "answer" else Shell(rig.processes.sleep)])
        async with rig.runtime(env={_VENDOR_MARK: "1"}) as runtime:
            run = asyncio.create_task(runtime.run(rig.task()))
            await until(lambda: len(rig.model.requests) == 2, run)
            await until(lambda: during == "answer" or rig.processes.sleepers(), run)
            kill(rig.processes.with_variable(_VENDOR_MARK))
            result = await asyncio.wait_for(run, PROMPTLY)
            assert (result.finish_reason, result.error_kind) == ("failed", "process")
            assert result.retryable
            assert statuses(result)[0] == "ok"
            assert (result.usage.input_tokens or 0) >= 1000
            assert await settle(lambda: not rig.processes.sleepers())
            await rig.done(on=runtime)
        return None

    async def test_a_process_killed_while_idle_costs_no_task(self, rig: Rig) -> None:
        if not self.has_process:
            return await _check_there_is_no_process(rig)
        async with rig.runtime(env={_VENDOR_MARK: "1"}) as runtime:
            await runtime.warm(rig.task())
            idle = rig.processes.with_variable(_VENDOR_MARK)
            assert idle
            kill(idle)
            await asyncio.sleep(0.5)
            await rig.done(on=runtime)
        assert len(rig.model.requests) == 1
        return None


async def _check_there_is_no_process(rig: Rig) -> None:
    """The connection to the model is this program's own."""
    rig.model.play([Hang()])
    async with rig.runtime().stream(rig.task()):
        await until(lambda: rig.model.requests)
        assert not rig.processes.all(lambda process: bool(process.net_connections()))
