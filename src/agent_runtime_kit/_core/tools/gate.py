"""The one gate for tool calls: the lists, the boundary, then `approve`. It fails closed."""

import logging
from functools import partial

from ..._interface.lists import ToolLists
from ..._sandbox.boundary import ROOT, Access, Boundary
from ..._values.permissions import ToolCall, ToolKind
from ..._values.task import Approver
from ..bridge.caller import Caller

logger = logging.getLogger("agent_runtime_kit")


class Gate:
    def __init__(
        self, lists: ToolLists, boundary: Boundary, approve: Approver | None, caller: Caller
    ) -> None:
        self.needs_approval = approve is not None
        self._lists = lists
        self._boundary = boundary
        self._approve = approve
        self._caller = caller

    async def judge(self, call: ToolCall) -> str | None:
        """Return None to let a call run, or the reason to give the model."""
        if (refusal := self.refusal(call)) or self._approve is None:
            return refusal
        try:
            verdict = await self._caller.call(partial(self._approve, call))
        except Exception:
            logger.exception("approve failed, so the call of %s is denied.", call.tool_name)
            verdict = False
        if verdict is True:
            # A link may have changed during the wait.
            return self.refusal(call)
        return verdict if isinstance(verdict, str) and verdict else "Denied: it was not approved."

    def refusal(self, call: ToolCall) -> str | None:
        """Return what rules a call out without asking anyone."""
        return self.unlisted(call) or self._out_of_bounds(call)

    def unlisted(self, call: ToolCall) -> str | None:
        reason = self._lists.refusal(call.tool_name, call.kind)
        return reason and f"Denied: {call.tool_name} is not available, because {reason}."

    def _out_of_bounds(self, call: ToolCall) -> str | None:
        for path in call.paths:
            access = self._boundary.access(path)
            if access is Access.NONE:
                return f"Denied: {path} is hidden from this task."
            if call.kind is ToolKind.EDIT and access is not Access.WRITE:
                return f"Denied: {path} is outside what this task may change."
            if call.kind is ToolKind.READ and (self._boundary.workspace / path).resolve() == ROOT:
                return "Denied: / holds other processes' memory. Name a folder below it."
        return None


def sprung_tripwires(boundary: Boundary) -> str | None:
    """Remove what the agent made at a tripwire, and say so."""
    if made := ", ".join(map(str, boundary.clear_tripwires())):
        return f"The agent made {made}, which could make git run its code. It is removed."
    return None
