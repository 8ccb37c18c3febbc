"""With each login, the endpoint receives from the kit what the stock binary would send it.

The real host names lead to the scripted model, through a proxy and TLS on loopback.
"""

import base64
import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

import psutil
import pytest
from openai_codex.client import CodexClient, CodexConfig

from agent_runtime_kit import PermissionProfile, get_runtime
from agent_runtime_kit.adapters.codex.client import Untyped
from agent_runtime_kit.adapters.codex.options import PROCESS_SETTINGS
from agent_runtime_kit.testing import CallTool, Fail, Raw, Reply
from tests.gateway.network import AwsAccount, PrivateCA, Proxy, Received, TlsFront

pytestmark = pytest.mark.anyio

HOSTS = (
    *("api.openai.com", "auth.openai.com", "chatgpt.com", "us.chatgpt.com", "llm.example.test"),
    *("team.openai.azure.com", "aiplatform.googleapis.com"),
    *("bedrock-mantle.us-east-1.api.aws", "bedrock-runtime.us-east-1.amazonaws.com"),
)
KEY = "made-up-key-0123456789"
AWS = AwsAccount(session_token="made-up-session-token", service="bedrock-mantle")
WORKSPACE = {
    "id": "team",
    "plan_type": "plus",
    "structure": "personal",
    "workspace_backend_origin": "https://us.chatgpt.com",
    "account_routing_override": "us",
}
IDENTITY = {"chatgpt_user_id": "u", "chatgpt_account_id": "team", "chatgpt_plan_type": "plus"}


def token(name):
    claims = {"exp": 2**32, "name": name, "https://api.openai.com/auth": IDENTITY}
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.c2ln"


CHATGPT = {
    "auth_mode": "chatgpt",
    "tokens": {
        "id_token": token("id"),
        "access_token": token("old"),
        "refresh_token": "made-up-refresh-token",
        "account_id": "team",
    },
    "last_refresh": datetime.now(UTC).isoformat(),
}


@dataclass
class Setup:
    config: str = ""
    env: dict = field(default_factory=dict)
    saved: dict | None = None
    signed_by: AwsAccount | None = None


def own_provider(lines, url="https://llm.example.test/v1"):
    return (
        f'model_provider = "own"\n[model_providers.own]\nname = "Own"\nbase_url = "{url}"\n{lines}'
    )


def bedrock(lines="", name="amazon-bedrock"):
    return f'model_provider = "{name}"\n[model_providers.{name}]\n{lines}'


def prints(value):
    return f'{{command = "echo", args = [{json.dumps(value)}]}}'


EXPORTED = {
    "AccessKeyId": AWS.access_key,
    "SecretAccessKey": AWS.secret_key,
    "SessionToken": AWS.session_token,
}
LOGINS = {
    "saved key": Setup(
        saved={"OPENAI_API_KEY": KEY}, env={"OPENAI_ORGANIZATION": "org", "OPENAI_PROJECT": "pr"}
    ),
    "saved key, priority": Setup('service_tier = "fast"', saved={"OPENAI_API_KEY": KEY}),
    "ChatGPT": Setup(saved=CHATGPT),
    "ChatGPT, own endpoint": Setup(
        'openai_base_url = "https://llm.example.test/v1"', saved=CHATGPT
    ),
    "access token": Setup(env={"CODEX_ACCESS_TOKEN": "at-made-up-token"}),
    "env_key": Setup(
        own_provider(
            'env_key = "TEAM_KEY"\nhttp_headers.team = "blue"\n'
            'env_http_headers = {tenant = "TENANT", unset = "UNSET"}\nquery_params.tier = "gold"'
        ),
        {"TEAM_KEY": KEY, "TENANT": "north"},
    ),
    "bearer token": Setup(own_provider(f'experimental_bearer_token = "{KEY}"')),
    "auth command": Setup(own_provider(f"auth = {prints('made-up-token')}")),
    "Azure": Setup(
        own_provider(
            'env_http_headers.api-key = "AZURE_KEY"\nquery_params.api-version = "preview"',
            "https://team.openai.azure.com/openai",
        ),
        {"AZURE_KEY": KEY},
    ),
    "Ollama": Setup('model_provider = "ollama"'),
    "LM Studio": Setup('model_provider = "lmstudio"'),
    "Bedrock": Setup(bedrock(), AWS.variables, signed_by=AWS),
    "Bedrock runtime": Setup(
        bedrock(name="amazon-bedrock-runtime"), AwsAccount().variables, signed_by=AwsAccount()
    ),
    "Bedrock, exported keys": Setup(
        bedrock(
            f'aws.region = "us-east-1"\naws.credential_export = {prints(json.dumps(EXPORTED))}'
        ),
        signed_by=AWS,
    ),
    "Bedrock key": Setup(bedrock('aws.region = "us-east-1"'), {"AWS_BEARER_TOKEN_BEDROCK": KEY}),
    "Vertex AI": Setup(
        'model_provider = "gcp"\n[model_providers.gcp]\nproject_id = "team"\n'
        f"auth = {prints('made-up-token')}"
    ),
}


