"""How an endpoint is reached: through which proxy, and trusting which certificates."""

import ssl
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from typing import Self
from urllib.parse import urlsplit

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True, kw_only=True)
class Network:
    """A vendor's proxy and certificate settings, which the gateway applies in its place."""

    http_proxy: str | None = field(default=None, repr=False)
    """The proxy for `http://` addresses, or None to connect directly."""
    https_proxy: str | None = field(default=None, repr=False)
    """The proxy for `https://` addresses, or None to connect directly."""
    no_proxy: str = ""
    """Domains, `host:port` entries, addresses and ranges to reach directly, as in `NO_PROXY`."""
    ca_file: str | None = None
    """A PEM file of certificates to trust in place of the system's, as in `SSL_CERT_FILE`."""
    ca_folder: str | None = None
    """A folder of certificates to trust in place of the system's, as in `SSL_CERT_DIR`."""
    extra_ca_files: tuple[str, ...] = ()
    """PEM files of certificates to trust in addition to the others."""
    client_certificate: tuple[str, str | None, str | None] | None = field(default=None, repr=False)
    """The certificate's file, its key's file, and the key's passphrase."""

    @classmethod
    def of(
        cls,
        variables: Mapping[str, str],
        extra_ca_files: Iterable[str | None] = (),
        client_certificate: tuple[str, str | None, str | None] | None = None,
    ) -> Self:
        """Read the usual variables for proxies, and `SSL_CERT_FILE` and `SSL_CERT_DIR`."""
        fallback = _either_case(variables, "all_proxy")
        return cls(
            http_proxy=_either_case(variables, "http_proxy") or fallback,
            https_proxy=_either_case(variables, "https_proxy") or fallback,
            no_proxy=_either_case(variables, "no_proxy") or "",
            ca_file=variables.get("SSL_CERT_FILE") or None,
            ca_folder=variables.get("SSL_CERT_DIR") or None,
            extra_ca_files=tuple(filter(None, extra_ca_files)),
            client_certificate=client_certificate,
        )

    def proxy_for(self, url: str) -> str | None:
        """Return the URL of the proxy for an address, or None if it is reached directly."""
        target = urlsplit(url)
        proxy = self.https_proxy if target.scheme == "https" else self.http_proxy
        port = target.port or (443 if target.scheme == "https" else 80)
        entries = self.no_proxy.lower().replace(",", " ").split()
        if not proxy or any(_names(entry, target.hostname or "", port) for entry in entries):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def ssl_context(self) -> ssl.SSLContext:
        """Build the TLS settings.

        It blocks, and raises `OSError` for a file that it cannot load.
        """
        if self.ca_file or self.ca_folder:
            with _naming(self.ca_file or self.ca_folder):
                context = ssl.create_default_context(cafile=self.ca_file, capath=self.ca_folder)
        else:
            import certifi

            # The binaries bring Mozilla's list, so they also work on a system that has none.
            context = ssl.create_default_context()
            context.load_verify_locations(certifi.where())
        # Python 3.13 would refuse the CAs of many companies' proxies, which the binaries accept.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        for file in self.extra_ca_files:
            with _naming(file):
                context.load_verify_locations(file)
        if self.client_certificate:
            certificate, key, passphrase = self.client_certificate
            # With no passphrase at all, OpenSSL would ask for one on the terminal.
            with _naming(" or ".join(filter(None, (certificate, key)))):
                context.load_cert_chain(certificate, key, passphrase or "")
        return context


def direct_to_gateway(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that keep a binary from sending its calls of the gateway to a proxy."""
    given = _either_case(variables, "no_proxy") or ""
    direct = given if given == "*" else ",".join(filter(None, (given, LOOPBACK)))
    return dict.fromkeys(("NO_PROXY", "no_proxy"), direct)


@contextmanager
def _naming(file: str | None) -> Iterator[None]:
    """OpenSSL's errors do not say which file they are about."""
    try:
        yield
    except OSError as error:
        raise OSError(f"{file} cannot be loaded: {error}") from error


def _either_case(variables: Mapping[str, str], name: str) -> str | None:
    return variables.get(name) or variables.get(name.upper()) or None


def _names(entry: str, host: str, port: int) -> bool:
    """Tell whether an entry of NO_PROXY covers a host: as a domain, an address or a range."""
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    domain = entry.removesuffix(f":{port}").lstrip("*.")
    return entry == "*" or host == domain.strip("[]") or host.endswith(f".{domain}")
