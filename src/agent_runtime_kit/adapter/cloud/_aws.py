"""Sign requests to AWS with Signature Version 4."""

import hashlib
import json
import subprocess
import sys
from collections.abc import Mapping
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

_CHAIN = Path(__file__).with_name("_aws_chain.py")
_SECONDS_FOR_THE_CHAIN = 120  # A `credential_process` may wait for its user.
_SIGNATURE_HEADERS = {"authorization", "x-amz-date", "x-amz-security-token"}


@dataclass(frozen=True)
class AwsCredentials:
    """An AWS access key. One that has no `expires` is looked up again every five minutes."""

    access_key: str = field(repr=False)
    secret_key: str = field(repr=False)
    session_token: str | None = field(default=None, repr=False)
    expires: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class AwsEndpoint(Endpoint):
    """An endpoint that signs each attempt, in place of any signature that the binary made."""

    region: str
    service: str = "bedrock"
    profile: str | None = None
    """A profile to use even if `variables` hold keys. Without it, `AWS_PROFILE` yields to them."""
    variables: Mapping[str, str] = field(repr=False, hash=False)
    """The whole environment of the lookup: the program's own, with the runtime's `env` on top."""

    async def prepare(self, request: HttpRequest) -> HttpRequest:
        credentials = await cache_of(self).get(self.find_credentials)
        return await load_in_thread(self._sign, request, credentials)

    def rejected(self) -> None:
        cache_of(self).forget()

    def find_credentials(self) -> AwsCredentials:
        """Return credentials from AWS's usual chain, or raise `VendorError`.

        Override it for another source. It runs on a thread, and its result is cached.
        """
        names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
        access_key, secret_key, token = (self.variables.get(name, "").strip() for name in names)
        if access_key and secret_key and not self.profile:  # The chain's first link.
            return AwsCredentials(access_key, secret_key, token or None)
        return self._run_chain()

    def _run_chain(self) -> AwsCredentials:
        seconds, network = _SECONDS_FOR_THE_CHAIN, self.network
        request = {
            "path": list(map(str, sys.path)),
            "seconds": seconds,
            "profile": self.profile,
            "ca_file": network.ca_file,
            "extra_ca_files": network.extra_ca_files,
        }
        defaults = {
            "AWS_DEFAULT_REGION": self.region,
            "HTTPS_PROXY": network.https_proxy,
            "NO_PROXY": network.no_proxy,
        }
        try:
            output = subprocess.run(
                [sys.executable, "-I", _CHAIN, json.dumps(request)],
                env={**{name: text for name, text in defaults.items() if text}, **self.variables},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                start_new_session=True,
                timeout=seconds + 5,
                check=True,
            ).stdout
        except OSError as error:
            raise _no_credentials(f"the lookup could not start ({error})") from None
        except subprocess.SubprocessError:
            raise _no_credentials(f"the lookup gave no answer within {seconds} s") from None
        reply = json.loads(output.splitlines()[-1])
        if "problem" in reply:
            raise _no_credentials(reply["problem"])
        access_key, secret_key, token = reply["keys"]
        expires = datetime.fromtimestamp(reply["expires"], UTC) if reply["expires"] else None
        return AwsCredentials(access_key, secret_key, token, expires)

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


def _no_credentials(problem: str) -> VendorError:
    return VendorError(
        ErrorKind.AUTHENTICATION,
        f"There are no usable AWS credentials: {problem}. Run `aws sso login` or `aws configure`, "
        "or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
    )
