"""Add a bearer token from Google's application default credentials."""

import json
import re
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ..._gateway.endpoint import Endpoint, HttpRequest
from ..._gateway.network import Network
from ..._import_lock import import_lock
from ..._values.result import ErrorKind
from ..._values.updates import VendorError
from ._cache import cache_of
from ._commands import Command, run_refresh

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_METADATA_HOST = "metadata.google.internal"
_METADATA_PATH = "/computeMetadata/v1/instance/service-accounts/default/token"
_PRODUCT_NAME = Path("/sys/class/dmi/id/product_name")
# The machines of Cloud Run, Cloud Functions and App Engine do not show the product's name.
_CLOUD_VARIABLES = ("GCE_METADATA_HOST", "K_CONFIGURATION", "CLOUD_RUN_JOB", "GAE_APPLICATION")
_TIMEOUTS = {"connect": 4.0, "read": 30.0, "write": 30.0, "pool": None}


@dataclass(frozen=True)
class _Token:
    text: str = field(repr=False)
    expires: datetime | None
    quota_project: str | None = None


@dataclass(frozen=True, kw_only=True)
class GoogleEndpoint(Endpoint):
    """An endpoint that adds an access token, which it fetches through its own `network`."""

    variables: Mapping[str, str] = field(repr=False, hash=False)
    """The program's variables, with the runtime's `env` on top."""
    credentials_file: str | Path | None = None
    """By default, the one that `google_credentials_file` finds."""
    on_google_cloud: bool = False
    """Ask the metadata server if there is no file. See `runs_on_google_cloud`."""
    refresh_command: Command | None = field(default=None, repr=False)
    """Such as `gcloud auth application-default login`. It runs when there is no token."""

    async def prepare(self, request: HttpRequest) -> HttpRequest:
        """Add the access token and the quota project. Raises `VendorError` if there is no token."""
        log_in = self._log_in if self.refresh_command else None
        token = await cache_of(self).get(self._find_token, log_in)
        headers = {**request.headers, "authorization": f"Bearer {token.text}"}
        headers.pop("x-goog-api-key", None)  # The binary's dummy, which Google would prefer.
        if project := self.variables.get("GOOGLE_CLOUD_QUOTA_PROJECT") or token.quota_project:
            headers["x-goog-user-project"] = project
        return replace(request, headers=headers)

    def rejected(self) -> None:
        """Forget the cached token, so that the next call fetches a new one."""
        cache_of(self).reject()

    def _log_in(self) -> None:
        run_refresh(self.refresh_command or (), self.variables, _no_credentials)

    def _find_token(self) -> _Token:
        file = self.credentials_file or google_credentials_file(self.variables)
        if not file and not self.on_google_cloud:
            raise _no_credentials("none were found")
        try:
            return self._token_of_file(Path(file)) if file else self._token_of_machine()
        except Exception as error:
            source = file or "the metadata server"
            raise _no_credentials(f"{source} gave no token ({_cause_of(error)})") from None

    def _token_of_file(self, file: Path) -> _Token:
        info = json.loads(file.read_bytes())
        credentials = _load(info)
        credentials.refresh(_Transport(self.network))
        expires = credentials.expiry and credentials.expiry.replace(tzinfo=UTC)
        return _Token(credentials.token, expires, info.get("quota_project_id"))

    def _token_of_machine(self) -> _Token:
        # google-auth takes the server's address from `os.environ`, once, when it is imported.
        host = self.variables.get("GCE_METADATA_HOST") or _METADATA_HOST
        headers = {"metadata-flavor": "Google"}
        response = _Transport(Network())(f"http://{host}{_METADATA_PATH}", headers=headers)
        if response.status != 200:
            raise _Fault(f"HTTP {response.status}")
        reply = json.loads(response.data)
        expires = datetime.now(UTC) + timedelta(seconds=reply["expires_in"])
        return _Token(reply["access_token"], expires)


def google_credentials_file(variables: Mapping[str, str]) -> Path | None:
    """Return the file in `GOOGLE_APPLICATION_CREDENTIALS`, else gcloud's if that exists."""
    if named := variables.get("GOOGLE_APPLICATION_CREDENTIALS"):
        return Path(named)
    home = Path(variables.get("HOME") or Path.home())
    folder = Path(variables.get("CLOUDSDK_CONFIG") or home / ".config" / "gcloud")
    with suppress(OSError):
        if (file := folder / "application_default_credentials.json").is_file():
            return file
    return None


