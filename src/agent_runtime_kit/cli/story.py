"""The lines that a run's events make, the same in the live view and in a journal's report."""

from pathlib import Path

from rich.text import Text

from .._values import events
from .._values.permissions import ToolCall
from . import wording

Line = tuple[Text, Text]
"""A mark, and the text that wraps beside it."""


class Story:
    def __init__(self, workspace: Path | None = None) -> None:
        self.open_calls: dict[str, ToolCall] = {}
        self._workspace = workspace
        self._subagents: dict[str, int] = {}
        self._failed_check = False

    def line(self, event: events.AgentEvent) -> Line | None:
        """Take the next event, and return its line if it has one."""
        after_check, self._failed_check = self._failed_check, False
        match event:
            case events.ToolRequested(call=call):
                self.open_calls[call.call_id] = call
                self._number(call.agent_id)
            case events.ToolCompleted(audit=audit):
                bare = ToolCall(audit.call_id, audit.tool_name, audit.kind, audit.arguments)
                call = self.open_calls.pop(audit.call_id, bare)
                text = wording.audit_line(call, audit, self._workspace)
                return self.nested(audit.agent_id, wording.audit_mark(audit), text)
            case events.Verified(passed=passed):
                self._failed_check = not passed
                return wording.GOOD if passed else wording.BAD, wording.check_line(event)
            case events.VendorTurn(notice="repair", payload={"attempt": int(n)}) if after_check:
                return wording.NOTE, Text(f"repair {n}")  # The check's line has the problem.
            case events.Retrying() | events.Compacted() | events.VendorTurn():
                if notice := wording.notice_line(event):
                    return self.nested(getattr(event, "agent_id", None), wording.NOTE, notice)
        return None

    def open_line(self, mark: Text, call: ToolCall) -> Line:
        return self.nested(call.agent_id, mark, wording.call_line(call, self._workspace))

    def nested(self, agent_id: str | None, mark: Text, text: Text) -> Line:
        """Indent a subagent's line. Several may work at once, so it also says whose it is."""
        if agent_id is None:
            return mark, text
        return Text.assemble("  ", mark), Text.assemble(
            (f"subagent {self._number(agent_id)}: ", "dim"), text
        )

    def _number(self, agent_id: str | None) -> int | None:
        if agent_id is None:
            return None
        return self._subagents.setdefault(agent_id, len(self._subagents) + 1)
