"""Where the gateway sends each login's model calls: the addresses that the harness would use."""

from pathlib import Path

from agent_runtime_kit.adapter import Endpoint, HttpRequest, Network, VendorOptions, WireFormat
from agent_runtime_kit.adapter.cloud import GoogleEndpoint, runs_on_google_cloud

from .wire import read_request

GEMINI_URL = "GOOGLE_GEMINI_BASE_URL"
VERTEX_URL = "GOOGLE_VERTEX_BASE_URL"


class _KeyEndpoint(Endpoint):
    def is_main(self, request: HttpRequest) -> bool:
        return (asked := read_request(request)) is not None and asked.is_main


class _ProjectEndpoint(_KeyEndpoint, GoogleEndpoint):
    pass


def key_endpoint(given: VendorOptions, key: str | None, *, vertex: bool) -> Endpoint:
    gemini = given.variable(GEMINI_URL) or "https://generativelanguage.googleapis.com"
    url = _vertex_url(given, "global") if vertex else gemini.rstrip("/")
    return _KeyEndpoint(
        url=url, wire=WireFormat.GEMINI, key=key, network=Network.of(given.variables())
    )


def project_endpoint(given: VendorOptions, location: str, credentials: Path | None) -> Endpoint:
    variables = given.variables()
    return _ProjectEndpoint(
        url=_vertex_url(given, location),
        wire=WireFormat.GEMINI,
        network=Network.of(variables),
        variables=variables,
        credentials_file=credentials,
        on_google_cloud=runs_on_google_cloud(variables),
    )


def _vertex_url(given: VendorOptions, location: str) -> str:
    if custom := given.variable(VERTEX_URL):
        return custom.rstrip("/")
    if location in ("us", "eu"):  # These span several regions.
        return f"https://aiplatform.{location}.rep.googleapis.com"
    prefix = "" if location == "global" else f"{location}-"
    return f"https://{prefix}aiplatform.googleapis.com"
