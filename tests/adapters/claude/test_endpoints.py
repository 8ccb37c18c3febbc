"""Each login reaches its provider through the gateway, with what the stock binary would send.

The providers' names lead to the scripted model: a proxy on loopback knows no other place.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from types import SimpleNamespace

import psutil
import pytest

from agent_runtime_kit import AgentRuntimeUnavailableError, PermissionProfile
from agent_runtime_kit.adapters.claude import home
from agent_runtime_kit.testing import Fail, Raw, Read, Reply, Shell
from tests.gateway.network import AwsAccount, Guard, PrivateCA, Proxy, TlsFront

HOSTS = (
    "api.anthropic.com",
    "platform.claude.com",
    "llm.example.test",
    "bedrock-runtime.eu-west-1.amazonaws.com",
    "bedrock-mantle.eu-west-1.api.aws",
    "aws-external-anthropic.eu-west-1.api.aws",
    "oauth2.googleapis.com",
    "claude.googleapis.com",
    "aiplatform.googleapis.com",
    "aiplatform.eu.rep.googleapis.com",
    "us-east5-aiplatform.googleapis.com",
    "team.services.ai.azure.com",
)
KEY = "sk-ant-plain-made-up"
SCOPES = "user:inference user:profile"
AWS = AwsAccount(region="eu-west-1", session_token="made-up-session")
GOOGLE = {"GOOGLE_APPLICATION_CREDENTIALS": "$HOME/google.json", "GOOGLE_CLOUD_PROJECT": "p"}
GOOGLE_FILE = {
    "google.json": {"type": "authorized_user"}
    | dict.fromkeys(("client_id", "client_secret", "refresh_token"), "made-up")
}
VERTEX = {"CLAUDE_CODE_USE_VERTEX": "1", "ANTHROPIC_VERTEX_PROJECT_ID": "p", **GOOGLE}
BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": AWS.region}
FOUNDRY = {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_RESOURCE": "team"}
ON_AWS = {"CLAUDE_CODE_USE_ANTHROPIC_AWS": "1", "ANTHROPIC_AWS_WORKSPACE_ID": "w"}

# What the binary sends only to a provider's own URL. docs/vendors/claude.md lists the same.
CLEAR_AT, CYBER = "mid-conversation-system-clear-at", "cyber-verification-status"
BINDING, EAGER = "thinking-binding-controls", "eager_input_streaming"
TRANSPORT = ("content-length", "connection", "accept-encoding", "x-stainless-timeout")


def grant(token):
    tokens = {"access_token": token, "refresh_token": "sk-ant-ort01-fresh", "token_type": "Bearer"}
    return Raw({**tokens, "expires_in": 3600, "scope": SCOPES})


def subscription(expires):
    token = {"accessToken": "sk-ant-oat01-old", "refreshToken": "sk-ant-ort01-old"}
    token |= {"expiresAt": expires, "scopes": SCOPES.split(), "subscriptionType": "max"}
    return {".claude/.credentials.json": {"claudeAiOauth": token}}


@dataclass
class Case:
    env: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    lost: set = field(default_factory=set)
    signed_for: str | None = None
    model: str = "opus"


LOGINS = {
    "key": Case({"ANTHROPIC_API_KEY": KEY}, lost={CLEAR_AT, CYBER}),
    "token": Case({"ANTHROPIC_AUTH_TOKEN": KEY}, lost={CLEAR_AT}),
    "own-url-with-key-and-token": Case(
        {
            "ANTHROPIC_BASE_URL": "https://llm.example.test/claude/",
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_AUTH_TOKEN": f"{KEY}-token",
            "ANTHROPIC_CUSTOM_HEADERS": "x-team: blue",
        }
    ),
    "oauth-variable": Case({"CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01-made-up"}, lost={CLEAR_AT}),
    "subscription": Case(files=subscription(expires=1000), lost={CLEAR_AT}),
    "console": Case(files={".claude/.claude.json": {"primaryApiKey": KEY}}, lost={CLEAR_AT, CYBER}),
    "helper": Case(
        files={".claude/settings.json": {"apiKeyHelper": "echo sk-ant-helper"}},
        lost={CLEAR_AT, CYBER},
    ),
    "workload-identity": Case(
        {
            "ANTHROPIC_FEDERATION_RULE_ID": "fdrl_1",
            "ANTHROPIC_ORGANIZATION_ID": "00000000-0000-4000-8000-000000000000",
            "ANTHROPIC_IDENTITY_TOKEN_FILE": "$HOME/identity",
        },
        {"identity": "e30.e30.c2ln"},
        lost={CLEAR_AT, BINDING},
    ),
    "bedrock-token": Case({**BEDROCK, "AWS_BEARER_TOKEN_BEDROCK": KEY}, lost={BINDING, EAGER}),
    "bedrock-signed": Case(
        {**BEDROCK, **AWS.variables, "ANTHROPIC_API_KEY": KEY},
        lost={BINDING},
        signed_for="bedrock",
        model="haiku",
    ),
    "bedrock-behind-own-gateway": Case(
        {
            **BEDROCK,
            "ANTHROPIC_BEDROCK_BASE_URL": "https://llm.example.test/bedrock",
            "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1",
            "ANTHROPIC_AUTH_TOKEN": KEY,
        }
    ),
    "mantle": Case(
        {"CLAUDE_CODE_USE_MANTLE": "1", **AWS.variables},
        lost={BINDING},
        signed_for="bedrock-mantle",
    ),
    "mantle-beside-bedrock": Case(
        {**BEDROCK, "CLAUDE_CODE_USE_MANTLE": "1", **AWS.variables},
        lost={BINDING, EAGER},
        signed_for="bedrock-mantle",
        model="anthropic.claude-opus-5-6",
    ),
    "anthropic-aws-key": Case(
        {**ON_AWS, "AWS_REGION": AWS.region, "ANTHROPIC_AWS_API_KEY": KEY},
        lost={"x-client-request-id"},
    ),
    "anthropic-aws-signed": Case(
        {**ON_AWS, **AWS.variables},
        lost={"x-client-request-id"},
        signed_for="aws-external-anthropic",
    ),
    "vertex": Case(VERTEX, GOOGLE_FILE, lost={BINDING, EAGER}),
    "vertex-region-of-a-model": Case(
        {**VERTEX, "CLOUD_ML_REGION": "global", "VERTEX_REGION_CLAUDE_HAIKU_4_5": "eu"},
        GOOGLE_FILE,
        lost={BINDING},
        model="haiku",
    ),
    "anthropic-google-cloud": Case(
        {
            **GOOGLE,
            "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": "1",
            "ANTHROPIC_GOOGLE_CLOUD_PROJECT": "p",
            "ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID": "w",
        },
        GOOGLE_FILE,
        lost={"cache-diagnosis", "diagnostics"},
    ),
    "foundry-key": Case({**FOUNDRY, "ANTHROPIC_FOUNDRY_API_KEY": KEY}),
    "foundry-token": Case({**FOUNDRY, "ANTHROPIC_FOUNDRY_AUTH_TOKEN": KEY}),
    "foundry-entra": Case(
        {**FOUNDRY, "PATH": "$HOME/bin:/usr/bin:/bin"},
        {
            ".azure/azureProfile.json": {},
            "bin/az": """#!/bin/sh\necho '{"accessToken": "made-up", "expires_on": 4000000000}'""",
        },
    ),
    "claude-gateway": Case(
        {
            "CLAUDE_CODE_USE_GATEWAY": "1",
            "ANTHROPIC_BASE_URL": "https://llm.example.test",
            "ANTHROPIC_AUTH_TOKEN": KEY,
        }
    ),
}


