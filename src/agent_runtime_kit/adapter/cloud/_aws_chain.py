"""A program that runs botocore's credential chain and prints what it finds, as JSON.

botocore reads `os.environ` throughout, passes it to `credential_process`, and logs STS's replies,
keys included. In a process of its own it has the runtime's variables, and its logs go nowhere.
"""

import json
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

# The messages of other errors can quote a secret, such as the output of `credential_process`.
_SAFE_TO_QUOTE = {
    *("ConfigParseError", "InvalidConfigError", "PartialCredentialsError", "ProfileNotFound"),
    *("SSOTokenLoadError", "TokenRetrievalError", "UnauthorizedSSOTokenError"),
    *("ConnectTimeoutError", "EndpointConnectionError", "ReadTimeoutError", "SSLError"),
    *("FileNotFoundError", "MissingDependencyException", "ModuleNotFoundError"),
}


def find(request: dict[str, Any], bundle: IO[bytes]) -> dict[str, Any]:
    from botocore.httpsession import get_cert_path
    from botocore.session import Session

    session = Session(profile=request["profile"])
    if request["ca_file"] or request["extra_ca_files"]:  # botocore takes only one file of CAs.
        usual = (
            session.get_config_variable("ca_bundle") or request["ca_file"] or get_cert_path(True)
        )
        for file in (usual, *request["extra_ca_files"]):
            bundle.write(Path(str(file)).read_bytes() + b"\n")
        session.set_config_variable("ca_bundle", bundle.name)
    found = session.get_credentials()
    if found is None:
        return {"problem": "none were found"}
    keys = found.get_frozen_credentials()
    expires = getattr(found, "_expiry_time", None)  # botocore 1.45 has no public name for it.
    return {
        "AccessKeyId": keys.access_key,
        "SecretAccessKey": keys.secret_key,
        "SessionToken": keys.token,
        "Expiration": expires and expires.isoformat(),
    }


def describe(error: Exception) -> str:
    name = type(error).__name__
    if name in _SAFE_TO_QUOTE:
        return str(error).rstrip(".")
    if operation := getattr(error, "operation_name", None):
        return f"{operation} failed with {vars(error)['response'].get('Error', {}).get('Code')}"
    provider = getattr(error, "kwargs", {}).get("provider", "the lookup")
    source = {"custom-process": "credential_process"}.get(provider, provider)
    return f"{source} failed with {name}"


def main() -> None:
    request = json.loads(sys.argv[1])
    sys.path[:] = request["path"]
    try:
        with NamedTemporaryFile(buffering=0) as bundle:
            reply = find(request, bundle)
    except Exception as error:
        reply = {"problem": describe(error)}
    print(f"\n{json.dumps(reply)}")


if __name__ == "__main__":
    main()
