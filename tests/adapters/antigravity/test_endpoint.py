"""What reaches the model's API for each login, and by which way. All of it is on loopback."""

import json
import re
from dataclasses import dataclass

import psutil
import pytest
from google.antigravity import types
from google.genai import Client
from google.oauth2.credentials import Credentials

from agent_runtime_kit import AgentTask, PermissionProfile
from agent_runtime_kit.adapter import VendorOptions
from agent_runtime_kit.adapters import AntigravityAgentRuntime
from agent_runtime_kit.adapters.antigravity.login import LoginOptions
from agent_runtime_kit.testing import Raw, Reply, Write
from tests.adapters.antigravity.bare import run_stock, stock_config
from tests.gateway.network import GoogleTokens, Guard, PrivateCA, Proxy, TlsFront

KEY = "the-real-key"
PLACE = {"project": "made-up-project", "location": "europe-west4"}
LOGINS = ["key", "vertex-key", "vertex-user", "vertex-service-account"]
# What differs between any two runs: times, ids and temporary folders.
PER_RUN = re.compile(
    r"\d{4}-\d\d-\d\dT[\d:]+(Z|[+-][\d:]+)|[0-9a-f]{32}|\"sessionId\": \"-?\d+\"|[\w/.-]+/app\b"
)


@dataclass
class Account:
    options: dict
    env: dict
    url_variable: str
    secrets: list

    def run(self, url, workspace, env=(), **fields):
        variables = {**self.env, self.url_variable: url, **dict(env)}
        runtime = AntigravityAgentRuntime(env=variables, max_retries=0, **self.options)
        return runtime.run_sync(AgentTask("Work.", working_directory=workspace, **fields))


@pytest.fixture
def tokens():
    with GoogleTokens() as server:
        yield server


@pytest.fixture(params=LOGINS)
def account(request, tokens, tmp_path):
    file, vertex = tmp_path / "credentials.json", "GOOGLE_VERTEX_BASE_URL"
    if request.param == "key":
        return Account({"api_key": KEY}, {}, "GOOGLE_GEMINI_BASE_URL", [KEY])
    if request.param == "vertex-key":
        return Account({"vertex": True}, {"GOOGLE_API_KEY": KEY}, vertex, [KEY])
    if request.param == "vertex-user":
        tokens.user_file(file, quota_project_id="who-pays")
    else:
        tokens.service_account_file(file, quota_project_id="who-pays")
    return Account(PLACE, {"GOOGLE_APPLICATION_CREDENTIALS": str(file)}, vertex, tokens.issued)


def event(*parts, **more):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **more}]}


def comparable(request, secrets):
    headers = {k: v for k, v in request.headers.items() if k != "content-length"}
    for secret in secrets:
        headers = {name: value.replace(secret, "SECRET") for name, value in headers.items()}
    body = PER_RUN.sub("", json.dumps(json.loads(request.body), indent=1))
    return request.method, request.path, headers, body


