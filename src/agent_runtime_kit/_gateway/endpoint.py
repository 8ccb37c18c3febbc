"""Where a vendor's model calls go, and with which credential."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .network import Network
from .wires import WireFormat


@dataclass(frozen=True, kw_only=True)
class HttpRequest:
    method: str
    url: str
    headers: Mapping[str, str] = field(repr=False)
    """With names in lower case."""
    body: bytes = field(repr=False)


@dataclass(frozen=True)
class HttpResponse:
    status: int
    headers: Sequence[tuple[bytes, bytes]]
    body: bytes = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """A model's API. Subclass it to tell calls apart, or to add a credential to each."""

    url: str
    """The base URL. The gateway forwards to paths below it, and nowhere else."""
    wire: WireFormat
    key: str | None = field(default=None, repr=False)
    """It replaces `Route.key` in each header. With None, the vendor's own token passes through,
    and the vendor gets an HTTP 401 or 403, so that it can refresh the token."""
    network: Network = field(default_factory=Network)
    side_paths: str | None = None
    """A regular expression for the paths of unbilled requests, such as a list of models. These
    are forwarded before a run too, though then without `key` and `prepare`."""
    serves_images: bool = True
    """OpenAI's Images API passes, and no hook sees it. Turn it off if commands reach the route."""
    overflow_reply: HttpResponse | None = None
    """For a vendor that compacts after an overflow: what it gets in place of the API's error."""

    def is_main(self, request: HttpRequest) -> bool:
        """False for a call of a subagent, a web tool or compaction.

        Such a call is metered, limited and retried like any other. Its text is not the answer,
        and its failure is the vendor's to handle.
        """
        return True

    async def prepare(self, request: HttpRequest) -> HttpRequest:
        """Change a request before each attempt, such as by signing it. May raise `VendorError`."""
        return request

    def rejected(self) -> None:
        """The endpoint has turned the credential down, so forget a cached one."""
