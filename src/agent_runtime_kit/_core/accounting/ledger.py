"""The record of one run. It does no I/O, and its rules hold whatever order updates come in:

- One start, then events in order, then one ending, and nothing after it.
- Every tool call is requested once and completed once, before the ending.
- The result's usage is the sum of the usage events.
- Whatever leaves as an event, an audit or an error text is redacted here.
"""

import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..._values import events
from ..._values.ending import Ending
from ..._values.permissions import ToolCall
from ..._values.result import (
    RETRYABLE,
    AgentResult,
    ErrorKind,
    ToolCallAudit,
    ToolStatus,
)
from ..._values.task import AgentTask
from ..._values.usage import Usage
from .redaction import RedactedStream, Redactor

PREVIEW_SIZE = 2_000
ERROR_SIZE = 10_000

Listener = Callable[[events.AgentEvent], None]


class Ledger:
    def __init__(
        self,
        kind: str,
        task: AgentTask[Any],
        redactor: Redactor,
        listeners: Sequence[Listener],
        safe_metadata: Mapping[str, Any],
    ) -> None:
        self.usage: Usage | None = None
        self.rounds = 0
        self.model: str | None = None
        self.retrying: ErrorKind | None = None
        """The fault that is being retried, until the run makes progress again."""
        self.redactor = redactor
        self._session_id: str | None = None
        self._metadata: dict[str, Any] = {}
        self._audits: dict[str, ToolCallAudit] = {}
        self._open_calls: dict[str, tuple[ToolCall, float]] = {}
        self._began = time.monotonic()
        self._safe_metadata = safe_metadata
        self._task = task
        self._listeners = listeners
        run_id = uuid.uuid4().hex if listeners else ""
        self._origin = {"task_id": task.task_id, "runtime_kind": kind, "run_id": run_id}
        self._streams = {
            events.ReasoningDelta: RedactedStream(redactor),
            events.OutputDelta: RedactedStream(redactor),
        }
        self._seq = 0
        self._ended = False

    @property
    def has_listeners(self) -> bool:
        return bool(self._listeners)

    @property
    def used_tools(self) -> bool:
        return bool(self._audits or self._open_calls)

    def restart_clock(self) -> None:
        """Waiting in the queue is no part of a run's duration."""
        self._began = time.monotonic()

    def begin(self, model: str | None, permission_mode: str, dropped: Sequence[str]) -> None:
        self.model = model
        self._metadata = {"permission_mode": permission_mode, "dropped_options": list(dropped)}
        self.start()

    def add_metadata(self, name: str, value: Sequence[str] | Mapping[str, str]) -> None:
        mask = self.redactor.text  # Not by key, as the keys are names of files and rules.
        safe = (
            {mask(key): mask(text) for key, text in value.items()}
            if isinstance(value, Mapping)
            else [mask(text) for text in value]
        )
        self._metadata = {**self._metadata, name: safe}

    def note_progress(self) -> None:
        self.retrying = None

    def start(self) -> None:
        if self._listeners and self._seq == 0:
            self._send(
                events.TaskStarted,
                goal=self.redactor.text(self._task.goal),
                permissions=self._task.permissions,
                metadata=self._safe_metadata,
            )

    def open_session(self, session_id: str) -> None:
        if session_id != self._session_id:
            self._session_id = session_id
            self._emit(events.SessionOpened, session_id=session_id, model=self.model)

    def add_text(self, event: type[events.OutputDelta | events.ReasoningDelta], text: str) -> None:
        if self._listeners and (safe := self._streams[event].feed(text)):
            self._emit(event, text=safe)

    def end_text(self) -> None:
        for event, stream in self._streams.items():
            if held := stream.flush():
                self._emit(event, text=held)

    def add_model_call(self, usage: Usage, model: str | None) -> None:
        if self._ended:
            return
        self.rounds += 1
        self.usage = usage if self.usage is None else self.usage + usage
        self._emit(events.UsageUpdated, usage=usage, total=self.usage, model=model)

    def add_retry(self, attempt: int, kind: ErrorKind, error: str, *, main: bool = True) -> None:
        self.retrying = kind
        for stream in self._streams.values() if main else ():
            stream.flush()  # The attempt is void, and what it held back may be half a secret.
        error = self.redactor.preview(error, ERROR_SIZE)
        self._emit(events.Retrying, attempt=attempt, error_kind=kind, error=error, main=main)

    def add_compaction(self, agent_id: str | None) -> None:
        self._emit(events.Compacted, agent_id=agent_id)

    def add_check(self, command: str | None, passed: bool, output: str) -> None:
        if self._listeners:
            self._emit(
                events.Verified,
                command=command and self.redactor.text(command),
                passed=passed,
                output=self.redactor.text(output),
            )

    def add_notice(self, notice: str, payload: Mapping[str, Any]) -> None:
        if self._listeners:
            self._emit(events.VendorTurn, notice=notice, payload=self.redactor.data(payload))

    def open_call(self, call: ToolCall) -> None:
        if self._ended or call.call_id in self._open_calls or call.call_id in self._audits:
            return
        mask = self.redactor.text
        safe = ToolCall(
            call.call_id,
            mask(call.tool_name),
            call.kind,
            self.redactor.data(call.arguments),
            call.command and mask(call.command),
            tuple(Path(mask(str(path))) for path in call.paths),
            call.agent_id,
        )
        self._open_calls[call.call_id] = safe, time.monotonic()
        if call.agent_id is None:  # The main agent may be in mid-sentence, or in mid-secret.
            self.end_text()
        self._emit(events.ToolRequested, call=safe)

    def close_call(self, call_id: str, status: ToolStatus, output: str) -> None:
        if call_id in self._open_calls:
            call, began = self._open_calls.pop(call_id)
            preview = self.redactor.preview(output, PREVIEW_SIZE)
            elapsed = (time.monotonic() - began) * 1000
            audit = self._audits[call_id] = ToolCallAudit(
                call_id,
                call.tool_name,
                call.kind,
                call.arguments,
                status,
                preview,
                elapsed,
                call.agent_id,
            )
            self._emit(events.ToolCompleted, audit=audit)

    def result(self, ending: Ending) -> AgentResult[Any]:
        return AgentResult(
            output=ending.output,
            finish_reason=ending.reason,
            error=ending.error and self.redactor.preview(ending.error, ERROR_SIZE),
            error_kind=ending.kind,
            retryable=ending.kind in RETRYABLE,
            retry_after=ending.retry_after,
            parsed_output=ending.parsed[0] if ending.parsed else None,
            has_parsed_output=ending.parsed is not None,
            usage=self.usage or Usage(),
            tool_calls=tuple(self._audits.values()),
            task_id=self._task.task_id,
            session_id=self._session_id,
            model=self.model,
            rounds=self.rounds,
            duration=time.monotonic() - self._began,
            metadata=self._metadata,
        )

    def close(self, ending: Ending) -> AgentResult[Any]:
        """Return the result, and take no further update. `announce` sends the last event."""
        self.start()
        self.end_text()
        for call_id in list(self._open_calls):
            self.close_call(call_id, ToolStatus.INTERRUPTED, "")
        self._ended = True
        return self.result(ending)

    def announce(self, redacted: AgentResult[Any]) -> None:
        event = events.TaskCompleted if redacted.is_success else events.TaskFailed
        self._send(event, result=redacted)

    def _emit(self, event: Callable[..., events.AgentEvent], **fields: Any) -> None:
        if self._listeners and not self._ended:
            self.start()
            self._send(event, **fields)

    def _send(self, event: Callable[..., events.AgentEvent], **fields: Any) -> None:
        made = event(**self._origin, seq=self._seq, **fields)
        self._seq += 1
        for listener in self._listeners:
            listener(made)
