"""Tells a run's tool calls apart. It does no I/O.

A model may give two calls one id, so an id alone never carries a verdict over to another call.
"""

import asyncio
import dataclasses
from collections import Counter, deque
from collections.abc import Callable
from enum import Enum, auto

from ..._values.permissions import ToolCall, ToolKind

_REMEMBERED = 100  # A vendor may announce a call just after its end, but not long after.


class Stage(Enum):
    UNDECIDED = auto()
    PERMITTED = auto()
    DENIED = auto()


class Runner(Enum):
    VENDOR = auto()
    KIT = auto()


class OpenCall:
    def __init__(self, given: ToolCall, listed: ToolCall, unique_id: str) -> None:
        self.given = given
        """As the adapter described it."""
        self.call = (
            dataclasses.replace(listed, call_id=unique_id) if unique_id != given.call_id else listed
        )
        """As the caller sees it: by its listed name, and with an id that no other call has."""
        self.runner = Runner.VENDOR
        self.verdict: asyncio.Task[str | None] | None = None

    @property
    def stage(self) -> Stage:
        verdict = self.verdict
        if not (verdict and verdict.done()) or verdict.cancelled() or verdict.exception():
            return Stage.UNDECIDED
        return Stage.PERMITTED if verdict.result() is None else Stage.DENIED

    def await_verdict(self, verdict: asyncio.Task[str | None]) -> None:
        self.verdict = verdict

    def claim_for_kit(self) -> None:
        self.runner = Runner.KIT

    def describe_anew(self, given: ToolCall, listed: ToolCall) -> None:
        """The gate judges the call as it is asked about, not as it was announced."""
        self.given, self.call = given, dataclasses.replace(listed, call_id=self.call.call_id)


class OpenCalls:
    def __init__(self, as_listed: Callable[[ToolCall], ToolCall]) -> None:
        self._as_listed = as_listed
        self._open: list[OpenCall] = []
        self._just_closed: deque[ToolCall] = deque(maxlen=_REMEMBERED)
        self._uses: Counter[str] = Counter()

    def __bool__(self) -> bool:
        return bool(self._open)

    @property
    def only_delegate(self) -> bool:
        """Tell whether every open call waits for a subagent, and so for a model."""
        return all(
            o.call.kind is ToolKind.SUBAGENT and o.stage is Stage.PERMITTED for o in self._open
        )

    def open(self, call: ToolCall) -> OpenCall:
        unique_id = call.call_id
        while self._uses[unique_id]:
            self._uses[call.call_id] += 1
            unique_id = f"{call.call_id}#{self._uses[call.call_id]}"
        self._uses[unique_id] += 1
        self._open.append(opened := OpenCall(call, self._as_listed(call), unique_id))
        return opened

    def close(self, opened: OpenCall) -> bool:
        """Return False if it was closed before."""
        if opened not in self._open:
            return False
        self._open.remove(opened)
        self._just_closed.append(opened.given)
        return True

    def note_reply(self) -> None:
        """The model has replied, so what is announced from here on is a new call."""
        self._just_closed.clear()

    def knows(self, call: ToolCall) -> bool:
        """Tell whether an announced call is one that is open, or has only just ended."""
        return call in self._just_closed or any(o.given.call_id == call.call_id for o in self._open)

    def to_permit(self, call: ToolCall) -> OpenCall | None:
        """Return the call that this very object was asked about, or one that was only announced."""
        return next((o for o in self._open if o.given is call), None) or self._announced(call)

    def to_run(self, call: ToolCall) -> OpenCall | None:
        """Return an equal call that is permitted and has not run. Its verdict serves one run."""
        equal = (
            o for o in self._vendors(call.call_id) if o.given == call and o.stage is Stage.PERMITTED
        )
        return next(equal, None) or self._announced(call)

    def run_by_vendor(self, call_id: str) -> OpenCall | None:
        return next(iter(self._vendors(call_id)), None)

    def _announced(self, call: ToolCall) -> OpenCall | None:
        opened = next((o for o in self._vendors(call.call_id) if o.verdict is None), None)
        if opened:
            opened.describe_anew(call, self._as_listed(call))
        return opened

    def _vendors(self, call_id: str) -> list[OpenCall]:
        return [o for o in self._open if o.given.call_id == call_id and o.runner is Runner.VENDOR]
