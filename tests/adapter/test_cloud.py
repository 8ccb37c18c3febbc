"""Every credential here is made up, and every server that gives or checks one is on loopback."""

import asyncio
import hashlib
import json
import logging
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import psutil
import pytest

from agent_runtime_kit.adapter import HttpRequest, Network, VendorError, WireFormat
from agent_runtime_kit.adapter.cloud import (
    AwsCredentials,
    AwsEndpoint,
    GoogleEndpoint,
    _commands,
    aws_region,
    google_credentials_file,
    runs_on_google_cloud,
)
from tests.gateway.network import (
    AwsAccount,
    GoogleTokens,
    HttpServer,
    PrivateCA,
    Proxy,
    Received,
    TlsFront,
)

pytestmark = pytest.mark.anyio

URL = "https://model.example.test"
CALL = HttpRequest(
    method="POST",
    url=f"{URL}/model/us.anthropic.claude-v1%3A0/invoke",
    headers={"content-type": "application/json", "user-agent": "vendor"},
    body=b'{"messages": []}',
)
ACCOUNT = AwsAccount(session_token="made-up-session-token")
LATER = datetime(2099, 1, 1, tzinfo=UTC)
KEYS = {
    "AccessKeyId": ACCOUNT.access_key,
    "SecretAccessKey": ACCOUNT.secret_key,
    "SessionToken": ACCOUNT.session_token,
    "Expiration": LATER.isoformat(),
}
PROFILE = f"""aws_access_key_id = {ACCOUNT.access_key}
aws_secret_access_key = {ACCOUNT.secret_key}
aws_session_token = {ACCOUNT.session_token}
"""
SECRETS = [ACCOUNT.secret_key, ACCOUNT.session_token, "ya29.", "PRIVATE KEY"]
SECRETS += [GoogleTokens.refresh_token, GoogleTokens.client_secret]


@pytest.fixture(autouse=True)
def nothing_leaks(caplog):
    caplog.set_level(logging.DEBUG)
    before = dict(os.environ)
    yield
    logged = "\n".join(record.getMessage() for record in caplog.get_records("call"))
    assert [secret for secret in SECRETS if secret in logged] == []
    assert dict(os.environ, PYTEST_CURRENT_TEST="") == dict(before, PYTEST_CURRENT_TEST="")


async def failure_of(endpoint):
    with pytest.raises(VendorError) as caught:
        await endpoint.prepare(CALL)
    assert (caught.value.kind, caught.value.__cause__) == ("authentication", None)
    assert [secret for secret in SECRETS if secret in str(caught.value)] == []
    return str(caught.value)


def as_received(request):
    url = urlsplit(request.url)
    path = url._replace(scheme="", netloc="").geturl()
    return Received(request.method, path, {"host": url.netloc, **request.headers}, request.body)


@pytest.fixture
def aws(tmp_path):
    (tmp_path / ".aws").mkdir()

    def build(variables=(), config="", kind=AwsEndpoint, **fields):
        (tmp_path / ".aws/config").write_text(config)
        variables = {"HOME": str(tmp_path), "AWS_EC2_METADATA_DISABLED": "true", **dict(variables)}
        wire = WireFormat.ANTHROPIC_MESSAGES
        return kind(url=URL, wire=wire, region="us-east-1", variables=variables, **fields)

    return build


async def assert_signs(endpoint, request=CALL):
    assert ACCOUNT.check(as_received(await endpoint.prepare(request))) is None


def test_the_verifier_agrees_with_the_example_in_the_specification():
    account = AwsAccount("AKIDEXAMPLE", "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY", service="iam")
    headers = {
        "content-type": "application/x-www-form-urlencoded; charset=utf-8",
        "host": "iam.amazonaws.com",
        "x-amz-date": "20150830T123600Z",
        "authorization": "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/iam/"
        "aws4_request, SignedHeaders=content-type;host;x-amz-date, Signature="
        "5d672d79c15b13162d9279b0855cfba6789a8edb4c82c400e06b5924a6f2b5d7",
    }
    request = Received("GET", "/?Action=ListUsers&Version=2010-05-08", headers, b"")
    then = datetime(2015, 8, 30, 12, 36, tzinfo=UTC)
    assert account.check(request, then) is None
    assert account.check(replace(request, body=b"x"), then) == "The signature does not match."


