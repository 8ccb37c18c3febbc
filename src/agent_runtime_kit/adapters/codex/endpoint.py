"""A provider of Codex's as the gateway's endpoint, and the settings that aim a thread at that."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agent_runtime_kit import adapter
from agent_runtime_kit.adapter import Endpoint, HttpRequest, HttpResponse, LoginProblem, Route
from agent_runtime_kit.adapter.cloud import AwsEndpoint, aws_region

Provider = Mapping[str, Any]
"""A table of `model_providers`."""

_BEDROCK_HOSTS = {
    "amazon-bedrock": "bedrock-mantle.{}.api.aws",
    "amazon-bedrock-runtime": "bedrock-runtime.{}.amazonaws.com",
}
CLOUDS = (*_BEDROCK_HOSTS, "gcp")
LOCAL_PORTS = {"ollama": "11434", "lmstudio": "1234"}
_AZURE = r"(openai|cognitiveservices|aoai)\.azure\.|azure(-api|fd)\.|windows\.net/openai"
_OPENAI = {
    "name": "OpenAI",
    "requires_openai_auth": True,
    "supports_standalone_web_search": True,
    "env_http_headers": {
        "OpenAI-Organization": "OPENAI_ORGANIZATION",
        "OpenAI-Project": "OPENAI_PROJECT",
    },
}
# The gateway retries, and carries no WebSocket.
_ONE_ATTEMPT = {"request_max_retries": 0, "stream_max_retries": 0, "supports_websockets": False}
_COMPACTION = '"request_kind":"compaction"'
_EVENT_STREAM = [(b"content-type", b"text/event-stream")]
_TOO_LONG = b'{"type":"response.failed","response":{"error":{"code":"context_length_exceeded"}}}'
# Codex knows an overflow only as OpenAI reports it.
_OVERFLOW = HttpResponse(200, _EVENT_STREAM, b"data: %b\n\n" % _TOO_LONG)


class _CodexEndpoint(Endpoint):
    def is_main(self, request: HttpRequest) -> bool:
        metadata = request.headers.get("x-codex-turn-metadata", "")
        return not ("x-openai-subagent" in request.headers or _COMPACTION in metadata)


@dataclass(frozen=True, kw_only=True)
class _SignedEndpoint(_CodexEndpoint, AwsEndpoint):
    pass


def find_provider(name: str, config: Mapping[str, Any], variables: Mapping[str, str]) -> Provider:
    """Return a provider with what Codex 0.173 would fill in for it."""
    table = config.get("model_providers", {}).get(name, {})
    if name == "openai":
        return {**_OPENAI, "base_url": config.get("openai_base_url")}
    if name in LOCAL_PORTS:
        local = f"http://localhost:{variables.get('CODEX_OSS_PORT') or LOCAL_PORTS[name]}/v1"
        return {"name": "gpt-oss", "base_url": variables.get("CODEX_OSS_BASE_URL") or local}
    if name in _BEDROCK_HOSTS:
        return _bedrock(name, table, variables)
    if name == "gcp":
        project = table.get("project_id") or variables.get("GOOGLE_CLOUD_PROJECT")
        location = table.get("location") or variables.get("GOOGLE_CLOUD_LOCATION") or "global"
        if not (project or "base_url" in table):
            raise LoginProblem("Set model_providers.gcp.project_id, or GOOGLE_CLOUD_PROJECT.")
        path = f"v1/projects/{project}/locations/{location}/publishers/openai/v1"
        return {"base_url": f"https://aiplatform.googleapis.com/{path}", **table}
    if not table:
        raise LoginProblem(f"Codex's config.toml has no [model_providers.{name}]. Add it.")
    # Codex would tell Azure by its address, which it no longer sees.
    return {**table, "name": "Azure"} if re.search(_AZURE, table.get("base_url", "")) else table


def _bedrock(name: str, table: Provider, variables: Mapping[str, str]) -> Provider:
    aws = table.get("aws", {})
    region = aws.get("region") or aws_region(variables, aws.get("profile"))
    if not (region or ("base_url" in table and "auth" in table)):
        raise LoginProblem(f"Set model_providers.{name}.aws.region in config.toml, or AWS_REGION.")
    url = f"https://{_BEDROCK_HOSTS[name].format(region)}/openai/v1"
    provider = {"base_url": url, **table}
    if "auth" in table:
        return provider
    has_own_login = "profile" in aws or "credential_export" in aws
    if variables.get("AWS_BEARER_TOKEN_BEDROCK", "").strip() and not has_own_login:
        provider["env_key"] = "AWS_BEARER_TOKEN_BEDROCK"
    return {**provider, "aws": {**aws, "region": region}}


def endpoint_of(
    name: str, provider: Provider, key: str | None, variables: Mapping[str, str]
) -> Endpoint:
    common: dict[str, Any] = {
        "url": provider.get("base_url") or "https://api.openai.com/v1",
        "wire": adapter.WireFormat.OPENAI_RESPONSES,
        "network": adapter.Network.of(variables, [variables.get("CODEX_CA_CERTIFICATE")]),
        "side_paths": "/models|/alpha/search",
        "overflow_reply": _OVERFLOW,
    }
    if key or not (aws := provider.get("aws")):
        return _CodexEndpoint(**common, key=key)
    export, refresh = aws.get("credential_export"), aws.get("auth_refresh")
    return _SignedEndpoint(
        **common,
        region=aws.get("region") or aws_region(variables) or "",
        service="bedrock" if name.endswith("runtime") else "bedrock-mantle",
        profile=aws.get("profile"),
        variables=variables,
        export_command=export and (export["command"], *export.get("args", ())),
        refresh_command=refresh and (refresh["command"], *refresh.get("args", ())),
    )


def masked(table: Mapping[str, Any], route: Route) -> dict[str, Any]:
    """Return variables or settings with the dummy wherever the key was."""
    key, dummy = route.endpoint.key, route.key
    return {name: dummy if str(value).strip() == key else value for name, value in table.items()}


def routed(
    name: str, provider: Provider, route: Route, headers: Mapping[str, str]
) -> tuple[str, Provider]:
    """Return the id and the table of a thread's provider, which calls the gateway."""
    table = masked(provider, route) | {"base_url": route.url}
    table["http_headers"] = masked({**headers, **provider.get("http_headers", {})}, route)
    if name in CLOUDS:
        # Codex 0.173 shapes a cloud's requests by this id, and takes few settings under it.
        return name, {setting: value for setting, value in table.items() if setting != "env_key"}
    # Its other built-in providers take no settings at all, so a copy stands in.
    return "agent-runtime-kit" if name in ("openai", *LOCAL_PORTS) else name, table | _ONE_ATTEMPT
