"""The gateway makes the connection to the model, so proxies and certificates are its job."""

import logging

import pytest

from agent_runtime_kit.adapter import Network, WireFormat
from agent_runtime_kit.adapter.cloud import AwsEndpoint, GoogleEndpoint
from agent_runtime_kit.testing import Reply
from tests.gateway.agent import KEY
from tests.gateway.network import AwsAccount, GoogleTokens, Guard, PrivateCA, Proxy, TlsFront

pytestmark = pytest.mark.anyio

HOST = "api.example.test"
# With these a wrong retry would outlast the task, so the run would end as a timeout instead.
PATIENT = {"options": {"retry_delay": 0.5}, "timeout": 30}


@pytest.fixture
def ca(tmp_path):
    return PrivateCA(tmp_path)


@pytest.fixture
def front(model, ca):
    with TlsFront(model.url, ca) as server:
        yield server


@pytest.fixture
def proxy(model, front):
    with Proxy({f"{HOST}:443": front.port, f"{HOST}:80": int(model.url.split(":")[2])}) as server:
        yield server


@pytest.mark.parametrize("setting", ["SSL_CERT_FILE", "extra_ca_files"])
async def test_a_private_ca_is_trusted_when_it_is_named(agent, model, ca, front, setting):
    variables, extra = ({setting: ca.file}, []) if setting.isupper() else ({}, [ca.file])
    agent.aim(front.url, network=Network.of(variables, extra))
    (await agent.run()).raise_for_failure()
    assert len(model.requests) == 1


async def test_one_runtimes_trust_is_not_anothers(agent, model, ca, front):
    agent.aim(front.url, network=Network.of({}, [ca.file]))
    (await agent.run()).raise_for_failure()
    agent.aim(front.url)
    assert "is not trusted" in (await agent.run()).error
    assert len(model.requests) == 1


@pytest.mark.parametrize("fault", ["unknown CA", "another CA", "another host"])
async def test_an_untrusted_certificate_is_refused_at_the_first_attempt(
    agent, model, ca, tmp_path, fault
):
    trusted = {"another CA": PrivateCA(tmp_path).file, "another host": ca.file}.get(fault)
    hosts = ["other.example.test" if fault == "another host" else "127.0.0.1"]
    with TlsFront(model.url, ca, hosts=hosts) as front:
        agent.aim(front.url, network=Network.of({"SSL_CERT_FILE": trusted}))
        result = await agent.run(**PATIENT)
    assert (result.finish_reason, result.error_kind) == ("failed", "connection")
    assert "is not trusted" in result.error
    assert "SSL_CERT_FILE" in result.error
    assert (model.requests, front.clients, len(front.failed_handshakes)) == ([], [], 1)


async def test_a_ca_file_that_is_missing_is_named(agent, model, front, tmp_path):
    agent.aim(front.url, network=Network.of({"SSL_CERT_FILE": str(tmp_path / "gone.pem")}))
    result = await agent.run(**PATIENT)
    assert (result.error_kind, model.requests) == ("connection", [])
    assert "gone.pem" in result.error


@pytest.mark.parametrize(
    ("scheme", "variable"),
    [("https", "HTTPS_PROXY"), ("https", "all_proxy"), ("http", "http_proxy")],
)
async def test_calls_pass_the_proxy(agent, model, ca, proxy, scheme, variable):
    agent.aim(f"{scheme}://{HOST}", network=Network.of({variable: proxy.url}, [ca.file]))
    (await agent.run()).raise_for_failure()
    assert proxy.passed == [f"{HOST}:{443 if scheme == 'https' else 80}"]
    assert len(model.requests) == 1


async def test_a_tunnel_stays_open_from_one_task_to_the_next(agent, ca, front, proxy):
    agent.aim(f"https://{HOST}", network=Network.of({"HTTPS_PROXY": proxy.url}, [ca.file]))
    for _ in range(3):
        (await agent.run()).raise_for_failure()
    assert (len(proxy.passed), len(front.clients)) == (1, 1)


async def test_a_proxy_can_itself_be_behind_tls(agent, ca, proxy):
    with TlsFront(proxy.url, ca) as secure:
        agent.aim(f"https://{HOST}", network=Network.of({"HTTPS_PROXY": secure.url}, [ca.file]))
        (await agent.run()).raise_for_failure()
    assert proxy.passed == [f"{HOST}:443"]


