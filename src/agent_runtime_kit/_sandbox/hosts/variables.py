"""The variables that send a command's requests to the proxy."""

from collections.abc import Mapping

CA_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT"),
    *("GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"),
)
"""Each names a file or folder of certificates to trust."""
_CA_SWITCHES = ("UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "NODE_USE_SYSTEM_CA")
_OWN_SERVERS = "localhost,.localhost,127.0.0.1,127.0.0.0/8,0.0.0.0,::1"


def proxy_variables(port: int, callers: Mapping[str, str]) -> dict[str, str]:
    proxy = f"http://127.0.0.1:{port}"
    usual = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": _OWN_SERVERS}
    # Not JAVA_TOOL_OPTIONS, which makes every Java program print a notice.
    java = " ".join(
        f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"
        for scheme in ("http", "https")
    )
    return {
        **{name: callers[name] for name in (*CA_VARIABLES, *_CA_SWITCHES) if name in callers},
        **usual,
        **{name.upper(): value for name, value in usual.items()},
        "NODE_USE_ENV_PROXY": "1",
        # These outrank a proxy in the user's settings files, which is out of reach inside.
        "npm_config_proxy": proxy,
        "npm_config_https_proxy": proxy,
        "npm_config_noproxy": _OWN_SERVERS,
        "CARGO_HTTP_PROXY": proxy,
        "GRADLE_OPTS": java,
        # Maven 3.9 and 4 each have a switch without which they ignore Java's settings.
        "MAVEN_OPTS": f"{java} -Daether.connector.http.useSystemProperties=true"
        " -Daether.transport.apache.useSystemProperties=true",
    }
