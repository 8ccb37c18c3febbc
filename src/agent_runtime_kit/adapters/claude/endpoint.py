"""Where each of Claude's providers is, and what the gateway does there in the binary's place."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import Template
from typing import Any

from agent_runtime_kit.adapter import (
    Endpoint,
    HttpRequest,
    LoginProblem,
    Network,
    WireFormat,
)
from agent_runtime_kit.adapter.cloud import (
    AwsEndpoint,
    CommandEndpoint,
    GoogleEndpoint,
    aws_region,
    google_project,
    runs_on_google_cloud,
)

from .workarounds import HINT_HEADERS, is_main_call

API_KEY, AUTH_TOKEN = "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"


@dataclass(frozen=True)
class Provider:
    url_variable: str
    url: str
    """The default, with the names of variables in it."""
    keys: tuple[str, ...] = ()
    """The variables that may hold a plain key, in the binary's order of preference."""
    prices: str = "anthropic"
    aws_service: str | None = None


ANTHROPIC = Provider("ANTHROPIC_BASE_URL", "https://api.anthropic.com", (AUTH_TOKEN, API_KEY))
# By the name in CLAUDE_CODE_USE_*, in the binary's order of preference.
PROVIDERS = {
    "GATEWAY": Provider("ANTHROPIC_BASE_URL", "$ANTHROPIC_BASE_URL", (AUTH_TOKEN,)),
    "BEDROCK": Provider(
        "ANTHROPIC_BEDROCK_BASE_URL",
        "https://bedrock-runtime.$AWS_REGION.amazonaws.com",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        prices="aws",
        aws_service="bedrock",
    ),
    "FOUNDRY": Provider(
        "ANTHROPIC_FOUNDRY_BASE_URL",
        "https://$ANTHROPIC_FOUNDRY_RESOURCE.services.ai.azure.com/anthropic",
        ("ANTHROPIC_FOUNDRY_AUTH_TOKEN", "ANTHROPIC_FOUNDRY_API_KEY"),
    ),
    "ANTHROPIC_AWS": Provider(
        "ANTHROPIC_AWS_BASE_URL",
        "https://aws-external-anthropic.$AWS_REGION.api.aws",
        ("ANTHROPIC_AWS_API_KEY",),
        aws_service="aws-external-anthropic",
    ),
    "ANTHROPIC_GOOGLE_CLOUD": Provider(
        "ANTHROPIC_GOOGLE_CLOUD_BASE_URL",
        "https://claude.googleapis.com/v1/projects/$ANTHROPIC_GOOGLE_CLOUD_PROJECT/locations/"
        "$ANTHROPIC_GOOGLE_CLOUD_LOCATION/workspaces/$ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID/invoke",
    ),
    "MANTLE": Provider(
        "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
        "https://bedrock-mantle.$AWS_REGION.api.aws/anthropic",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        prices="aws",
        aws_service="bedrock-mantle",
    ),
    "VERTEX": Provider(
        "ANTHROPIC_VERTEX_BASE_URL", "https://aiplatform.googleapis.com/v1", prices="google"
    ),
}
_AZ = "az account get-access-token --output json --resource https://cognitiveservices.azure.com"
_SIDE_PATHS = r"/v1/oauth/token|.*/count[-_]tokens(:rawPredict)?"


@dataclass(frozen=True, kw_only=True)
class ClaudeEndpoint(Endpoint):
    api_key: str | None = field(default=None, repr=False)
    """For `x-api-key`, which the binary sends beside a bearer token if it has both."""
    keeps_hints: bool
    signer: Endpoint | None = None
    """It adds a credential that is no plain key."""
    mantle: "ClaudeEndpoint | None" = None
    """Beside Bedrock, the binary calls Mantle for the models that are named in Mantle's form."""

    def is_main(self, request: HttpRequest) -> bool:
        return is_main_call(request.headers)

    async def prepare(self, request: HttpRequest) -> HttpRequest:
        path = request.url.removeprefix(self.url)
        if self.mantle and path.startswith("/v1/"):
            return await self.mantle.prepare(replace(request, url=self.mantle.url + path))
        if self.url == PROVIDERS["VERTEX"].url:
            request = replace(request, url=_vertex_url(path))
        headers = {
            name: value
            for name, value in request.headers.items()
            if self.keeps_hints or not HINT_HEADERS.fullmatch(name)
        }
        if self.api_key and "x-api-key" in headers:
            headers["x-api-key"] = self.api_key
        if isinstance(self.signer, AwsEndpoint):
            headers["x-amz-content-sha256"] = ""  # The binary sends it, so the signer fills it in.
        request = replace(request, headers=headers)
        return await self.signer.prepare(request) if self.signer else request

    def rejected(self) -> None:
        if self.signer:
            self.signer.rejected()
        if self.mantle:
            self.mantle.rejected()


def is_on(variables: Mapping[str, str], name: str) -> bool:
    return variables.get(name, "").strip().lower() in ("1", "true", "yes", "on")


