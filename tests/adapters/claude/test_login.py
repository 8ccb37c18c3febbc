"""Claude's own logins and endpoints work, and an explicit key stands alone."""

import json
import os

import pytest

from agent_runtime_kit import AgentRuntimeUnavailableError, AgentTask, get_runtime
from agent_runtime_kit.adapters.claude import login

NO_KEY = {"api_key": None}
SAVED = {
    "claudeAiOauth": {
        "accessToken": "sk-ant-oat01-made-up",
        "expiresAt": 4_000_000_000_000,
        "scopes": ["user:inference"],
        "subscriptionType": "pro",
    }
}


@pytest.mark.parametrize(
    "name", ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"]
)
def test_a_credential_in_the_environment_logs_in(run, model, monkeypatch, name):
    monkeypatch.setenv(name, "made-up-credential")
    assert model.runtime("claude", **NO_KEY).availability().metadata["auth_source"] == name
    assert run(options=NO_KEY).is_success
    assert model.requests[0].api_key == "made-up-credential"


def test_a_saved_login_works_with_sessions_elsewhere(run, model, save, tmp_path):
    save(model.home / ".claude/.credentials.json", SAVED)
    result = run(options={**NO_KEY, "data_dir": tmp_path / "data"})
    assert result.is_success
    assert model.requests[0].api_key == "sk-ant-oat01-made-up"
    assert list((tmp_path / "data").rglob(f"{result.session_id}.jsonl"))


def test_an_explicit_key_rules_out_every_other_login(run, model, save, monkeypatch, tmp_path):
    save(model.home / ".claude/.credentials.json", SAVED)
    save(model.home / ".claude/settings.json", {"apiKeyHelper": f"touch {tmp_path}/ran; echo k"})
    names = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
    save(model.home / ".claude/.claude.json", {"env": dict.fromkeys(names, "another-credential")})
    for name in names:
        monkeypatch.setenv(name, "another-credential")
    before = dict(os.environ)
    assert run(options={"api_key": "sk-ant-mine"}).is_success
    assert model.requests[0].api_key == "sk-ant-mine"
    assert "authorization" not in model.requests[0].headers
    assert not (tmp_path / "ran").exists()
    assert dict(os.environ) == before


def test_login_and_endpoint_come_from_the_users_settings(model, save, workspace):
    env = model.options("claude")["env"]
    settings = {
        "apiKeyHelper": "echo sk-ant-from-helper",
        "env": {"ANTHROPIC_BASE_URL": env.pop("ANTHROPIC_BASE_URL"), "ANTHROPIC_MODEL": "haiku"},
    }
    save(model.home / ".claude/settings.json", f"\ufeff{json.dumps(settings)}\r\n")
    # Should the endpoint be missed, the request must still stay on loopback.
    runtime = get_runtime("claude", env={**env, "HTTPS_PROXY": model.url})
    result = runtime.run_sync(AgentTask("Work.", working_directory=workspace))
    assert result.is_success
    assert model.requests[0].api_key == "sk-ant-from-helper"
    assert model.requests[0].model == result.model
    assert result.model.startswith("claude-haiku-")


@pytest.mark.parametrize("name", ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX"])
def test_a_cloud_provider_counts_as_a_login(model, name):
    runtime = model.runtime("claude", **NO_KEY, env={name: "1"})
    assert runtime.availability().metadata["auth_source"] == name


def test_no_login_is_refused_with_the_way_out(run):
    with pytest.raises(AgentRuntimeUnavailableError, match="ANTHROPIC_API_KEY") as refusal:
        run(options=NO_KEY)
    assert refusal.value.reason == "missing-credentials"


def test_an_empty_saved_login_is_refused_before_any_request(run, model, save):
    save(model.home / ".claude/.credentials.json", {})
    with pytest.raises(AgentRuntimeUnavailableError, match="no login"):
        run(options=NO_KEY)
    assert model.requests == []


def test_broken_settings_are_named(run, model, save):
    save(model.home / ".claude/settings.json", '{"env": ')
    with pytest.raises(AgentRuntimeUnavailableError, match=r"settings\.json"):
        run()
    assert not model.runtime("claude").availability().available


def test_a_blank_key_is_refused(model):
    with pytest.raises(ValueError, match="api_key is blank"):
        model.runtime("claude", api_key=" ")


@pytest.mark.parametrize("name", ["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"])
def test_a_key_in_a_variable_is_stripped_and_a_blank_one_is_unset(run, model, name):
    env = {"ANTHROPIC_AUTH_TOKEN": " \n", name: " made-up-credential\n"}
    assert run(options={**NO_KEY, "env": env}).is_success
    assert model.requests[0].api_key == "made-up-credential"


def test_a_managed_endpoint_wins_and_needs_a_key(run, model, save, tmp_path, monkeypatch):
    managed = {"env": {"ANTHROPIC_BASE_URL": f"{model.url}/managed"}}
    monkeypatch.setattr(login, "_MANAGED", save(tmp_path / "managed.json", managed))
    assert run().is_success
    assert model.requests[0].path.startswith("/managed/")
    save(model.home / ".claude/.credentials.json", SAVED)
    with pytest.raises(AgentRuntimeUnavailableError, match="sets ANTHROPIC_BASE_URL"):
        run(options=NO_KEY)
