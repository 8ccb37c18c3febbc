"""Codex's own logins and endpoints work, and the right one is used."""

import base64
import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from agent_runtime_kit import AgentRuntimeUnavailableError
from agent_runtime_kit.testing import Fail, Reply

pytestmark = pytest.mark.anyio


@pytest.fixture
def openai(codex):
    """Codex's built-in provider, with each of its addresses on the scripted model."""
    url = codex.model.url
    codex.config.write_text(
        f'openai_base_url = "{url}/v1"\nchatgpt_base_url = "{url}/chatgpt"\n'
        "analytics.enabled = false\nfeatures.enable_request_compression = false\n"
    )
    return codex


def save_key(codex, key="sk-saved-key"):
    return codex.put(codex.home / "auth.json", json.dumps({"OPENAI_API_KEY": key}))


@pytest.mark.parametrize(
    ("api_key", "env", "saved", "source", "sent"),
    [
        (None, {"OPENAI_API_KEY": "sk-env\n"}, False, "OPENAI_API_KEY", "sk-env"),
        (None, {"OPENAI_API_KEY": "sk-env"}, True, "saved login", "sk-saved-key"),
        (None, {"CODEX_API_KEY": "sk-codex"}, True, "CODEX_API_KEY", "sk-codex"),
        (
            "sk-given",
            {"CODEX_API_KEY": "sk-a", "OPENAI_API_KEY": "sk-b"},
            True,
            "api_key",
            "sk-given",
        ),
    ],
)
async def test_the_login_that_is_named_is_sent(openai, api_key, env, saved, source, sent):
    auth = openai.home / "auth.json"
    before = save_key(openai).read_text() if saved else None
    runtime = openai.runtime(api_key=api_key, env=env)
    assert runtime.availability().metadata["auth_source"] == source
    await openai.done(Reply(), on=runtime)
    assert [request.api_key for request in openai.model.requests] == [sent]
    assert (auth.read_text() if auth.exists() else None) == before


async def test_a_saved_chatgpt_login_is_sent(openai):
    claims = {"exp": 2**32, "https://api.openai.com/auth": {"chatgpt_plan_type": "plus"}}
    body = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    token = f"e30.{body}.made-up"
    tokens = {
        "id_token": token,
        "access_token": token,
        "refresh_token": "made-up",
        "account_id": "a",
    }
    saved = {
        "auth_mode": "chatgpt",
        "tokens": tokens,
        "last_refresh": datetime.now(UTC).isoformat(),
    }
    openai.put(openai.home / "auth.json", json.dumps(saved))
    refresh = {"CODEX_REFRESH_TOKEN_URL_OVERRIDE": f"{openai.model.url}/refresh"}
    await openai.done(Reply(), on=openai.runtime(api_key=None, env=refresh))
    assert openai.request.api_key == token
    assert openai.request.headers["chatgpt-account-id"] == "a"


@pytest.mark.parametrize("store", ["auto", "keyring"])
async def test_codex_itself_looks_in_a_keyring_and_its_key_passes_through(openai, store):
    """No keyring answers here, so `auto` falls back to the file, and `keyring` has no login."""
    openai.configure(f'cli_auth_credentials_store = "{store}"')
    runtime = openai.runtime(api_key=None, env={"DBUS_SESSION_BUS_ADDRESS": "unix:path=/dev/null"})
    if store == "auto":
        save_key(openai)
        await openai.done(Reply(), on=runtime)
        assert openai.request.api_key == "sk-saved-key"
    else:
        with pytest.raises(AgentRuntimeUnavailableError, match="finds no login"):
            await openai.run(Reply(), on=runtime)


async def test_a_bad_key_is_tried_once_and_no_other_login_follows(openai):
    save_key(openai)
    result = await openai.run(Fail("authentication"), on=openai.runtime(api_key="sk-bad"))
    assert result.error_kind == "authentication"
    assert [request.api_key for request in openai.model.requests] == ["sk-bad"]


async def test_the_built_in_provider_makes_no_retries_of_its_own(openai):
    save_key(openai)
    runtime = openai.runtime(api_key=None, max_retries=1, retry_delay=0)
    assert (await openai.run(Fail("server"), on=runtime)).error_kind == "server"
    assert len(openai.model.requests) == 2


async def test_a_key_goes_to_openai_base_url(codex):
    codex.config.write_text("analytics.enabled = false\n")
    await codex.done(Reply(), on=codex.runtime(env={"OPENAI_BASE_URL": f"{codex.model.url}/mine"}))
    assert codex.request.path == "/mine/responses"


async def test_a_provider_keeps_its_own_variable_and_headers(codex):
    settings = codex.config.read_text().replace("OPENAI_API_KEY", "TEAM_KEY")
    codex.config.write_bytes(
        f'\ufeff{settings}http_headers.team = "blue"\n'.replace("\n", "\r\n").encode()
    )
    assert "TEAM_KEY" in codex.runtime(api_key=None).availability().message
    await codex.done(Reply(), on=codex.runtime(api_key=None, env={"TEAM_KEY": "team-key"}))
    assert (codex.request.api_key, codex.request.headers["team"]) == ("team-key", "blue")


async def test_a_data_dir_holds_the_sessions_and_keeps_the_users_endpoint(codex, tmp_path):
    await codex.done(Reply(), on=codex.runtime(data_dir=tmp_path / "data"))
    assert codex.request.path == "/v1/responses"
    assert len(list((tmp_path / "data" / "sessions").rglob("*.jsonl"))) == 1
    assert [path.name for path in codex.home.iterdir()] == ["config.toml"]


def test_a_blank_api_key_is_an_error(codex):
    with pytest.raises(ValueError, match="api_key is blank"):
        codex.runtime(api_key=" ")


@pytest.mark.parametrize("env", [{}, {"OPENAI_API_KEY": " ", "CODEX_API_KEY": "\n"}])
async def test_no_login_is_refused_with_the_fix(openai, env):
    runtime = openai.runtime(api_key=None, env=env)
    assert runtime.availability().reason == "missing-credentials"
    with pytest.raises(AgentRuntimeUnavailableError, match="api_key"):
        await openai.run(Reply(), on=runtime)


@pytest.mark.parametrize(
    "line",
    [
        "model = ",
        "model_providers = 1",
        "model_provider = 2",
        "chatgpt_base_url.x = 1",
        "approval_policy = 3",
    ],
)
async def test_a_broken_config_is_named(openai, line):
    openai.configure(line)
    with pytest.raises(AgentRuntimeUnavailableError, match=r"config\.toml"):
        await openai.run(Reply())
    assert not (await openai.runtime().check()).available


def test_planning_loads_no_sdk(codex):
    program = (
        "import json, sys; from agent_runtime_kit import AgentTask, get_runtime\n"
        "runtime = get_runtime('codex', **json.loads(sys.argv[1]))\n"
        "assert runtime.availability().available and not runtime.validate(AgentTask('Go.'))\n"
        "assert not {'openai_codex', 'mcp'} & set(sys.modules)"
    )
    options = json.dumps(codex.model.options("codex"))
    subprocess.run([sys.executable, "-c", program, options], check=True, cwd=codex.workspace)