@pytest.fixture
def company(model, tmp_path):
    """A network with a private CA and a proxy, and the variables of a machine in it."""
    model.serve("/token", grant("sk-ant-oat01-fresh"))
    ca = PrivateCA(tmp_path)
    with (
        Guard(model.url) as recorder,
        TlsFront(recorder.url, ca, hosts=HOSTS) as front,
        Proxy(dict.fromkeys(HOSTS, front.port)) as proxy,
    ):
        env = {
            **dict.fromkeys(("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"), proxy.url),
            **dict.fromkeys(
                ("NO_PROXY", "no_proxy", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"), ""
            ),
            "NODE_EXTRA_CA_CERTS": ca.file,
            # No cloud's library may look for a metadata server.
            "AWS_EC2_METADATA_DISABLED": "true",
            "METADATA_SERVER_DETECTION": "none",
            "AZURE_TOKEN_CREDENTIALS": "dev",
        }
        yield SimpleNamespace(env=env, ca=ca, proxy=proxy, received=recorder.requests)


@pytest.fixture
def log_in(model, company, save):
    """Write a login's files, and return the runtime's options for it."""

    def options(case):
        for name, content in case.files.items():
            save(model.home / name, content).chmod(0o700)
        env = {name: value.replace("$HOME", str(model.home)) for name, value in case.env.items()}
        return {"api_key": None, "env": company.env | env}

    return options


def facts(request):
    """Flatten a request into (place, value) pairs, without what differs between any two runs."""

    def leaves(place, value):
        if isinstance(value, dict):
            return {leaf for key, item in value.items() for leaf in leaves(f"{place}.{key}", item)}
        if isinstance(value, list):
            return {leaf for i, item in enumerate(value) for leaf in leaves(f"{place}[{i}]", item)}
        varying = r"[0-9a-f-]{32,}|cch=\w+|\d{8}T\d{6}Z|Read=\d+|SignedHeaders=\S+"
        text = str(value).replace(',"cc_entrypoint":"sdk-py"', "")
        return {(place, re.sub(varying, "*", text))}

    headers, body = dict(request.headers), dict(request.body)
    betas = [*headers.pop("anthropic-beta", "").split(","), *body.pop("anthropic_beta", ())]
    for name in TRANSPORT:
        headers.pop(name, None)
    named = {(re.sub(r"-[\d-]+$", "", beta), beta) for beta in betas}
    return named | leaves("path", request.path) | leaves("", headers) | leaves("", body)


def binaries_hold(secret):
    found = False
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found |= any(secret in value for value in process.environ().values())
    return found


@pytest.mark.parametrize("login", LOGINS)
def test_the_provider_receives_what_the_stock_binary_sends(
    run, bare, model, company, log_in, save, workspace, login
):
    case, held = LOGINS[login], []
    note = save(workspace / "note", "text")

    def script(request):
        return Reply() if request.tool_results or not request.tools else Read(note, call_id="t")

    def look(call):
        held.extend(secret for secret in (KEY, AWS.secret_key) if binaries_hold(secret))
        return True

    only_read = PermissionProfile(allowed_tools=["Read"])
    options = log_in(case)
    result = run(
        script=script,
        options=options,
        model=case.model,
        permissions=only_read,
        approve=look,
        verify_command="true",  # So the binary runs under the sandbox's mounts.
    )
    assert result.is_success, result.error
    assert (result.rounds, len(model.requests), held) == (2, 2, [])
    assert result.usage.cost_usd
    ours = model.requests[-1]
    if case.signed_for:
        account = AwsAccount(
            region=AWS.region, session_token=AWS.session_token, service=case.signed_for
        )
        assert account.check(company.received[-1]) is None

    off = ("AUTO_MEMORY", "GIT_INSTRUCTIONS", "REFUSAL_FALLBACK")
    same = {f"CLAUDE_CODE_DISABLE_{name}": "1" for name in off}
    settings = {"attribution": {"commit": "", "pr": ""}} | case.files.get(
        ".claude/settings.json", {}
    )
    bare(
        script=script,
        env=log_in(case)["env"] | same | {"CLAUDE_CODE_NO_MODEL_FALLBACK": "1"},
        model=case.model,
        system_prompt={"type": "preset", "preset": "claude_code"},
        extra_args={"thinking-display": "summarized"},
        settings=json.dumps(settings),
        verbatim_prompts=True,
    )
    stock = model.requests[-1]
    assert facts(ours) - facts(stock) == set()
    lost = {
        re.sub(r"^\.(tools\[\d+\]\.)?|\.prev.*", "", place)
        for place, _ in facts(stock) - facts(ours)
    }
    assert lost == case.lost


@pytest.mark.parametrize("login", ["subscription", "helper", "workload-identity"])
def test_the_binary_renews_a_credential_that_is_turned_down(run, model, log_in, login):
    files = {
        "subscription": subscription(expires=4_000_000_000_000),
        "helper": {".claude/settings.json": {"apiKeyHelper": "echo sk-ant-$$"}},
    }
    case = Case(LOGINS[login].env, files.get(login, LOGINS[login].files))
    tokens = (f"sk-ant-oat01-{number}" for number in range(100))
    model.serve("/token", lambda _: grant(next(tokens)))
    assert run(Fail("authentication"), Reply(), options=log_in(case)).is_success
    stale, renewed = model.requests
    assert stale.api_key != renewed.api_key
    lasting = run(Fail("authentication"), options=log_in(case))
    assert lasting.error_kind == "authentication"


def test_a_renewed_subscription_is_saved(run, model, log_in):
    assert run(options=log_in(LOGINS["subscription"])).is_success
    assert "sk-ant-ort01-fresh" in (model.home / ".claude/.credentials.json").read_text()


def test_a_helper_that_the_agent_cannot_see_runs_on_the_host(run, model, log_in):
    settings = {"apiKeyHelper": "~/secret/helper"}
    files = {".claude/settings.json": settings, "secret/helper": "#!/bin/sh\ncat ~/secret/key"}
    assert run(options=log_in(Case(files=files | {"secret/key": f"{KEY}\n"}))).is_success
    assert model.requests[0].api_key == KEY
    failed = run(options=log_in(Case(files={".claude/settings.json": {"apiKeyHelper": "false"}})))
    assert (failed.error_kind, "apiKeyHelper exited" in failed.error) == ("authentication", True)


def test_a_replaced_identity_token_is_followed(run, model, log_in, monkeypatch):
    def replace_token(call):
        (model.home / "identity").write_text("e30.e30.bmV3")
        return True

    monkeypatch.setattr(home, "_TOKEN_SECONDS", 0.05)
    steps = Shell("sleep 1"), Fail("authentication"), Reply()
    assert run(
        *steps, options=log_in(LOGINS["workload-identity"]), approve=replace_token
    ).is_success
    assert "e30.e30.bmV3" in str(model.other_requests[-1].body)


def test_googles_refresh_command_and_a_files_project_are_used(run, model, log_in):
    files = {"fresh": GOOGLE_FILE["google.json"] | {"quota_project_id": "own"}}
    files |= {"google.json": {"project_id": "own"}}
    files[".claude/settings.json"] = {"gcpAuthRefresh": "mv ~/fresh ~/google.json"}
    env = VERTEX | {"ANTHROPIC_VERTEX_PROJECT_ID": "", "GOOGLE_CLOUD_PROJECT": ""}
    assert run(options=log_in(Case(env, files))).is_success
    assert "/projects/own/" in model.requests[0].path


def test_a_console_key_works_with_sessions_elsewhere(run, model, log_in, tmp_path):
    assert run(options=log_in(LOGINS["console"]) | {"data_dir": tmp_path / "data"}).is_success
    assert model.requests[0].api_key == KEY


def test_the_settings_commands_fetch_aws_credentials(run, model, company, log_in):
    keys = {"AccessKeyId": AWS.access_key, "SecretAccessKey": AWS.secret_key}
    exported = {"Credentials": keys | {"SessionToken": AWS.session_token}}
    settings = {"awsAuthRefresh": "mv ~/fresh ~/valid", "awsCredentialExport": "cat ~/valid"}
    files = {"fresh": exported, ".claude/settings.json": settings}
    files[".aws/config"] = f"[default]\nregion = {AWS.region}\n"
    result = run(options=log_in(Case({"CLAUDE_CODE_USE_BEDROCK": "1"}, files)))
    assert result.is_success, result.error
    assert AWS.check(company.received[-1]) is None


def test_an_untrusted_certificate_is_refused(run, model, log_in):
    env = LOGINS["own-url-with-key-and-token"].env | {"NODE_EXTRA_CA_CERTS": ""}
    result = run(options=log_in(Case(env)))
    assert "certificate" in result.error.lower()
    assert model.requests == []


@pytest.mark.parametrize("passphrase", ["", "made-up-passphrase"])
def test_a_client_certificate_is_shown(run, model, tmp_path, passphrase):
    ca = PrivateCA(tmp_path)
    certificate, key = ca.client_certificate(passphrase)
    with TlsFront(model.url, ca, demand_client_certificate=True) as front:
        env = {
            "ANTHROPIC_BASE_URL": front.url,
            "NODE_EXTRA_CA_CERTS": ca.file,
            "CLAUDE_CODE_CLIENT_CERT": certificate,
            "CLAUDE_CODE_CLIENT_KEY": key,
            "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE": passphrase,
        }
        assert run(options={"env": env}).is_success
    assert front.clients == ["client.example.test"]


def test_a_provider_with_no_address_is_refused_with_the_way_out(run, log_in):
    with pytest.raises(AgentRuntimeUnavailableError, match="needs ANTHROPIC_FOUNDRY_RESOURCE"):
        run(options=log_in(Case({"CLAUDE_CODE_USE_FOUNDRY": "1"})))


def test_aws_keys_that_are_turned_down_are_refreshed_within_the_run(run, model, log_in):
    def profile(token):
        keys = f"aws_access_key_id={AWS.access_key}\naws_secret_access_key={AWS.secret_key}"
        return f"[default]\n{keys}\naws_session_token={token}\n"

    files = {".aws/credentials": profile("expired"), "fresh": profile(AWS.session_token)}
    files[".claude/settings.json"] = {"awsAuthRefresh": "mv ~/fresh ~/.aws/credentials"}
    with Guard(model.url, AWS.check) as bedrock:
        env = {**BEDROCK, "ANTHROPIC_BEDROCK_BASE_URL": bedrock.url, "NO_PROXY": "127.0.0.1"}
        result = run(options=log_in(Case(env, files)))
    assert result.is_success, result.error
    assert len(bedrock.faults) == 1