def make_endpoint(
    name: str, variables: Mapping[str, str], commands: Mapping[str, str]
) -> tuple[ClaudeEndpoint, dict[str, str]]:
    """Return a provider's endpoint, and the binary's variables with `{url}` and `{key}` in them."""
    provider, skip_auth = PROVIDERS.get(name, ANTHROPIC), f"CLAUDE_CODE_SKIP_{name}_AUTH"
    # A user who skips a cloud's login has a gateway of their own, which takes Anthropic's keys.
    usable = provider.keys + ((AUTH_TOKEN, API_KEY) if is_on(variables, skip_auth) else ())
    keys = {key: variables[key] for key in usable if variables.get(key)}
    known = {variable: value for variable, value in variables.items() if value}
    known.setdefault("ANTHROPIC_GOOGLE_CLOUD_LOCATION", "global")
    if provider.aws_service:
        known["AWS_REGION"] = aws_region(variables) or "us-east-1"
    try:
        url = (known.get(provider.url_variable) or Template(provider.url).substitute(known)).strip()
    except KeyError as missing:
        raise LoginProblem(f"CLAUDE_CODE_USE_{name} needs {missing.args[0]}. Set it.") from None
    url, wire, network = url.rstrip("/"), WireFormat.ANTHROPIC_MESSAGES, _network(known)

    routing = {provider.url_variable: "{url}", **dict.fromkeys(keys, "{key}")}
    if name == "FOUNDRY":
        routing["ANTHROPIC_FOUNDRY_RESOURCE"] = ""  # The binary refuses it beside a base URL.
    signer: Endpoint | None = None
    mantle, logs_in = None, not keys and not is_on(variables, skip_auth)
    common: dict[str, Any] = {"url": url, "wire": wire, "network": network, "variables": variables}
    # The binary does not see the user's files and programs, so the gateway logs in for it.
    if provider.aws_service and not (keys and name == "ANTHROPIC_AWS"):  # It would drop the key.
        routing[skip_auth] = "1"
    if logs_in and provider.aws_service:
        routing |= {"AWS_SECRET_ACCESS_KEY": "", "AWS_SESSION_TOKEN": ""}
        signer = AwsEndpoint(
            **common,
            region=known["AWS_REGION"],
            service=provider.aws_service,
            refresh_command=commands.get("awsAuthRefresh"),
            export_command=commands.get("awsCredentialExport"),
        )
    elif logs_in and name in ("VERTEX", "ANTHROPIC_GOOGLE_CLOUD"):
        project = known.get("ANTHROPIC_VERTEX_PROJECT_ID") or google_project(variables) or ""
        routing |= {skip_auth: "1", "ANTHROPIC_VERTEX_PROJECT_ID": project}
        signer = GoogleEndpoint(
            **common,
            on_google_cloud=runs_on_google_cloud(variables),
            refresh_command=commands.get("gcpAuthRefresh"),
        )
    elif logs_in and name == "FOUNDRY" and _logs_in_with_az(known):
        routing["ANTHROPIC_FOUNDRY_AUTH_TOKEN"] = CommandEndpoint.DUMMY
        signer = CommandEndpoint(**common, name="az", command=_AZ, json_field="accessToken")
    elif helper := commands.get("apiKeyHelper"):
        milliseconds = known.get("CLAUDE_CODE_API_KEY_HELPER_TTL_MS", "")
        lifetime = int(milliseconds) / 1000 if milliseconds.isdecimal() else 300
        signer = CommandEndpoint(**common, name="apiKeyHelper", command=helper, lifetime=lifetime)
    if name == "BEDROCK" and is_on(variables, "CLAUDE_CODE_USE_MANTLE"):
        mantle, more = make_endpoint("MANTLE", variables, commands)
        routing |= more
    endpoint = ClaudeEndpoint(
        url=url,
        wire=wire,
        network=network,
        side_paths=_SIDE_PATHS,
        key=next(iter(keys.values()), None),
        api_key=keys.get(API_KEY),
        keeps_hints=url == ANTHROPIC.url or is_on(variables, "CLAUDE_CODE_GATEWAY_HINT_HEADERS"),
        signer=signer,
        mantle=mantle,
    )
    return endpoint, routing


def _logs_in_with_az(variables: Mapping[str, str]) -> bool:
    """The binary itself logs in with an application's or a machine's identity."""
    home = variables.get("AZURE_CONFIG_DIR") or Path(variables.get("HOME", "/"), ".azure")
    others = variables.keys() & {"AZURE_CLIENT_ID", "IDENTITY_ENDPOINT", "MSI_ENDPOINT"}
    return not others and Path(home, "azureProfile.json").is_file()


def _network(variables: Mapping[str, str]) -> Network:
    certificate, key, passphrase = (
        variables.get(f"CLAUDE_CODE_CLIENT_{part}") for part in ("CERT", "KEY", "KEY_PASSPHRASE")
    )
    client = (certificate, key, passphrase) if certificate else None
    return Network.of(variables, [variables.get("NODE_EXTRA_CA_CERTS")], client)


def _vertex_url(path: str) -> str:
    """Each model can have a region of its own, and each region has its host."""
    region = found[1] if (found := re.search("/locations/([a-z0-9-]+)/", path)) else "global"
    hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    return f"https://{hosts.get(region, f'{region}-aiplatform')}.googleapis.com/v1{path}"