@pytest.mark.parametrize("password", ["made-up-password", "made-up-typo"])
async def test_a_proxys_password_is_sent_and_never_shown(agent, ca, front, caplog, password):
    caplog.set_level(logging.DEBUG)
    with Proxy({HOST: front.port}, login="me:made-up-password") as proxy:
        variables = {"HTTPS_PROXY": proxy.url.replace("made-up-password", password)}
        agent.aim(f"https://{HOST}", network=Network.of(variables, [ca.file]))
        result = await agent.run(**PATIENT)
    if password == "made-up-password":
        result.raise_for_failure()
    else:
        assert (result.error_kind, "407" in result.error) == ("connection", True)
    for secret in (password, KEY):
        assert secret not in caplog.text + repr(result)


async def test_a_proxy_that_refuses_the_host_fails_the_run_soon(agent, ca, proxy):
    agent.aim("https://other.example.test", network=Network.of({"HTTPS_PROXY": proxy.url}))
    result = await agent.run(**PATIENT)
    assert (result.finish_reason, result.error_kind) == ("failed", "connection")
    assert set(proxy.refused) == {"other.example.test:443"}


@pytest.mark.parametrize("exempt", ["127.0.0.1", "example.test, 127.0.0.0/8", "*"])
async def test_no_proxy_is_heeded(agent, ca, front, proxy, exempt):
    variables = {"HTTPS_PROXY": proxy.url, "NO_PROXY": exempt}
    agent.aim(front.url, network=Network.of(variables, [ca.file]))
    (await agent.run()).raise_for_failure()
    assert proxy.passed + proxy.refused == []


async def test_the_programs_own_proxy_is_not_used_unasked(agent, proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", proxy.url)
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.delenv("no_proxy", raising=False)
    (await agent.run()).raise_for_failure()
    assert proxy.passed + proxy.refused == []


@pytest.mark.parametrize("passphrase", [None, "made-up-passphrase"])
async def test_a_client_certificate_is_presented(agent, model, ca, passphrase):
    certificate = (*ca.client_certificate(passphrase), passphrase)
    with TlsFront(model.url, ca, demand_client_certificate=True) as front:
        agent.aim(front.url, network=Network.of({}, [ca.file], certificate))
        (await agent.run()).raise_for_failure()
    assert front.clients == ["client.example.test"]


@pytest.mark.parametrize("fault", ["no certificate", "no passphrase"])
async def test_without_its_client_certificate_the_run_fails_soon(agent, model, ca, fault):
    locked = (*ca.client_certificate("made-up-passphrase"), None)
    with TlsFront(model.url, ca, demand_client_certificate=True) as front:
        network = Network.of({}, [ca.file], locked if fault == "no passphrase" else None)
        agent.aim(front.url, network=network)
        result = await agent.run(**PATIENT)
    assert (result.finish_reason, result.error_kind) == ("failed", "connection")
    assert model.requests == []


async def test_each_attempt_is_signed_for_the_real_host(agent, model, ca):
    account = AwsAccount(session_token="made-up-session-token")
    seen = []

    def check(received):
        seen.append(account.check(received))
        return "Overloaded." if len(seen) == 1 else seen[-1]

    model.play([Reply("Signed.")])
    with (
        Guard(model.url, check, status=503) as bedrock,
        TlsFront(bedrock.url, ca) as front,
        Proxy({HOST: front.port}) as proxy,
    ):
        agent.endpoint = AwsEndpoint(
            url=f"https://{HOST}",
            wire=WireFormat.ANTHROPIC_MESSAGES,
            network=Network.of({"HTTPS_PROXY": proxy.url}, [ca.file]),
            region=account.region,
            variables=account.variables,
        )
        result = await agent.run(lambda: agent.call("/v1/messages?beta=true"))
    result.raise_for_failure()
    assert seen == [None, None]


async def test_a_google_token_that_is_rejected_is_replaced(agent, model, tmp_path):
    with GoogleTokens() as tokens, Guard(model.url, tokens.check, status=401) as vertex:
        agent.endpoint = GoogleEndpoint(
            url=vertex.url,
            wire=WireFormat.ANTHROPIC_MESSAGES,
            variables={},
            credentials_file=tokens.user_file(tmp_path / "key.json"),
        )
        (await agent.run()).raise_for_failure()
        tokens.issued[0] = "withdrawn"
        await agent.run()
        (await agent.run()).raise_for_failure()
    assert len(tokens.issued) == 2


async def test_a_missing_cloud_credential_ends_the_run_before_any_call(agent, model, tmp_path):
    agent.endpoint = GoogleEndpoint(
        url=model.url, wire=WireFormat.ANTHROPIC_MESSAGES, variables={"HOME": str(tmp_path)}
    )
    result = await agent.run(**PATIENT)
    assert (result.error_kind, model.requests) == ("authentication", [])
    assert "gcloud auth application-default login" in result.error