class Internet:
    def __init__(self, codex, ca, front, proxy):
        self.codex, self.ca, self.front, self.proxy = codex, ca, front, proxy
        self.env = {}

    def set_up(self, setup):
        self.codex.config.write_text(f"analytics.enabled = false\n{setup.config}\n")
        if setup.saved:
            self.codex.put(self.codex.home / "auth.json", json.dumps(setup.saved))
        proxies = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
        self.env = {
            **self.codex.model.options("codex")["env"],
            **dict.fromkeys(proxies, self.proxy.url),
            **dict.fromkeys(("OPENAI_BASE_URL", "NO_PROXY", "no_proxy"), ""),
            "CODEX_CA_CERTIFICATE": self.ca.file,
            "AWS_EC2_METADATA_DISABLED": "true",
            **setup.env,
        }

    def runtime(self, **options):
        return get_runtime("codex", env=self.env, **options)

    def run_stock_binary(self):
        """Run a task with no provider of the kit's, but with the features that it turns off."""
        overrides = tuple(f"{key}={json.dumps(value)}" for key, value in PROCESS_SETTINGS.items())
        thread = {
            "cwd": str(self.codex.workspace),
            "sandbox": "danger-full-access",
            "approvalPolicy": "never",
            "config": {"web_search": "live"},
        }
        with CodexClient(CodexConfig(config_overrides=overrides, env=self.env)) as client:
            pipes = client._proc.stdout, client._proc.stderr
            client.initialize()
            started = client.request("thread/start", thread, response_model=Untyped).root
            turn = client.turn_start(started["thread"]["id"], "Do the task.").turn
            assert client.wait_for_turn_completed(turn.id).turn.error is None
        for pipe in pipes:
            pipe.close()
        return self.codex.request


@pytest.fixture
def internet(codex, tmp_path):
    model, ca = codex.model, PrivateCA(tmp_path)
    accounts = {"accounts": [WORKSPACE], "account_ordering": ["team"], "default_account_id": "team"}
    model.serve("/accounts/check", Raw(accounts))
    model.serve("/models", Raw({"models": []}))
    model.serve("/whoami", Raw({**IDENTITY, "email": "", "chatgpt_account_is_fedramp": False}))
    with TlsFront(model.url, ca, hosts=HOSTS) as front:
        ports = dict.fromkeys(HOSTS, front.port) | {"localhost": int(model.url.split(":")[2])}
        with Proxy(ports) as proxy:
            yield Internet(codex, ca, front, proxy)


def comparable(request):
    """Leave out what differs between any two runs, and the differences that the docs list."""

    listed = ("content-length", "accept-encoding", "connection", "x-codex-turn-metadata")
    headers = {name: value for name, value in request.headers.items() if name not in listed}
    # The system's version is in there, which Codex would ask `lsb_release` for.
    headers["user-agent"] = re.sub(r"\(.*?;", "(", headers["user-agent"], count=1)
    body = dict(request.body)
    body["client_metadata"] = sorted(body["client_metadata"])
    # Over HTTP Codex states the effort in an item too. After trying a WebSocket it may not.
    items = [item for item in body["input"] if item["type"] != "configuration_update"]
    body["input"] = [(item["type"], item.get("role"), sorted(item)) for item in items]
    parts = [request.path, headers, body, sorted(request.tools), request.system]
    changing = r'[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{8}T\d{6}Z|SignedHeaders=[^"]+'
    return re.sub(changing, "", json.dumps(parts, indent=1, sort_keys=True))


@pytest.mark.parametrize("login", LOGINS)
async def test_the_endpoint_receives_what_the_stock_binary_sends(codex, internet, login):
    internet.set_up(setup := LOGINS[login])
    stock = internet.run_stock_binary()
    unconfined = PermissionProfile(filesystem="full-access", network=True)
    await codex.done(Reply(), on=internet.runtime(), permissions=unconfined)
    assert comparable(codex.request) == comparable(stock)
    assert not internet.proxy.refused
    for sent in (stock, codex.request) if setup.signed_by else ():
        assert (
            setup.signed_by.check(Received("POST", sent.path, sent.headers, sent.raw_body)) is None
        )


@pytest.mark.parametrize("source", ["api_key", "OPENAI_API_KEY", "CODEX_API_KEY"])
async def test_a_key_is_sent_as_the_stock_binary_sends_a_saved_one(codex, internet, source):
    internet.set_up(Setup(saved={"OPENAI_API_KEY": KEY}))
    stock = internet.run_stock_binary()
    (codex.home / "auth.json").unlink()
    internet.set_up(Setup(env={} if source == "api_key" else {source: KEY}))
    runtime = internet.runtime(api_key=KEY if source == "api_key" else None)
    unconfined = PermissionProfile(filesystem="full-access", network=True)
    await codex.done(Reply(), on=runtime, permissions=unconfined)
    assert comparable(codex.request) == comparable(stock)


