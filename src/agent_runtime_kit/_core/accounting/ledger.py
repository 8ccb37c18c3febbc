"""The record of one run. It does no I/O, and its rules hold whatever order updates come in:

- One start, then events in order, then one ending, and nothing after it.
- Every tool call is requested once and completed once, before the ending.
- The result's usage is the sum of the usage events.
- Whatever leaves as an event, an audit or an error text is redacted here.
"""

import dataclasses
import json
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from ..._values import events
from ..._values.permissions import ToolCall
from ..._values.result import (
    RETRYABLE,
    AgentResult,
    ArtifactRef,
    ErrorKind,
    FinishReason,
    ToolCallAudit,
    ToolStatus,
)
from ..._values.task import AgentTask
from ..._values.usage import Usage
from .redaction import RedactedStream, Redactor

PREVIEW_SIZE = 2_000
ERROR_SIZE = 10_000

Listener = Callable[[events.AgentEvent], None]


@dataclass(frozen=True)
class Ending:
    reason: FinishReason = FinishReason.DONE
    kind: ErrorKind | None = None
    error: str | None = None
    output: str = ""
    parsed: tuple[Any] | None = None
    """Boxed, to tell a null from no answer."""


def failure(kind: ErrorKind, error: str, output: str = "") -> Ending:
    return Ending(FinishReason.FAILED, kind, error, output)


class Ledger:
    def __init__(
        self, kind: str, task: AgentTask[Any], redactor: Redactor, listeners: Sequence[Listener]
    ) -> None:
        self.usage: Usage | None = None
        self.rounds = 0
        self.model: str | None = None
        self.session_id: str | None = None
        self.metadata: dict[str, Any] = {}
        self.audits: dict[str, ToolCallAudit] = {}
        self.open_calls: dict[str, tuple[ToolCall, float]] = {}
        self.began = time.monotonic()
        self._task = task
        self._redactor = redactor
        self._listeners = listeners
        run_id = uuid.uuid4().hex if listeners else ""
        self._origin = {"task_id": task.task_id, "runtime_kind": kind, "run_id": run_id}
        self._streams = {
            events.ReasoningDelta: RedactedStream(redactor),
            events.OutputDelta: RedactedStream(redactor),
        }
        self._seq = 0
        self._ended = False

    def start(self) -> None:
        if self._listeners and self._seq == 0:
            self._send(
                events.TaskStarted,
                goal=self._redactor.text(self._task.goal),
                permissions=self._task.permissions,
                metadata=self._redactor.data(self._task.metadata),
            )

    def open_session(self, session_id: str) -> None:
        if session_id != self.session_id:
            self.session_id = session_id
            self._emit(events.SessionOpened, session_id=session_id, model=self.model)

    def add_text(self, event: type[events.OutputDelta | events.ReasoningDelta], text: str) -> None:
        if self._listeners and (safe := self._streams[event].feed(text)):
            self._emit(event, text=safe)

    def end_text(self) -> None:
        for event, stream in self._streams.items():
            if held := stream.flush():
                self._emit(event, text=held)

    def add_model_call(self, usage: Usage, model: str | None) -> None:
        self.rounds += 1
        self.usage = usage if self.usage is None else self.usage + usage
        self._emit(events.UsageUpdated, usage=usage, total=self.usage, model=model)

    def add_retry(self, attempt: int, kind: ErrorKind, error: str) -> None:
        for stream in self._streams.values():
            stream.flush()  # The attempt is void, and what it held back may be half a secret.
        error = self._redactor.preview(error, ERROR_SIZE)
        self._emit(events.Retrying, attempt=attempt, error_kind=kind, error=error)

    def add_notice(self, notice: str, payload: Mapping[str, Any]) -> None:
        if self._listeners:
            self._emit(events.VendorTurn, notice=notice, payload=self._redactor.data(payload))

    def open_call(self, call: ToolCall) -> None:
        if self._ended or call.call_id in self.open_calls or call.call_id in self.audits:
            return
        mask = self._redactor.text
        safe = ToolCall(
            call.call_id,
            mask(call.tool_name),
            call.kind,
            self._redactor.data(call.arguments),
            call.command and mask(call.command),
            tuple(Path(mask(str(path))) for path in call.paths),
        )
        self.open_calls[call.call_id] = safe, time.monotonic()
        self.end_text()
        self._emit(events.ToolRequested, call=safe)

    def close_call(self, call_id: str, status: ToolStatus, output: str) -> None:
        if call_id in self.open_calls:
            call, began = self.open_calls.pop(call_id)
            preview = self._redactor.preview(output, PREVIEW_SIZE)
            elapsed = (time.monotonic() - began) * 1000
            audit = self.audits[call_id] = ToolCallAudit(
                call_id, call.tool_name, call.kind, call.arguments, status, preview, elapsed
            )
            self._emit(events.ToolCompleted, audit=audit)

    def result(self, ending: Ending, artifacts: Sequence[ArtifactRef] = ()) -> AgentResult[Any]:
        return AgentResult(
            output=ending.output,
            finish_reason=ending.reason,
            error=ending.error and self._redactor.preview(ending.error, ERROR_SIZE),
            error_kind=ending.kind,
            retryable=ending.kind in RETRYABLE,
            parsed_output=ending.parsed[0] if ending.parsed else None,
            has_parsed_output=ending.parsed is not None,
            usage=self.usage or Usage(),
            tool_calls=tuple(self.audits.values()),
            artifacts=tuple(artifacts),
            task_id=self._task.task_id,
            session_id=self.session_id,
            model=self.model,
            rounds=self.rounds,
            duration=time.monotonic() - self.began,
            metadata=self.metadata,
        )

    def end(self, ending: Ending, artifacts: Sequence[ArtifactRef] = ()) -> AgentResult[Any]:
        self.end_text()
        for call_id in list(self.open_calls):
            self.close_call(call_id, ToolStatus.INTERRUPTED, "")
        result = self.result(ending, artifacts)
        if self._listeners:
            event = events.TaskCompleted if result.is_success else events.TaskFailed
            self._emit(event, result=self._redacted(result))
        self._ended = True
        return result

    def _redacted(self, result: AgentResult[Any]) -> AgentResult[Any]:
        mask = self._redactor.text
        output, parsed = mask(result.output), result.parsed_output
        if parsed is not None:
            plain = to_jsonable_python(parsed, fallback=str)
            if (safe := self._redactor.data(plain)) != plain:
                output, parsed = json.dumps(safe, ensure_ascii=False), safe
        diffs = [dataclasses.replace(a, diff=a.diff and mask(a.diff)) for a in result.artifacts]
        return dataclasses.replace(
            result, output=output, parsed_output=parsed, artifacts=tuple(diffs)
        )

    def _emit(self, event: Callable[..., events.AgentEvent], **fields: Any) -> None:
        if self._listeners and not self._ended:
            self.start()
            self._send(event, **fields)

    def _send(self, event: Callable[..., events.AgentEvent], **fields: Any) -> None:
        made = event(**self._origin, seq=self._seq, **fields)
        self._seq += 1
        for listener in self._listeners:
            listener(made)
