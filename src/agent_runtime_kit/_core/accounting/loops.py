"""Notices a model that goes nowhere: the same call over and over, or reply after empty reply."""

from ..._values.ending import Ending, failure
from ..._values.permissions import ToolCall
from ..._values.result import ErrorKind


class LoopGuard:
    """Each `note_*` returns the run's ending once `max_repeats` is reached."""

    def __init__(self, max_repeats: int) -> None:
        self._limit = max_repeats
        self._streaks: dict[str | None, tuple[object, int]] = {}
        """Each agent's latest call, and how many times running it was made."""
        self._empty_replies = self._blank_answers = 0

    def note_content(self) -> None:
        self._empty_replies = 0

    def note_reply(self, empty: bool | None) -> Ending | None:
        self._empty_replies = 0 if empty is False else self._empty_replies + 1
        # If the adapter cannot tell, this reply's tool calls may still be to come.
        return self._too_silent(self._empty_replies - (empty is None))

    def note_blank_answer(self) -> Ending | None:
        self._blank_answers += 1
        return self._too_silent(self._blank_answers)

    def note_tool(self, call: ToolCall, output: str) -> Ending | None:
        if call.agent_id is not None:  # To wait again for a subagent that is working is no loop.
            self._streaks.pop(None, None)
        latest = (call.tool_name, call.arguments, hash(output))
        before, count = self._streaks.get(call.agent_id, (None, 0))
        count = count + 1 if latest == before else 1
        self._streaks[call.agent_id] = latest, count
        if count < self._limit:
            return None
        repeated = (
            f"{call.tool_name} was called {count} times in a row with the same result. Reword the "
            "goal, or raise max_repeats."
        )
        return failure(ErrorKind.LOOP, repeated)

    def _too_silent(self, count: int) -> Ending | None:
        if count < self._limit:
            return None
        return failure(
            ErrorKind.LOOP,
            f"The model gave {self._limit} empty replies in a row. Reword the goal, or raise "
            "max_repeats.",
        )