@pytest.mark.parametrize(
    "path",
    ["/model/a:0/invoke", "/model/arn%3Aaws%2Fx[1m]/invoke", "/list?z=a:b&type=x%20y&e=", ":443/"],
)
async def test_a_signature_covers_the_url_as_it_is_sent(aws, path):
    await assert_signs(aws(ACCOUNT.variables), replace(CALL, url=URL + path))


async def test_the_binarys_own_signature_is_replaced(aws):
    account = AwsAccount(service="bedrock-mantle")
    stale = ["authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256"]
    request = replace(CALL, headers={**CALL.headers, **dict.fromkeys(stale, "dummy")})
    signed = await aws(account.variables, service="bedrock-mantle").prepare(request)
    assert account.check(as_received(signed)) is None
    assert "dummy" not in signed.headers.values()
    assert signed.headers["user-agent"] == "vendor"


async def test_a_profile_comes_from_the_runtimes_variables_and_not_the_programs(aws, monkeypatch):
    with monkeypatch.context() as program:
        program.setenv("AWS_ACCESS_KEY_ID", "AKIAOTHER")
        program.setenv("AWS_SECRET_ACCESS_KEY", "other")
        await assert_signs(aws({"AWS_PROFILE": "work"}, f"[profile work]\n{PROFILE}"))


async def test_a_named_profile_outranks_keys_in_variables(aws):
    other = AwsAccount("AKIAOTHER").variables
    await assert_signs(aws(other, f"[profile work]\n{PROFILE}", profile="work"))


def process_profile(tmp_path, script):
    (tmp_path / "keys.sh").write_text(script)
    return f"[default]\ncredential_process = /bin/sh {tmp_path}/keys.sh\n"


async def test_credential_process_gets_the_runtimes_variables_and_runs_once(aws, tmp_path):
    config = process_profile(tmp_path, 'echo ran >> "$HOME/runs"; echo "$KEYS"')
    variables = {"KEYS": json.dumps({"Version": 1, **KEYS})}
    await asyncio.gather(*(assert_signs(aws(variables, config)) for _ in range(5)))
    await assert_signs(aws(variables, config))
    assert (tmp_path / "runs").read_text() == "ran\n"
    assert aws(variables, config).find_credentials().expires == LATER


async def test_a_command_that_hangs_is_ended_with_its_children(aws, tmp_path, monkeypatch):
    monkeypatch.setattr(_commands, "_SECONDS_FOR_A_COMMAND", 2)
    endpoint = aws(export_command='/bin/sleep 600 & echo $! > "$HOME/pid"; wait')
    assert "the export command did not end within 2 s" in await failure_of(endpoint)
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(int((tmp_path / "pid").read_text()))
        while child.status() != psutil.STATUS_ZOMBIE:
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("printed", [KEYS, {"Credentials": KEYS}], ids=["flat", "as STS"])
@pytest.mark.parametrize("command", ['echo "$KEYS"', ("/bin/sh", "-c", 'echo "$KEYS"')], ids=str)
async def test_an_export_command_takes_the_place_of_the_chain(aws, command, printed):
    variables = {**AwsAccount("AKIAOTHER").variables, "KEYS": json.dumps(printed)}
    await assert_signs(aws(variables, export_command=command))


@pytest.mark.parametrize(("end", "cause"), [("exit 3", "exited with 3"), (":", "not print JSON")])
async def test_an_export_command_that_fails_is_not_quoted(aws, end, cause):
    assert cause in await failure_of(aws(export_command=f"echo {ACCOUNT.secret_key}; {end}"))