@pytest.mark.parametrize("login", ["env_key", "Azure", "Bedrock", "Bedrock key"])
async def test_the_binary_has_no_credential_among_its_variables(codex, internet, login):
    internet.set_up(LOGINS[login])
    found = []
    async with internet.runtime() as runtime:
        await codex.done(Reply(), on=runtime)
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                found += [*child.cmdline(), *child.environ().values()]
    assert "app-server" in found
    assert not {KEY, AWS.secret_key, AWS.session_token} & set(found)


async def test_codex_refreshes_a_chatgpt_login_that_is_turned_down(codex, internet):
    internet.set_up(LOGINS["ChatGPT"])
    renewed = {"access_token": token("new"), "refresh_token": "made-up-second-token"}
    codex.model.serve("/oauth/token", Raw(renewed))
    codex.model.play(lambda r: Reply() if r.api_key == token("new") else Fail("authentication"))
    (await internet.runtime().run(codex.task())).raise_for_failure()
    assert codex.model.requests[0].api_key == token("old")
    assert json.loads((codex.home / "auth.json").read_text())["tokens"].items() >= renewed.items()


async def test_a_chatgpt_login_that_cannot_be_refreshed_fails_as_authentication(codex, internet):
    internet.set_up(LOGINS["ChatGPT"])
    codex.model.serve("/oauth/token", Raw({"error": {"code": "refresh_token_expired"}}, status=401))
    result = await codex.run(Fail("authentication"), on=internet.runtime())
    assert result.error_kind == "authentication"


async def test_a_bedrock_profile_gives_the_region_and_the_keys(codex, internet):
    account = AwsAccount(service="bedrock-mantle")
    keys = f"aws_access_key_id={account.access_key}\naws_secret_access_key={account.secret_key}"
    codex.put(codex.model.home / ".aws" / "config", f"[profile team]\nregion=us-east-1\n{keys}\n")
    internet.set_up(Setup(bedrock('aws.profile = "team"')))
    result = await codex.done(Reply(), on=internet.runtime())
    sent = codex.request
    assert account.check(Received("POST", sent.path, sent.headers, sent.raw_body)) is None
    assert result.usage.cost_usd > 0


async def test_azure_compacts_at_the_endpoint_as_it_does_for_the_stock_binary(codex, internet):
    azure = LOGINS["Azure"]
    internet.set_up(Setup(f"model_auto_compact_token_limit = 1\n{azure.config}", azure.env))
    await codex.run(CallTool("exec", {"input": "1"}), Reply(), on=internet.runtime())
    assert codex.model.requests[1].body["input"][-1]["type"] == "compaction_trigger"


async def test_a_web_search_passes_with_the_real_key(codex, internet):
    internet.set_up(LOGINS["saved key"])
    codex.model.serve("/alpha/search", Raw({"output": "Found it."}))
    search = "text(await tools.web__run({search_query: [{q: 'news'}]}))"
    online = PermissionProfile(network=True)
    result = await codex.done(
        CallTool("exec", {"input": search}), on=internet.runtime(), permissions=online
    )
    [sent] = [request for request in codex.model.other_requests if "/search" in request.path]
    assert sent.headers["authorization"] == f"Bearer {KEY}"
    assert "Found it." in codex.tool_output
    assert [(call.tool_name, call.status) for call in result.tool_calls] == [("web_search", "ok")]


@pytest.mark.parametrize("model", [None, "gpt-5.5"], ids=["code mode", "direct"])
async def test_approve_decides_on_each_web_search(codex, internet, model):
    def search(words):
        query = {"search_query": [{"q": words}]}
        script = f"text(await tools.web__run({json.dumps(query)}))"
        return CallTool("web__run", query) if model else CallTool("exec", {"input": script})

    internet.set_up(LOGINS["saved key"])
    codex.model.serve("/alpha/search", Raw({"output": "Found it."}))
    result = await codex.done(
        *(search("secrets"), search("news")),
        on=internet.runtime(),
        model=model,
        permissions=PermissionProfile(network=True),
        approve=lambda call: call.kind == "web" and "news" in str(call.arguments),
    )
    [sent] = [request for request in codex.model.other_requests if "/search" in request.path]
    assert sent.body["commands"] == {"search_query": [{"q": "news"}]}
    assert "web_search" not in codex.request.tools  # The one that runs inside a model call.
    assert [call.status for call in result.tool_calls] == ["denied", "ok"]


async def test_ssl_cert_file_names_the_trusted_certificates(codex, internet):
    trust = {"CODEX_CA_CERTIFICATE": "", "SSL_CERT_FILE": internet.ca.file}
    internet.set_up(Setup(env=trust, saved=CHATGPT))
    await codex.done(Reply(), on=internet.runtime())
    assert {"chatgpt.com:443", "us.chatgpt.com:443"} <= set(internet.proxy.passed)


async def test_an_untrusted_certificate_is_refused(codex, internet):
    internet.set_up(Setup(env={"CODEX_CA_CERTIFICATE": "", "OPENAI_API_KEY": KEY}))
    result = await codex.run(Reply(), on=internet.runtime())
    assert (result.error_kind, codex.model.requests) == ("connection", [])
    assert "certificate" in result.error
    assert internet.front.failed_handshakes