def google_project(variables: Mapping[str, str]) -> str | None:
    """Return the project that the variables name, or else the credentials file."""
    if named := variables.get("GCLOUD_PROJECT") or variables.get("GOOGLE_CLOUD_PROJECT"):
        return named
    with suppress(OSError, ValueError, AttributeError):
        if file := google_credentials_file(variables):
            info = json.loads(file.read_bytes())
            return str(info.get("project_id") or info.get("quota_project_id") or "") or None
    return None


def runs_on_google_cloud(variables: Mapping[str, str]) -> bool:
    """Tell, without the network, whether this machine has Google's metadata server."""
    if any(map(variables.get, _CLOUD_VARIABLES)):
        return True
    with suppress(OSError):
        return _PRODUCT_NAME.read_text().startswith("Google")
    return False


@import_lock()
def _load(info: dict[str, Any]) -> Any:
    """google-auth's general loader is deprecated, and reaches the network by its own means."""
    from google.auth import (
        aws,
        external_account_authorized_user,
        identity_pool,
        impersonated_credentials,
        pluggable,
    )
    from google.oauth2 import credentials, service_account

    kind: Any
    match info:
        case {"type": "authorized_user"}:
            kind = credentials.Credentials
            user = kind.from_authorized_user_info(info)
            # google-auth 2.63 heeds token_uri in every other type of file, but not in this one.
            return user.with_token_uri(info["token_uri"]) if info.get("token_uri") else user
        case {"type": "service_account"}:
            kind = service_account.Credentials
            return kind.from_service_account_info(info, scopes=_SCOPES)
        case {"type": "impersonated_service_account"}:
            kind = impersonated_credentials.Credentials
            return kind.from_impersonated_service_account_info(info, scopes=_SCOPES)
        case {"type": "external_account_authorized_user"}:
            kind = external_account_authorized_user.Credentials
            return kind.from_info(info)
        case {"type": "external_account", "credential_source": {"environment_id": _}}:
            kind = aws.Credentials
        case {"type": "external_account", "credential_source": {"executable": _}}:
            kind = pluggable.Credentials
        case {"type": "external_account"}:
            kind = identity_pool.Credentials
        case _:
            raise _Fault("it is not a known type of credentials file")
    return kind.from_info(info, scopes=_SCOPES)


@dataclass(frozen=True)
class _Transport:
    """What google-auth sends its requests with. Unlike its own, this one logs no body."""

    network: Network

    def __call__(
        self,
        url: str,
        method: str = "GET",
        body: bytes | str | None = None,
        headers: Mapping[str, str] | None = None,
        **unused: object,
    ) -> SimpleNamespace:
        import httpx2

        proxy, context = self.network.proxy_for(url), self.network.ssl_context()
        to_proxy = self.network.ssl_context() if proxy and proxy.startswith("https:") else None
        through = httpx2.Proxy(proxy, ssl_context=to_proxy) if proxy else None
        request = httpx2.Request(
            method, url, content=body, headers=headers, extensions={"timeout": _TIMEOUTS}
        )
        try:
            with (
                httpx2.HTTPTransport(verify=context, proxy=through) as transport,
                closing(transport.handle_request(request)) as response,
            ):
                data = response.read()
        except (httpx2.NetworkError, httpx2.ProxyError, httpx2.TimeoutException) as error:
            cause = str(error) or type(error).__name__
            raise _Fault(f"{request.url.host} could not be reached: {cause}") from None
        return SimpleNamespace(status=response.status_code, headers=response.headers, data=data)


class _Fault(Exception):
    """Its message holds no secret."""


def _cause_of(error: Exception) -> str:
    """google-auth's messages can quote a key file or a server's whole reply."""
    if isinstance(error, _Fault | OSError | ImportError):
        return str(error)
    oauth_code = re.search(r"\b(invalid|unauthorized|access)_(?!token)[a-z]{4,10}\b", str(error))
    return oauth_code[0] if oauth_code else type(error).__name__


def _no_credentials(problem: str) -> VendorError:
    return VendorError(
        ErrorKind.AUTHENTICATION,
        f"There are no usable Google credentials: {problem}. Run `gcloud auth application-default "
        "login`, or name a key file in GOOGLE_APPLICATION_CREDENTIALS.",
    )