async def test_a_refresh_command_runs_when_keys_are_missing_and_once_when_rejected(aws, tmp_path):
    endpoint = aws(
        {"KEYS": json.dumps(KEYS)},
        export_command='/bin/cat "$HOME/keys"',
        refresh_command='echo ran >> "$HOME/runs"; echo "$KEYS" > "$HOME/keys"',
    )
    for runs in (1, 2, 2):
        await assert_signs(endpoint)
        assert len((tmp_path / "runs").read_text().split()) == runs
        endpoint.rejected()


def test_the_region_comes_from_a_variable_or_the_profile(aws):
    home = aws(config="[default]\nregion = one\n[profile work]\nregion = two\n").variables
    assert [aws_region(home, name) for name in (None, "work", "gone")] == ["one", "two", None]
    assert aws_region({**home, "AWS_PROFILE": "work"}) == "two"
    assert aws_region({**home, "AWS_DEFAULT_REGION": "three"}, "work") == "three"
    assert aws_region(aws(config="not a config file").variables) is None


async def test_web_identity_reaches_sts_through_the_proxy_and_the_private_ca(aws, tmp_path):
    keys = "".join(f"<{name}>{text}</{name}>" for name, text in KEYS.items())
    result = f"<AssumeRoleWithWebIdentityResult><Credentials>{keys}</Credentials>"
    reply = f"<Response>{result}</AssumeRoleWithWebIdentityResult></Response>".encode()
    (tmp_path / "token").write_text("made-up-identity")
    variables = {
        "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/agent",
        "AWS_WEB_IDENTITY_TOKEN_FILE": str(tmp_path / "token"),
        "AWS_ENDPOINT_URL_STS": "https://sts.example.test",
    }
    ca = PrivateCA(tmp_path)
    with (
        HttpServer(lambda received: (200, reply)) as sts,
        TlsFront(sts.url, ca) as front,
        Proxy({"sts.example.test": front.port}) as proxy,
    ):
        network = Network(https_proxy=proxy.url, extra_ca_files=(ca.file,))
        await assert_signs(aws(variables, network=network))
    assert b"WebIdentityToken=made-up-identity" in sts.requests[0].body


SSO_START = "https://sso.example.test/start"
SSO_PROFILE = f"""[default]
sso_start_url = {SSO_START}
sso_region = us-east-1
sso_account_id = 123456789012
sso_role_name = agent
"""


async def test_sso_uses_the_token_that_the_login_saved(aws, tmp_path):
    keys = {name[0].lower() + name[1:]: text for name, text in KEYS.items()}
    keys["expiration"] = int(LATER.timestamp() * 1000)
    saved = tmp_path / f".aws/sso/cache/{hashlib.sha1(SSO_START.encode()).hexdigest()}.json"
    with HttpServer(lambda received: (200, {"roleCredentials": keys})) as sso:
        endpoint = aws({"AWS_ENDPOINT_URL_SSO": sso.url}, SSO_PROFILE)
        assert "aws sso login" in await failure_of(endpoint)
        saved.parent.mkdir(parents=True)
        saved.write_text(json.dumps({"accessToken": "saved", "expiresAt": LATER.isoformat()}))
        await assert_signs(endpoint)
    assert sso.requests[0].headers["x-amz-sso_bearer_token"] == "saved"


@pytest.mark.parametrize("host", ["container", "instance"])
async def test_a_hosts_role_is_used(aws, host):
    def reply(received):
        is_keys = received.path.endswith("/agent")
        return 200, {**KEYS, "Token": ACCOUNT.session_token} if is_keys else b"agent"

    with HttpServer(reply) as server:
        container = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{server.url}/agent"}
        instance = {
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": server.url,
            "AWS_EC2_METADATA_DISABLED": "false",
        }
        await assert_signs(aws(container if host == "container" else instance))


@pytest.mark.parametrize(
    ("variables", "script", "cause"),
    [
        ({}, None, "none were found"),
        ({"AWS_PROFILE": "gone"}, None, "(gone) could not be found"),
        ({}, f"echo {ACCOUNT.secret_key} >&2; exit 1", "credential_process failed"),
        ({**ACCOUNT.variables, "AWS_SESSION_TOKEN": "a\nb"}, None, "a header cannot carry"),
    ],
    ids=["none", "no such profile", "a process that fails", "a broken token"],
)
async def test_an_aws_failure_names_the_cause_and_no_secret(
    aws, tmp_path, variables, script, cause
):
    config = process_profile(tmp_path, script) if script else ""
    message = await failure_of(aws(variables, config))
    assert cause in message
    assert "AWS_PROFILE" in message


