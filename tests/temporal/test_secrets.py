"""No secret enters a workflow's history."""

import dataclasses

import pytest
from temporalio.converter import DataConverter, DefaultPayloadConverter, PayloadCodec

from agent_runtime_kit import (
    AgentTask,
    FakeAgentRuntime,
    McpServerConfig,
    SharedBudget,
    UnsupportedTaskInputError,
)
from agent_runtime_kit.temporal import AgentPlugin, Ceiling
from agent_runtime_kit.testing import Fail, Reply, Write
from tests.temporal.support import failure_of, history_bytes
from tests.temporal.workflows import Built, Call, Many, One

SECRET = "made-up-hunter2"


def converter(given=DataConverter.default):
    return AgentPlugin().configure_client({"data_converter": given})["data_converter"]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("env", {"NPM_TOKEN": SECRET}),
        ("env", {"DATABASE_URL": f"postgres://app:{SECRET}@db/app"}),
        ("metadata", {"deploy": [{"api_key": SECRET}]}),
        ("goal", f"Clone https://me:{SECRET}@git.example/app"),
        ("system", "Use sk-ant-" + "x" * 30),
        ("verify_command", "GH=ghp_" + "x" * 36 + " make"),
        ("mcp_servers", [McpServerConfig("notes", "notes", [SECRET])]),
        ("tools", [len]),
        ("approve", bool),
        ("event_sink", print),
        ("shared_budget", SharedBudget(usd=1)),
    ],
)
def test_a_task_with_a_secret_or_with_code_is_refused_with_the_way_out(field, value):
    task = AgentTask(**{"goal": "Go", field: value})
    with pytest.raises(UnsupportedTaskInputError, match=r"worker|Remove") as caught:
        converter().payload_converter.to_payloads([{"calls": [Call(task=task)]}])
    assert caught.value.field == field
    assert SECRET not in str(caught.value)


def test_a_task_that_only_speaks_of_secrets_crosses_whole():
    task = AgentTask(
        "Read postgres://user:password@host and https://x:${TOKEN}@host from the API_KEY's task-id",
        env={"MAX_TOKEN_COUNT": "4096"},
        metadata={"has_token": True},
        working_directory="shop",
    )
    payloads = converter().payload_converter
    assert payloads.from_payloads(payloads.to_payloads([task]), [AgentTask]) == [task]


def test_the_users_codec_and_converter_stay_and_are_guarded():
    class Own(DefaultPayloadConverter):
        pass

    class Codec(PayloadCodec):
        encode = decode = None

    codec = Codec()
    guarded = converter(DataConverter(Own, codec))
    assert guarded.payload_codec is codec
    assert issubclass(guarded.payload_converter_class, Own)
    with pytest.raises(UnsupportedTaskInputError):
        guarded.payload_converter.to_payloads([AgentTask("Go", env={"API_KEY": SECRET})])


@pytest.mark.anyio
async def test_a_workflow_is_not_started_with_a_secret_in_its_input(start):
    with pytest.raises(UnsupportedTaskInputError, match="API_KEY"):
        await start(Many, [Call(task=AgentTask("Go", env={"API_KEY": SECRET}))])


@pytest.mark.anyio
async def test_a_secret_that_a_workflow_comes_by_is_not_sent_on(serve, start):
    async with serve(FakeAgentRuntime()):
        handle = await start(Built, {"goal": "Go", "env": {"API_KEY": SECRET[::-1]}}, 1)
        assert "bind=" in (await failure_of(handle)).message
    assert SECRET.encode() not in await history_bytes(handle)


@pytest.mark.anyio
@pytest.mark.parametrize("ending", [Reply, lambda text: Fail("server", text)])
async def test_the_workers_secrets_are_masked_in_answers_diffs_and_failures(
    serve, start, repos, monkeypatch, ending
):
    monkeypatch.setenv("DEPLOY_TOKEN", f"{SECRET}-1")
    server = McpServerConfig("notes", "notes", env={"NOTES_KEY": f"{SECRET}-2"})
    text = f"Found {SECRET}-1, {SECRET}-2 and {SECRET}-3."
    async with serve(
        FakeAgentRuntime(script=[Write("found.txt", text), ending(text)], max_retries=0),
        ceiling=Ceiling([repos], mcp_servers=[server]),
        bind=lambda task: dataclasses.replace(task, env={"NPM_TOKEN": f"{SECRET}-3"}),
    ):
        handle = await start(One, Call(task=AgentTask("Go", track_changes=True)))
        result = await handle.result()
    assert "Found [redacted], [redacted] and [redacted]." in (result.error or result.output)
    assert "Found [redacted]" in result.artifacts[0].diff
    assert result.metadata["redacted"]
    assert (repos / "found.txt").read_text() == text
    assert SECRET.encode() not in await history_bytes(handle)


@pytest.mark.anyio
async def test_an_error_in_the_workers_own_code_stays_in_its_log(serve, start, caplog):
    def bind(task):
        raise PermissionError(f"The vault refused {SECRET}.")

    async with serve(FakeAgentRuntime(), bind=bind):
        handle = await start(One, Call(task=AgentTask("Go"), attempts=5))
        failure = await failure_of(handle)
    assert (failure.cause.type, failure.cause.non_retryable) == ("PermissionError", True)
    assert "The vault refused" in caplog.text
    assert SECRET.encode() not in await history_bytes(handle)
