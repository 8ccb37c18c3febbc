"""The key, the endpoint and the program that a task would use."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from agent_runtime_kit.adapter import (
    Endpoint,
    HttpRequest,
    HttpResponse,
    Login,
    Network,
    VendorOptions,
    cache_folder,
)

from .formats import FORMATS, Exchange
from .preset import Account, Preset
from .program import Program, find_program

_CACHES = "AGENT_RUNTIME_STARTUP_CACHE"
# The agent's commands inherit its variables. These are for the kit and the gateway alone.
_NOT_FOR_THE_AGENT = re.compile(
    r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL|_PROXY$|_URL$|^SSL_|^XDG_|^(HOME|PATH|TMPDIR)$", re.I
)


class HeldEndpoint(Endpoint):
    """A reply waits for retries, `approve` and functions. Agents give up after 4 or 5 minutes."""

    def keep_alive(self, request: HttpRequest) -> HttpResponse | None:
        try:
            return FORMATS[self.wire](request).keep_alive()
        except Exchange.MALFORMED:
            return None


@dataclass(frozen=True, kw_only=True)
class AcpLogin(Login):
    endpoint: Endpoint = field(repr=False)
    model: str | None
    program: Program | None
    startup_caches: Path


def find_login(preset: Preset, given: VendorOptions, base_url: str | None) -> AcpLogin:
    account = _account(preset, given, base_url)
    key = given.api_key or given.key(account.key_variable)
    own_url = base_url or given.variable(account.url_variable or "").strip()
    source: str | None
    if key:
        source = "api_key" if given.api_key else account.key_variable
    else:
        source = "an endpoint that takes no key" if own_url else None
    variables = " or ".join(each.key_variable for each in preset.accounts)
    network = Network.of(given.variables(), [given.variable("NODE_EXTRA_CA_CERTS")])
    program = find_program(preset, given.variable("PATH") or None)
    caches = Path(os.environ.get(_CACHES) or cache_folder() / "start-up").expanduser().resolve()
    return AcpLogin(
        source=source,
        fix=f"Set {variables}, or pass api_key. The agent's own saved login cannot be used.",
        environment={
            name: value
            for name, value in given.env.items()
            if not _NOT_FOR_THE_AGENT.search(name) and not (key and key in value)
        },
        secrets=(key,) if key else (),
        data_dir=given.data_dir or _cache(given) / preset.kind,
        private_paths=(caches,),
        startup_caches=caches,
        network=network,
        price_provider=account.provider,
        obstacle=None if isinstance(program, Program) else program,
        endpoint=HeldEndpoint(
            url=own_url or account.url,
            wire=preset.wire,
            key=key,
            network=network,
            serves_images=False,
        ),
        model=account.model,
        program=program if isinstance(program, Program) else None,
    )


def _account(preset: Preset, given: VendorOptions, base_url: str | None) -> Account:
    if given.api_key and base_url:  # The defaults of an account with a fixed endpoint fit no other.
        return next((a for a in preset.accounts if a.url_variable), preset.accounts[0])
    with_key = (a for a in preset.accounts if given.api_key or given.key(a.key_variable))
    with_url = (a for a in preset.accounts if given.variable(a.url_variable or ""))
    return next(with_key, None) or next(with_url, preset.accounts[0])


def _cache(given: VendorOptions) -> Path:
    cache = cache_folder()
    if given.env.get("XDG_CACHE_HOME") or "HOME" in given.env:
        cache = Path(given.env.get("XDG_CACHE_HOME") or given.home / ".cache", cache.name)
    return cache.absolute()