@dataclass(frozen=True, kw_only=True)
class OwnSource(AwsEndpoint):
    supply: list = field(compare=False)

    def find_credentials(self):
        if isinstance(found := self.supply.pop(0), Exception):
            raise found
        return found


async def key_of(endpoint):
    return (await endpoint.prepare(CALL)).headers["authorization"].split("=")[1].split("/")[0]


async def test_a_callers_own_source_is_asked_again_once_its_key_is_rejected(aws):
    endpoint = aws(kind=OwnSource, supply=[AwsCredentials("A", "s"), AwsCredentials("B", "s")])
    assert [await key_of(endpoint), await key_of(endpoint)] == ["A", "A"]
    endpoint.rejected()
    assert await key_of(endpoint) == "B"


async def test_a_key_is_renewed_early_and_outlasts_a_renewal_that_fails(aws, monkeypatch):
    start = datetime.now(UTC)
    failure = VendorError("authentication", "Down.")
    first, second = (AwsCredentials(k, "s", None, start + timedelta(hours=1)) for k in "AB")
    endpoint = aws(kind=OwnSource, supply=[first, failure, second, failure])

    def wait_until(minutes):
        monkeypatch.setattr("time.time", lambda: start.timestamp() + minutes * 60)

    for minutes, key, left in [(0, "A", 3), (54, "A", 3), (56, "A", 2), (57, "B", 1)]:
        wait_until(minutes)
        assert (await key_of(endpoint), len(endpoint.supply)) == (key, left)
    wait_until(61)
    assert await failure_of(endpoint) == "Down."


@pytest.fixture
def tokens():
    with GoogleTokens() as server:
        yield server


@pytest.fixture
def google(tmp_path):
    def build(variables=(), **fields):
        variables = {"HOME": str(tmp_path), **dict(variables)}
        return GoogleEndpoint(url=URL, wire=WireFormat.GEMINI, variables=variables, **fields)

    return build


@pytest.mark.parametrize("kind", ["user_file", "service_account_file"])
async def test_a_google_token_is_fetched_once_and_replaces_the_key(google, tokens, tmp_path, kind):
    file = getattr(tokens, kind)(tmp_path / "key.json", quota_project_id="billed")
    variables = {"GOOGLE_APPLICATION_CREDENTIALS": file}
    request = replace(CALL, headers={"x-goog-api-key": "dummy"})
    sent = await asyncio.gather(*(google(variables).prepare(request) for _ in range(5)))
    [token] = tokens.issued
    wanted = {"authorization": f"Bearer {token}", "x-goog-user-project": "billed"}
    assert [request.headers for request in sent] == [wanted] * 5


async def test_gclouds_file_is_found_and_a_token_that_ends_is_renewed(google, tokens, tmp_path):
    assert google_credentials_file({"HOME": str(tmp_path)}) is None
    tokens.user_file(tmp_path / ".config/gcloud/application_default_credentials.json")
    endpoint = google({"GOOGLE_CLOUD_QUOTA_PROJECT": "mine"})
    tokens.lifetime = 0
    await endpoint.prepare(CALL)
    tokens.lifetime = 3600
    await endpoint.prepare(CALL)
    endpoint.rejected()
    headers = (await endpoint.prepare(CALL)).headers
    assert headers["authorization"] == f"Bearer {tokens.issued[2]}"
    assert headers["x-goog-user-project"] == "mine"


