"""Joins the attempts' events into one stream, and their results into one. It does no I/O.

The rules of a single run's ledger hold for the whole: one start, one ending, ids that are unique,
and a usage that is the sum of the usage events.
"""

import dataclasses
import time
import uuid
from collections.abc import Sequence
from typing import Any, TypeVar

from ..._values import events
from ..._values.ending import Ending
from ..._values.permissions import ToolCall
from ..._values.result import RETRYABLE, AgentResult, ErrorKind, ToolCallAudit
from ..._values.task import AgentTask
from ..accounting.ledger import Listener
from ..accounting.redaction import Redactor
from .chain import KIND

Named = TypeVar("Named", ToolCall, ToolCallAudit, events.Compacted)

# Each attempt lists its own. Any other entry of the metadata is the last attempt's.
_JOINED_LISTS = ("blocked_hosts", "kept_refs", "saved_refs", "disarmed")


class Record:
    def __init__(
        self, task: AgentTask[Any], redactor: Redactor, listeners: Sequence[Listener]
    ) -> None:
        self.redactor = redactor
        self.so_far: AgentResult[Any] = AgentResult(task_id=task.task_id, untouched=True)
        """The attempts that have ended, as one result."""
        self.retrying: ErrorKind | None = None
        self._task = task
        self._safe_metadata = redactor.data(task.metadata)
        self._listeners = listeners
        self._run_id = uuid.uuid4().hex
        self._seq = 0
        self._kind = KIND
        self._began: float | None = None
        self._attempts: list[dict[str, Any]] = []
        self._unsent: list[dict[str, Any]] = []
        self._earlier_ids: set[str | None] = set()

    @property
    def has_results(self) -> bool:
        return "runtime" in self.so_far.metadata

    @property
    def handed_on(self) -> bool:
        return len(self._attempts) > 1

    def begin_attempt(self, kind: str) -> None:
        self._kind, self.retrying = kind, None
        if self._attempts:
            last = self._attempts[-1]
            cause = {"reason": last["error_kind"] or last["outcome"], "error": last["error"]}
            self._unsent.append({"from": last["runtime"], "to": kind, **cause})
            if self._seq:
                self._start()

    def add(self, event: events.AgentEvent) -> None:
        changed: dict[str, Any] = {}
        match event:
            case events.TaskStarted() | events.TaskCompleted() | events.TaskFailed():
                return self._start()
            case events.Retrying(error_kind=kind):
                self.retrying = kind
            case events.UsageUpdated(total=total):
                self.retrying = None
                changed = {"total": self.so_far.usage + total}
            case events.ToolRequested(call=call):
                changed = {"call": self.unique(call)}
            case events.ToolCompleted(audit=audit):
                changed = {"audit": self.unique(audit)}
            case events.Compacted():
                event = self.unique(event)
        self._start()
        return self._send(dataclasses.replace(event, seq=self._seq, run_id=self._run_id, **changed))

    def unique(self, named: Named) -> Named:
        """Two runtimes may choose the same id, for a call or for a subagent."""
        ids: dict[str, Any] = {
            name: f"{given}@{len(self._attempts) + 1}"
            for name in ("call_id", "agent_id")
            if (given := getattr(named, name, None)) and given in self._earlier_ids
        }
        return dataclasses.replace(named, **ids) if ids else named

    def joined(self, result: AgentResult[Any]) -> AgentResult[Any]:
        """Return a result of the present attempt, with all that came before it."""
        before = self.so_far
        began = time.monotonic() - result.duration if self._began is None else self._began
        metadata = {**before.metadata, **result.metadata, "runtime": self._kind}
        for name in metadata.keys() & _JOINED_LISTS:
            both = [*before.metadata.get(name, ()), *result.metadata.get(name, ())]
            metadata[name] = list(dict.fromkeys(both))
        # An attempt that got as far as the checkpoint speaks for the earlier ones too.
        changes = before if before.checkpoint_id and not result.checkpoint_id else result
        return dataclasses.replace(
            result,
            checkpoint_id=changes.checkpoint_id,
            artifacts=changes.artifacts,
            untouched=result.untouched and before.untouched,
            usage=before.usage + result.usage,
            rounds=before.rounds + result.rounds,
            tool_calls=(*before.tool_calls, *map(self.unique, result.tool_calls)),
            duration=time.monotonic() - began,
            task_id=before.task_id,
            metadata=metadata,
        )

    def end_attempt(self, result: AgentResult[Any]) -> None:
        self.so_far = self.joined(result)
        self._began = time.monotonic() - self.so_far.duration
        for audit in self.so_far.tool_calls:
            self._earlier_ids |= {audit.call_id, audit.agent_id}
        self._list_attempt(result.finish_reason, result)

    def skip_attempt(self, outcome: str, error: str) -> None:
        self._list_attempt(outcome, AgentResult(error=self.redactor.text(error)))

    def close(self, ending: Ending | None) -> AgentResult[Any]:
        """Return the result: the last attempt's ending, unless this one overrules it."""
        result = self.so_far
        if ending:
            result = dataclasses.replace(
                result,
                finish_reason=ending.reason,
                error=ending.error,
                error_kind=ending.kind,
                retryable=ending.kind in RETRYABLE,
                retry_after=ending.retry_after,
            )
        metadata = {**result.metadata, "attempts": self._attempts}
        return dataclasses.replace(result, metadata=metadata)

    def announce(self, redacted: AgentResult[Any]) -> None:
        self._start()
        self._kind = redacted.metadata.get("runtime", self._kind)
        event = events.TaskCompleted if redacted.is_success else events.TaskFailed
        self._send(event(**self._origin(), result=redacted))

    def _list_attempt(self, outcome: str, result: AgentResult[Any]) -> None:
        self._attempts.append(
            {
                "runtime": self._kind,
                "outcome": str(outcome),
                "error_kind": result.error_kind and result.error_kind.value,
                "error": result.error,
                "retry_after": result.retry_after,
                "session_id": result.session_id,
                "model": result.model,
                "rounds": result.rounds,
                "cost_usd": result.cost_usd,
            }
        )

    def _start(self) -> None:
        """The stream starts with the first runtime that does. Notices wait for that."""
        if self._seq == 0:
            goal, profile = self.redactor.text(self._task.goal), self._task.permissions
            self._send(
                events.TaskStarted(
                    **self._origin(), goal=goal, permissions=profile, metadata=self._safe_metadata
                )
            )
        while self._unsent:
            payload = self._unsent.pop(0)
            self._send(events.VendorTurn(**self._origin(), notice="fallback", payload=payload))

    def _origin(self) -> dict[str, Any]:
        return {
            "task_id": self._task.task_id,
            "runtime_kind": self._kind,
            "run_id": self._run_id,
            "seq": self._seq,
        }

    def _send(self, event: events.AgentEvent) -> None:
        self._seq += 1
        for listener in self._listeners:
            listener(event)
