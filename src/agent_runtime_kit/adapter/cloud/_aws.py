"""Sign requests to AWS with Signature Version 4."""

import configparser
import hashlib
import json
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from ..._concurrency.loading import load_in_thread
from ..._gateway.endpoint import Endpoint, HttpRequest
from ..._values.result import ErrorKind
from ..._values.updates import VendorError
from ._cache import cache_of
from ._commands import Command, run_command, run_refresh

_CHAIN = Path(__file__).with_name("_aws_chain.py")
_SIGNATURE_HEADERS = {"authorization", "x-amz-date", "x-amz-security-token"}


@dataclass(frozen=True)
class AwsCredentials:
    """An AWS access key. One that has no `expires` is looked up again every five minutes."""

    access_key: str = field(repr=False)
    """The key's id, as in `AWS_ACCESS_KEY_ID`."""
    secret_key: str = field(repr=False)
    """The secret that signs requests, as in `AWS_SECRET_ACCESS_KEY`."""
    session_token: str | None = field(default=None, repr=False)
    """The token that temporary credentials come with. A long-term key has none."""
    expires: datetime | None = None
    """When temporary credentials stop working. They are looked up again before that."""


@dataclass(frozen=True, kw_only=True)
class AwsEndpoint(Endpoint):
    """An endpoint that signs each attempt, in place of any signature that the binary made."""

    region: str
    """The region that the signature is for, such as `us-east-1`. `aws_region` finds it."""
    service: str = "bedrock"
    """The service's signing name in Signature Version 4."""
    profile: str | None = None
    """A profile to use even if `variables` hold keys. Without it, `AWS_PROFILE` yields to them."""
    variables: Mapping[str, str] = field(repr=False, hash=False)
    """The whole environment of the lookup: the program's own, with the runtime's `env` on top."""
    export_command: Command | None = field(default=None, repr=False)
    """It takes the place of the usual chain, and prints keys as STS or `credential_process` do."""
    refresh_command: Command | None = field(default=None, repr=False)
    """Such as `aws sso login`. It runs when there are no credentials, or AWS has rejected them."""

    async def prepare(self, request: HttpRequest) -> HttpRequest:
        """Sign the request. Raises `VendorError` if there are no usable credentials."""
        log_in = self._log_in if self.refresh_command else None
        credentials = await cache_of(self).get(self.find_credentials, log_in)
        return await load_in_thread(self._sign, request, credentials)

    def rejected(self) -> None:
        """Forget the cached credentials, so that the next call looks them up again."""
        cache_of(self).reject()

    def find_credentials(self) -> AwsCredentials:
        """Return credentials from AWS's usual chain, or raise `VendorError`.

        Override it for another source. It runs on a thread, and its result is cached.
        """
        if self.export_command:
            what = "the export command"
            printed = run_command(what, self.export_command, self.variables, _no_credentials)
            return _read_keys(what, printed)
        names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
        access_key, secret_key, token = (self.variables.get(name, "").strip() for name in names)
        if access_key and secret_key and not self.profile:  # The chain's first link.
            return AwsCredentials(access_key, secret_key, token or None)
        return self._run_chain()

    def _log_in(self) -> None:
        run_refresh(self.refresh_command or (), self.variables, _no_credentials)

    def _run_chain(self) -> AwsCredentials:
        request = {
            "path": list(map(str, sys.path)),
            "profile": self.profile,
            "ca_file": self.network.ca_file,
            "extra_ca_files": self.network.extra_ca_files,
        }
        defaults = {
            "AWS_DEFAULT_REGION": self.region,
            "HTTPS_PROXY": self.network.https_proxy,
            "NO_PROXY": self.network.no_proxy,
        }
        variables = {**{name: text for name, text in defaults.items() if text}, **self.variables}
        command = (sys.executable, "-I", str(_CHAIN), json.dumps(request))
        reply = run_command("the lookup", command, variables, _no_credentials).splitlines()[-1]
        if problem := json.loads(reply).get("problem"):
            raise _no_credentials(problem)
        return _read_keys("the lookup", reply)

    def _sign(self, request: HttpRequest, credentials: AwsCredentials) -> HttpRequest:
        import httpx2
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        keys = (credentials.access_key, credentials.secret_key, credentials.session_token or "")
        if not all(key.isascii() and key.isprintable() for key in keys):
            # The HTTP library's complaint would quote it.
            raise _no_credentials("a key holds a character that a header cannot carry")
        url = httpx2.URL(request.url)  # As it will be sent: escaped, and without a default port.
        moment = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
        headers = {k: v for k, v in request.headers.items() if k not in _SIGNATURE_HEADERS}
        headers["x-amz-date"] = moment
        if credentials.session_token:
            headers["x-amz-security-token"] = credentials.session_token
        if "x-amz-content-sha256" in headers:
            headers["x-amz-content-sha256"] = hashlib.sha256(request.body).hexdigest()

        # Only what AWS requires is signed, since a proxy may change the other headers.
        signed = {k: v for k, v in headers.items() if k.startswith("x-amz-") or k == "content-type"}
        query: Any = parse_qsl(url.query.decode(), keep_blank_values=True)
        unsigned = AWSRequest(request.method, str(url), signed, request.body, params=query)
        unsigned.context["timestamp"] = moment
        signer = SigV4Auth(Credentials(*keys[:2]), self.service, self.region)
        # These are the steps of `add_auth`, which would log the session token (botocore 1.45).
        text = signer.string_to_sign(unsigned, signer.canonical_request(unsigned))
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={signer.scope(unsigned)}, "
            f"SignedHeaders={signer.signed_headers(signer.headers_to_sign(unsigned))}, "
            f"Signature={signer.signature(text, unsigned)}"
        )
        return replace(request, url=str(url), headers=headers)


def aws_region(variables: Mapping[str, str], profile: str | None = None) -> str | None:
    """Return the region in `AWS_REGION`, `AWS_DEFAULT_REGION` or the profile. It is quick."""
    if region := variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION"):
        return region
    name = profile or variables.get("AWS_PROFILE") or "default"
    home = variables.get("HOME") or str(Path.home())
    for variable, file, sections in (
        ("AWS_SHARED_CREDENTIALS_FILE", "credentials", [name]),
        ("AWS_CONFIG_FILE", "config", [f"profile {name}", name]),
    ):
        path = variables.get(variable) or f"~/.aws/{file}"
        config = configparser.RawConfigParser(strict=False)
        with suppress(configparser.Error, UnicodeError):
            config.read(home + path[1:] if path.startswith("~/") else path, encoding="utf-8")
            for section in sections:
                if region := config.get(section, "region", fallback=None):
                    return region
    return None


def _read_keys(what: str, printed: bytes) -> AwsCredentials:
    with suppress(ValueError, TypeError):
        match json.loads(printed):
            case {"Credentials": {**keys}} | {**keys}:
                access_key, secret_key = keys.get("AccessKeyId"), keys.get("SecretAccessKey")
                if isinstance(access_key, str) and isinstance(secret_key, str):
                    ends = keys.get("Expiration")
                    expires = datetime.fromisoformat(str(ends)) if ends else None
                    token = str(keys.get("SessionToken") or "") or None
                    return AwsCredentials(access_key, secret_key, token, expires)
    raise _no_credentials(f"{what} did not print JSON with AccessKeyId and SecretAccessKey")


def _no_credentials(problem: str) -> VendorError:
    return VendorError(
        ErrorKind.AUTHENTICATION,
        f"There are no usable AWS credentials: {problem}. Run `aws sso login` or `aws configure`, "
        "or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
    )