async def test_a_google_token_comes_through_the_proxy_and_the_private_ca(google, tokens, tmp_path):
    ca = PrivateCA(tmp_path)
    file = tokens.user_file(tmp_path / "key.json", token_uri="https://oauth.example.test/token")
    with TlsFront(tokens.url, ca) as front, Proxy({"oauth.example.test": front.port}) as proxy:
        wary = google(credentials_file=file, network=Network(https_proxy=proxy.url))
        assert "CERTIFICATE_VERIFY_FAILED" in await failure_of(wary)
        assert tokens.requests == []
        trusting = replace(wary, network=replace(wary.network, ca_file=ca.file))
        assert tokens.check(await trusting.prepare(CALL)) is None


async def test_workload_identity_and_impersonation_give_tokens(google, tokens, tmp_path):
    def reply(received):
        if received.path.endswith(":generateAccessToken") and not tokens.check(received):
            return 200, {"accessToken": "ya29.other", "expireTime": "2099-01-01T00:00:00Z"}
        subject = dict(parse_qsl(received.body.decode()))["subject_token"]
        return 200, {"access_token": f"ya29.for-{subject}", "expires_in": 3600}

    (tmp_path / "subject").write_text("job")
    tokens.service_account_file(tmp_path / "source.json")
    ca, iam = PrivateCA(tmp_path), "iamcredentials.googleapis.com"
    with (
        HttpServer(reply) as server,
        TlsFront(server.url, ca, hosts=[iam]) as front,
        Proxy({iam: front.port}) as proxy,
    ):
        network = Network(https_proxy=proxy.url, ca_file=ca.file)
        other = f"https://{iam}/v1/projects/-/serviceAccounts/other@example.test"
        federated = {
            "type": "external_account",
            "audience": "//iam.example.test/pool",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": f"{server.url}/token",
            "credential_source": {"file": str(tmp_path / "subject")},
        }
        impersonating = {
            "type": "impersonated_service_account",
            "service_account_impersonation_url": f"{other}:generateAccessToken",
            "source_credentials": json.loads((tmp_path / "source.json").read_text()),
        }
        for info, token in [(federated, "ya29.for-job"), (impersonating, "ya29.other")]:
            (file := tmp_path / f"{info['type']}.json").write_text(json.dumps(info))
            sent = await google(credentials_file=file, network=network).prepare(CALL)
            assert sent.headers["authorization"] == f"Bearer {token}"


async def test_the_metadata_server_is_asked_only_on_google_cloud_and_never_by_proxy(google):
    token = {"access_token": "ya29.machine", "expires_in": 3600}
    with HttpServer(lambda received: (200, token)) as metadata, Proxy({}) as proxy:
        variables = {"GCE_METADATA_HOST": f"127.0.0.1:{metadata.port}"}
        endpoint = google(variables, network=Network(http_proxy=proxy.url))
        assert "none were found" in await failure_of(endpoint)
        assert metadata.requests == []
        sent = await replace(endpoint, on_google_cloud=runs_on_google_cloud(variables)).prepare(
            CALL
        )
    assert sent.headers["authorization"] == "Bearer ya29.machine"
    assert metadata.requests[0].headers["metadata-flavor"] == "Google"


async def test_a_google_failure_names_the_cause_and_no_secret(google, tokens, tmp_path):
    file = tmp_path / "key.json"
    endpoint = google(credentials_file=file)
    assert "No such file" in await failure_of(endpoint)
    file.write_text(GoogleTokens.refresh_token)
    assert "JSONDecodeError" in await failure_of(endpoint)
    tokens.service_account_file(file, private_key="-----BEGIN PRIVATE KEY-----\nbroken")
    assert str(file) in await failure_of(endpoint)
    tokens.user_file(file)
    tokens.revoked = True
    message = await failure_of(endpoint)
    assert "invalid_grant" in message
    assert "gcloud auth application-default login" in message


def test_an_endpoint_shows_no_secret_and_its_import_loads_no_library(aws):
    shown = repr([aws(ACCOUNT.variables), AwsCredentials("a", ACCOUNT.secret_key)])
    assert [secret for secret in SECRETS if secret in shown] == []
    program = "import sys, agent_runtime_kit.adapter.cloud; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"botocore", "google.auth", "httpx2"}.isdisjoint(loaded)