# Not with a user's credentials: the stock harness would take those to Google's own token server.
@pytest.mark.parametrize("account", ["key", "vertex-key", "vertex-service-account"], indirect=True)
def test_the_endpoint_receives_what_the_stock_harness_sends(account, model, workspace, tmp_path):
    arguments = {"TargetFile": f"{workspace}/file", "CodeContent": "x", "Overwrite": True}
    labels = dict.fromkeys(("Description", "toolSummary", "toolAction"), "Write")
    call = {"id": "one", "name": "write_to_file", "args": arguments | labels}
    events = [
        *(event({"text": text, "thought": True}) for text in ("Let me ", "think.")),
        *(event({"text": text}) for text in ("I will ", "write ", "it.")),
        event({"functionCall": call, "thoughtSignature": "c2lnbmVk"}, finishReason="STOP"),
    ]
    with Guard(model.url) as api:
        url = f"{api.url}/prefix/"
        model.play([Raw(events=events), Reply()])
        edits = PermissionProfile(allowed_tools=["edit"])
        assert account.run(url, workspace, permissions=edits, reasoning_effort="low").is_success
        (workspace / "file").unlink()
        surroundings = re.search(
            "<user_system_instructions>\n(.*)\n</user_s", model.requests[0].system, re.S
        )[1]

        model.play([Raw(events=events), Reply()])
        low = types.GeminiModelOptions(thinking_level="low")
        given = PLACE if account.options is PLACE else {"api_key": KEY}
        kind = types.GeminiAPIEndpoint if "api_key" in account.options else types.VertexEndpoint
        tools = [types.BuiltinTools.CREATE_FILE, types.BuiltinTools.EDIT_FILE]
        config = stock_config(
            url,
            tmp_path / "stock",
            model=types.ModelTarget(name="gemini-3.8-flash", endpoint=kind(**given, options=low)),
            capabilities=types.CapabilitiesConfig(enabled_tools=tools, enable_subagents=False),
            workspaces=[str(workspace)],
            system_instructions=surroundings,
            conversation_id="0" * 32,
            session_continuation_mode=types.SessionContinuationMode.CREATE_OR_RESUME,
        )
        config.env |= {**account.env, "GOOGLE_VERTEX_BASE_URL": url}
        run_stock(config, "Work.")

    requests = [comparable(request, account.secrets) for request in api.requests]
    assert len(requests) == 4
    assert requests[:2] == requests[2:]
    assert "SECRET" in str(requests[0][2])


def test_the_harness_holds_no_key_and_no_token(account, model, workspace, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "" if account.env else "an-unused-key")
    held = []

    def look(request):
        (harness,) = [p for p in psutil.Process().children(True) if p.name() == "localharness"]
        held.append(str([harness.environ(), harness.cmdline()]))
        return Reply()

    model.play(look)
    assert account.run(model.url, workspace).is_success
    secrets = [*account.secrets, "an-unused-key", "credentials.json"]
    assert [secret for secret in secrets if secret in held[0]] == []


def test_a_private_ca_works_behind_a_proxy(account, model, workspace, tmp_path):
    ca = PrivateCA(tmp_path)
    model.play([Write("file", "x"), Reply()])
    with (
        TlsFront(model.url, ca) as front,
        Proxy({"api.example.test": front.port}, login="me:secret") as proxy,
    ):
        env = {"HTTPS_PROXY": proxy.url, "SSL_CERT_FILE": ca.file}
        assert account.run("https://api.example.test", workspace, env).is_success
    assert (set(proxy.passed), proxy.refused) == ({"api.example.test:443"}, [])
    assert len(model.requests) == 2


def test_an_untrusted_certificate_is_refused(account, model, workspace, tmp_path):
    with TlsFront(model.url, PrivateCA(tmp_path)) as front:
        result = account.run(front.url, workspace)
    assert (result.error_kind, model.requests) == ("connection", [])
    assert "certificate" in result.error.lower()


def test_revoked_default_credentials_are_an_authentication_error(
    model, workspace, tokens, tmp_path
):
    env = {"GOOGLE_APPLICATION_CREDENTIALS": str(tokens.user_file(tmp_path / "user.json"))}
    tokens.revoked = True
    result = Account(PLACE, env, "GOOGLE_VERTEX_BASE_URL", []).run(model.url, workspace)
    assert (result.error_kind, model.requests) == ("authentication", [])


@pytest.mark.parametrize(
    ("vertex", "location"),
    [(False, None), (True, None), (True, "global"), (True, "us"), (True, "europe-west4")],
)
def test_the_default_hosts_are_those_of_googles_own_client(vertex, location):
    """Both addresses are only worked out. Nothing is sent."""
    key, project = (None, "p") if location else (KEY, None)
    login = LoginOptions(VendorOptions.of(key, None, None), vertex, project, location).find()
    credentials = Credentials("made-up") if location else None
    given = {"api_key": key, "project": project, "location": location, "credentials": credentials}
    with Client(vertexai=vertex, **given) as client:
        assert f"{login.endpoint.url}/" == client._api_client._http_options.base_url
