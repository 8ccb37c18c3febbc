"""The run's side of the gateway: which model calls may start, and what each has cost."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

from .._gateway.endpoint import HttpResponse
from .._gateway.relay import Relay
from .._gateway.retries import Retries
from .._gateway.route import Route
from .._gateway.wires import CallRequest, ModelReply
from .._sandbox.sandbox import Sandbox
from .._values.ending import Ending, failure, unexpected
from .._values.events import OutputDelta, ReasoningDelta
from .._values.result import ErrorKind
from .._values.updates import Answer, ModelCall, Reasoning, Text, VendorError
from .._values.usage import Usage
from .accounting.meter import CallSize
from .run_state import RunState
from .stopping import Ended

_BYPASSED = failure(
    ErrorKind.UNKNOWN,
    "The agent acted on a reply that did not pass the kit's gateway. Check whether one of its "
    "settings overrides the endpoint, and install a supported version of its SDK.",
)


class ModelCalls:
    def __init__(self, run: RunState, route: Route, sandbox: Sandbox) -> None:
        self._run = run
        self._route = route
        self._sandbox = sandbox
        self._relay: Relay | None = None
        self._in_flight: list[CallSize] = []
        self._call_ended = asyncio.Event()

    # What the conversation and the host call.

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._route.serving(self) as self._relay:
            yield

    @property
    def in_flight(self) -> bool:
        return bool(self._in_flight)

    def require_a_reply(self) -> None:
        """The vendor wants to run a tool, which only a reply can have asked for."""
        if self._run.ledger.rounds == 0:
            self._run.stop.request(_BYPASSED)

    def judge(self, outcome: Answer | VendorError) -> Answer:
        """The wire knows better than the vendor how a turn went. Raise `Ended` if it failed."""
        assert self._relay
        outcome = self._relay.standing_error or outcome
        if isinstance(outcome, VendorError):
            raise Ended(Ending.of(outcome))
        if self._relay.last_reply is None:
            raise Ended(_BYPASSED)
        return outcome

    # What the gateway calls.

    @property
    def preface(self) -> str:
        return self._run.admitted.preface

    async def unless_stopped(
        self, call: Callable[[], Awaitable[HttpResponse]]
    ) -> HttpResponse | None:
        stop = self._run.stop
        try:
            async with stop.interruptible():
                return await call()
        except Ended:
            pass
        except VendorError as error:
            stop.request(Ending.of(error))
        except Exception as error:
            stop.request(unexpected(error))
        await stop.holds_back()
        return None

    @asynccontextmanager
    async def admitted(self, asked: CallRequest, size: int) -> AsyncIterator[None]:
        """A call runs beside others only while the limits cover the most that those can cost."""
        run = self._run
        await self._sandbox.check()  # Its failure stops the run.
        while self._in_flight and not run.meter.covers(self._in_flight):
            self._call_ended.clear()
            await self._call_ended.wait()
        run.check_limits()
        run.watchdog.heard()
        run.price_table.start()
        self._in_flight.append(call := CallSize(asked.model, size, asked.max_output_tokens))
        try:
            yield
        finally:
            self._in_flight.remove(call)
            self._call_ended.set()

    async def can_record(self) -> None:
        await self._run.price_table.done()

    def heard(self, pieces: Sequence[Text | Reasoning]) -> None:
        self._run.watchdog.heard()
        self._run.answered.add(self._route.endpoint.url)
        for piece in pieces:
            event = OutputDelta if isinstance(piece, Text) else ReasoningDelta
            self._run.ledger.add_text(event, piece.text)

    def record(self, asked: CallRequest, reply: ModelReply) -> None:
        run = self._run
        if reply.usage or not reply.failure:
            call = ModelCall(reply.usage or Usage(), reply.model, billing=reply.billing)
            run.meter.charge(call, asked.model)
        if not reply.failure:
            run.ledger.note_progress()
            run.stop.request(run.loops.note_reply(reply.empty))

    def retries(self) -> Retries:
        return self._run.new_retries()

    def plan_retry(self, retries: Retries, error: VendorError, *, main: bool) -> float | None:
        answered = self._route.endpoint.url in self._run.answered
        return self._run.plan_retry(retries, error, answered, main=main)
