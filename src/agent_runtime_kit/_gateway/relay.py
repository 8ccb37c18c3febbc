"""The model calls of one turn: each is admitted, sent, read, retried, and handed on whole.

The vendor gets a reply only once it is complete and good. So it never sees a retry, no tool runs
twice, and a call is paid for before its tools run.
"""

import asyncio
import dataclasses
import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial
from typing import Protocol
from urllib.parse import unquote, urlsplit

from .._concurrency.tasks import TaskOwner, in_cancel_scope
from .._values.result import TRANSIENT, ErrorKind
from .._values.updates import Reasoning, Text, VendorError
from .endpoint import Endpoint, HttpRequest, HttpResponse
from .preface import with_preface
from .retries import Retries
from .wires import IMAGES, CallRequest, ModelReply, Reader, Wire, wire_for

MAX_REPLY_BYTES = 64 << 20
MAX_CALL_SECONDS = 3600
# A vendor may mend a request that was turned down, as by dropping a beta or refreshing its token.
_MENDING_ATTEMPTS = 5


class RunLink(Protocol):
    """The run, as the gateway needs it."""

    @property
    def preface(self) -> str:
        """User text that goes before the conversation, in each call of an agent."""

    async def unless_stopped(
        self, call: Callable[[], Awaitable[HttpResponse]]
    ) -> HttpResponse | None:
        """Await a call. Its failure stops the run, and a stop of the run ends it."""

    def admitted(self, asked: CallRequest, size: int) -> AbstractAsyncContextManager[None]:
        """Wait until the limits allow an attempt. If they never will, the run stops."""

    async def can_record(self) -> None:
        """Wait until `record` would not block."""

    def heard(self, pieces: Sequence[Text | Reasoning]) -> None:
        """The model has sent bytes, which complete these pieces of the answer."""

    def record(self, asked: CallRequest, reply: ModelReply) -> None: ...

    def retries(self) -> Retries: ...

    def plan_retry(self, retries: Retries, error: VendorError, *, main: bool) -> float | None: ...


class Incoming(Protocol):
    """A response whose body is on its way."""

    status: int
    headers: Sequence[tuple[bytes, bytes]]

    async def read(self) -> bytes:
        """Return the next bytes, or none once the body has ended or broken off."""


Send = Callable[[HttpRequest], AbstractAsyncContextManager[Incoming]]


class Unreachable(VendorError):
    """No further attempt could get through, as with a certificate that is not trusted."""


Amend = Callable[[ModelReply, HttpResponse], Awaitable[HttpResponse]]
"""A function from a reply, as read and as sent, to the response that the vendor receives."""


@dataclass(frozen=True, kw_only=True)
class Rewrite:
    """The request to send in place of the vendor's, for an adapter that writes its own."""

    request: HttpRequest
    """It goes to the endpoint, and is metered, limited and retried like any other."""
    main: bool
    """It overrides `Endpoint.is_main`."""
    amend: Amend
    """Turns the API's reply into the response that the vendor expects."""


Intercept = Callable[[HttpRequest], Awaitable[Amend | Rewrite | None]]


@dataclass(frozen=True)
class CallHooks:
    before_call: Callable[[], Awaitable[bool]] | None
    intercept: Intercept | None
    on_reply: Callable[[HttpRequest, ModelReply], Awaitable[None]] | None


def refusal(status: int, message: str) -> HttpResponse:
    body = {"type": "error", "error": {"type": "billing_error", "code": status, "message": message}}
    headers = [(b"content-type", b"application/json"), (b"x-should-retry", b"false")]
    return HttpResponse(status, headers, json.dumps(body).encode())


# No vendor repeats a request that got HTTP 402, or keeps the error in its session.
NOT_NOW = refusal(402, "No task is running that may call the model.")


