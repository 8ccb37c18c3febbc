"""Notices a model that goes nowhere: the same call over and over, or reply after empty reply."""

from collections.abc import Mapping
from typing import Any

from ..._values.ending import Ending, failure
from ..._values.result import ErrorKind


class LoopGuard:
    """Each `note_*` returns the run's ending once `max_repeats` is reached."""

    def __init__(self, max_repeats: int) -> None:
        self._limit = max_repeats
        self._last_call: object = None
        self._same_calls = self._empty_replies = self._blank_answers = 0

    def note_content(self) -> None:
        self._empty_replies = 0

    def note_reply(self, empty: bool | None) -> Ending | None:
        self._empty_replies = 0 if empty is False else self._empty_replies + 1
        # If the adapter cannot tell, this reply's tool calls may still be to come.
        return self._too_silent(self._empty_replies - (empty is None))

    def note_blank_answer(self) -> Ending | None:
        self._blank_answers += 1
        return self._too_silent(self._blank_answers)

    def note_tool(self, name: str, arguments: Mapping[str, Any], output: str) -> Ending | None:
        call = (name, arguments, hash(output))
        self._same_calls = self._same_calls + 1 if call == self._last_call else 1
        self._last_call = call
        if self._same_calls < self._limit:
            return None
        repeated = f"{name} was called {self._same_calls} times running with the same result."
        return failure(ErrorKind.LOOP, repeated)

    def _too_silent(self, count: int) -> Ending | None:
        if count < self._limit:
            return None
        return failure(ErrorKind.LOOP, f"The model gave {self._limit} empty replies.")
