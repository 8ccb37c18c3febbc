"""Where a vendor's model calls go, and with which credential."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .network import Network
from .wires import WireFormat


@dataclass(frozen=True, kw_only=True)
class HttpRequest:
    """A request of the vendor's binary, on its way to the model's API."""

    method: str
    """The HTTP method, in upper case. A model call is a POST."""
    url: str
    """The full address at the real endpoint, with its query."""
    headers: Mapping[str, str] = field(repr=False)
    """With names in lower case."""
    body: bytes = field(repr=False)
    """The whole body, as the bytes that are sent."""


@dataclass(frozen=True)
class HttpResponse:
    """A whole response, as the vendor's binary receives it from the gateway."""

    status: int
    """The HTTP status code, such as 200."""
    headers: Sequence[tuple[bytes, bytes]]
    """Pairs of a name and a value. A name may occur more than once."""
    body: bytes = field(repr=False)
    """All bytes of the body, also for a reply that the API streamed."""


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """A model's API. Subclass it to tell calls apart, or to add a credential to each."""

    url: str
    """The base URL. The gateway forwards to paths below it, and nowhere else."""
    wire: WireFormat
    """The API's format, which decides how the gateway reads usage, text and errors."""
    key: str | None = field(default=None, repr=False)
    """It replaces `Route.key` in each header. With None, the vendor's own token passes through,
    and the vendor gets an HTTP 401 or 403, so that it can refresh the token."""
    network: Network = field(default_factory=Network)
    """The proxy and certificates to use. By default no proxy, and the usual certificates."""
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

    def keep_alive(self, request: HttpRequest) -> HttpResponse | None:
        """For a vendor that gives up on a silent call: the start of a reply that says nothing.

        While the gateway holds the real reply, it sends this one's body every few seconds. The
        real body follows under this status and these headers, even if it is an error.
        """
        return None

    def rejected(self) -> None:
        """The endpoint has turned the credential down, so forget a cached one."""