class Relay:
    def __init__(self, endpoint: Endpoint, dummy_key: str, hooks: CallHooks, run: RunLink) -> None:
        self.last_reply: ModelReply | None = None
        self.standing_error: VendorError | None = None
        """The error that the vendor got for its latest main call, and has not overcome."""
        self._endpoint = endpoint
        self._dummy_key = dummy_key
        self._hooks = hooks
        self._run = run
        self._errors_in_a_row = 0
        self._calls = TaskOwner()

    def start(self, request: HttpRequest, send: Send) -> asyncio.Task[HttpResponse | None]:
        return self._calls.start(self._run.unless_stopped(partial(self._call, request, send)))

    def fail(self, error: BaseException) -> None:
        """End the run, because the gateway cannot serve."""

        async def report() -> HttpResponse:
            raise VendorError(
                ErrorKind.UNKNOWN,
                f"The kit's gateway could not start ({type(error).__name__}: {error}). Correct "
                "that, and open a new runtime.",
            )

        self._calls.start(self._run.unless_stopped(report))

    def close(self) -> None:
        self._calls.cancel()

    async def with_credentials(self, request: HttpRequest) -> HttpRequest:
        if key := self._endpoint.key:
            headers = {n: text.replace(self._dummy_key, key) for n, text in request.headers.items()}
            request = dataclasses.replace(request, headers=headers)
        return await self._endpoint.prepare(request)

    def _wire(self, request: HttpRequest) -> Wire:
        return wire_for(self._endpoint.wire, unquote(urlsplit(request.url).path))

    async def _call(self, request: HttpRequest, send: Send) -> HttpResponse:
        if self._wire(request) is IMAGES:
            # It is a tool's call, so any failure is that tool's. Images have a quota of their own.
            response, _ = await self._with_retries(request, send, main=False)
            return response
        main = self._endpoint.is_main(request)
        if main and self._hooks.before_call and not await self._hooks.before_call():
            return NOT_NOW
        amend = self._hooks.intercept and await self._hooks.intercept(request)
        if self._hooks.intercept and not amend:
            return NOT_NOW
        if isinstance(amend, Rewrite):
            request, main, amend = amend.request, amend.main, amend.amend
        if preface := self._run.preface:
            request = with_preface(request, self._endpoint.wire, preface, main=main)
        response, reply = await self._with_retries(request, send, main)
        overflowed = reply.failure and reply.failure.kind is ErrorKind.CONTEXT_OVERFLOW
        if overflowed and self._endpoint.overflow_reply:
            self.standing_error = reply.failure if main else self.standing_error
            return self._endpoint.overflow_reply
        if reply.failure:
            self._let_vendor_handle(reply.failure, response, main)
        elif self._hooks.on_reply:
            await self._hooks.on_reply(request, reply)
        if main and not reply.failure:
            self.last_reply, self.standing_error, self._errors_in_a_row = reply, None, 0
        return await amend(reply, response) if amend else response

    def _let_vendor_handle(self, error: VendorError, response: HttpResponse, main: bool) -> None:
        """Raise the error, and so end the run, unless the vendor may be able to go on."""
        if error.kind is ErrorKind.AUTHENTICATION:
            self._endpoint.rejected()
        bad_key = error.kind is ErrorKind.AUTHENTICATION and self._endpoint.key is not None
        if error.kind is ErrorKind.QUOTA or (bad_key and main):
            raise error
        if main:
            self.standing_error = error
            self._errors_in_a_row += 1
            is_final = error.kind in TRANSIENT or error.kind is ErrorKind.REFUSAL
            if is_final or response.status < 400 or self._errors_in_a_row >= _MENDING_ATTEMPTS:
                raise error

    async def _with_retries(
        self, request: HttpRequest, send: Send, main: bool
    ) -> tuple[HttpResponse, ModelReply]:
        asked = self._wire(request).read_request(urlsplit(request.url).path, request.body)
        retries = self._run.retries()
        while True:
            async with self._run.admitted(asked, len(request.body)):
                response, reply = await in_cancel_scope(self._attempt(request, send, asked, main))
            if reply.failure is None or reply.should_retry is False:
                return response, reply
            if (wait := self._run.plan_retry(retries, reply.failure, main=main)) is None:
                return response, reply
            await asyncio.sleep(wait)

    async def _attempt(
        self, request: HttpRequest, send: Send, asked: CallRequest, main: bool
    ) -> tuple[HttpResponse, ModelReply]:
        try:
            async with (
                asyncio.timeout(MAX_CALL_SECONDS),
                send(await self.with_credentials(request)) as incoming,
            ):
                await self._run.can_record()
                return await self._receive(incoming, self._wire(request), asked, main)
        except TimeoutError:
            message = f"A model call had not ended after {MAX_CALL_SECONDS} seconds."
            raise VendorError(ErrorKind.UNKNOWN, f"{message} Check the endpoint.") from None
        except VendorError as error:
            if error.kind not in TRANSIENT or isinstance(error, Unreachable):
                raise
            nothing = self._wire(request).reader(502, {}).finish()
            return refusal(502, str(error)), dataclasses.replace(nothing, failure=error)

    async def _receive(
        self, incoming: Incoming, wire: Wire, asked: CallRequest, main: bool
    ) -> tuple[HttpResponse, ModelReply]:
        headers = {
            name.decode("latin-1"): text.decode("latin-1") for name, text in incoming.headers
        }
        reader = wire.reader(incoming.status, headers)
        try:
            body = await self._read_body(incoming, reader, main)
        finally:
            # A reply that broke off, or that a stop cut short, has cost what it reported so far.
            self._run.record(asked, reply := reader.finish())
        return HttpResponse(incoming.status, incoming.headers, body), reply

    async def _read_body(self, incoming: Incoming, reader: Reader, main: bool) -> bytes:
        body = bytearray()
        self._run.heard(())
        while chunk := await incoming.read():
            body += chunk
            if len(body) > MAX_REPLY_BYTES:
                raise VendorError(
                    ErrorKind.UNKNOWN,
                    f"A model's reply grew past {MAX_REPLY_BYTES >> 20} MiB. Check the endpoint.",
                )
            pieces = reader.feed(chunk)
            self._run.heard(pieces if main else ())
        pieces = reader.flush()
        self._run.heard(pieces if main else ())
        return bytes(body)
