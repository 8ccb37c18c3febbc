"""An option that the SDK lost, or a setting that Codex did not take, refuses the task."""

import inspect

import pytest
from openai_codex.client import CodexClient, CodexConfig
from openai_codex.generated import v2_all as v2

from agent_runtime_kit import UnsupportedTaskInputError
from agent_runtime_kit.adapters.codex import gate, options
from agent_runtime_kit.testing import Reply

pytestmark = pytest.mark.anyio

WHOLE_TASK = {
    "system": "Be brief.",
    "model": "gpt-5.5",
    "reasoning_effort": "low",
    "output_type": int,
}


def take_away(monkeypatch, target, option):
    signature = inspect.signature(target)
    kept = [parameter for name, parameter in signature.parameters.items() if name != option]
    assert len(kept) < len(signature.parameters)
    monkeypatch.setattr(target, "__signature__", signature.replace(parameters=kept), raising=False)


async def refusal(codex, **fields):
    with pytest.raises(UnsupportedTaskInputError) as refused:
        await codex.run(Reply(), **fields)
    assert not codex.model.requests
    return refused.value


@pytest.mark.parametrize(
    ("target", "option", "field"),
    [
        (CodexConfig, "config_overrides", "permissions"),
        (CodexConfig, "env", "permissions"),
        (CodexConfig, "cwd", "permissions"),
        (CodexClient, "approval_handler", "permissions"),
        (v2.ThreadStartParams, "config", "permissions"),
        (v2.ThreadStartParams, "approvalPolicy", "permissions"),
        (v2.ThreadStartParams, "cwd", "permissions"),
        (v2.TurnStartParams, "sandboxPolicy", "permissions"),
        (v2.ThreadStartParams, "developerInstructions", "system"),
        (v2.ThreadStartParams, "model", "model"),
        (v2.ThreadResumeParams, "config", "permissions"),
        (v2.ThreadForkParams, "config", "permissions"),
        (v2.TurnStartParams, "outputSchema", "output_schema"),
        (v2.TurnStartParams, "effort", "reasoning_effort"),
    ],
)
async def test_a_lost_option_refuses_its_field(codex, monkeypatch, target, option, field):
    take_away(monkeypatch, target, option)
    session = {
        v2.ThreadResumeParams: {"session_id": "old"},
        v2.ThreadForkParams: {"session_id": "old", "fork_session": True},
    }
    refused = await refusal(codex, **WHOLE_TASK, **session.get(target, {}))
    assert refused.field == field
    assert option in str(refused)


async def test_a_lost_harmless_option_is_listed(codex, monkeypatch):
    first = await codex.done(Reply())
    take_away(monkeypatch, v2.ThreadResumeParams, "excludeTurns")
    resumed = await codex.done(Reply(), session_id=first.session_id)
    assert list(resumed.metadata["dropped_options"]) == ["excludeTurns"]


async def test_a_feature_that_stays_on_refuses(codex, monkeypatch):
    settings = {key: value for key, value in options.PROCESS_SETTINGS.items() if "goals" not in key}
    monkeypatch.setattr(options, "PROCESS_SETTINGS", settings)
    assert "goals" in str(await refusal(codex))


async def test_a_hook_that_codex_does_not_know_refuses(codex, monkeypatch):
    monkeypatch.setattr(gate, "EVENTS", (*gate.EVENTS, "PreRenamed"))
    assert "prerenamed" in str(await refusal(codex))


async def test_a_hook_that_would_fail_open_refuses(codex, monkeypatch):
    monkeypatch.setattr(gate, "FAIL_CLOSED", {"onFailureRenamed": "block"})
    assert "when the kit's hook fails" in str(await refusal(codex))


async def test_an_effort_that_the_model_lacks_is_refused(codex):
    refused = await refusal(codex, model="gpt-5.5", reasoning_effort="max")
    assert refused.field == "reasoning_effort"
    assert "xhigh" in str(refused)
