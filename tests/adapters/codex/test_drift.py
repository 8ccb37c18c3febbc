"""An option that the SDK lost, or a setting that Codex did not take, refuses the task."""

import inspect

import pytest
from openai_codex.client import CodexClient, CodexConfig
from openai_codex.generated import v2_all as v2

from agent_runtime_kit import (
    AgentRuntimeUnavailableError,
    PermissionProfile,
    UnsupportedTaskInputError,
)
from agent_runtime_kit.adapters.codex import gate, options, sandbox
from agent_runtime_kit.testing import Reply, Shell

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
        (v2.TurnStartParams, "cwd", "working_directory"),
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


@pytest.mark.parametrize(
    ("ignored", "named"),
    [("features.network_proxy", "network_proxy"), ("default_permissions", "permission profile")],
)
async def test_a_permission_that_codex_ignores_refuses(codex, monkeypatch, ignored, named):
    codex.configure('sandbox_mode = "danger-full-access"')
    real = sandbox.permission_settings
    monkeypatch.setattr(
        sandbox,
        "permission_settings",
        lambda *given: {key: value for key, value in real(*given).items() if key != ignored},
    )
    assert named in str(await refusal(codex))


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


@pytest.mark.parametrize(
    ("behaviour", "problem"),
    [
        ("echo 'bwrap: No permissions to create a new namespace' >&2; exit 1", "could not run"),
        ('while [ "$1" != -- ]; do shift; done; for last; do :; done; bash -c "$last"', "through"),
    ],
    ids=["broken", "leaky"],
)
async def test_a_sandbox_that_fails_its_proof_refuses_with_the_ways_out(
    codex, tmp_path, behaviour, problem
):
    usage = '[ "$1" = --help ] && { echo --argv0 --perms --as-pid-1 --ro-bind-fd; exit; }'
    codex.put(tmp_path / "bin" / "bwrap", f"#!/bin/sh\n{usage}\n{behaviour}\n").chmod(0o755)
    runtime = codex.runtime(env={"PATH": f"{tmp_path / 'bin'}:/usr/bin:/bin"})
    with pytest.raises(AgentRuntimeUnavailableError, match=f"{problem}.*full-access"):
        await codex.run(Shell("touch ran"), on=runtime)
    assert not codex.model.requests

    await codex.done(on=runtime, permissions=PermissionProfile(disallowed_tools=["shell", "edit"]))
    unconfined = PermissionProfile(filesystem="full-access", network=True)
    await codex.done(Shell("touch ran"), on=runtime, permissions=unconfined)
    assert (codex.workspace / "ran").exists()
