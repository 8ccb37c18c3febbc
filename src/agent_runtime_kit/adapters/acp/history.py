"""One agent's conversation as the model sees it: the main agent's, or a subagent's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from agent_runtime_kit.adapter import ModelReply, Prompt

from .calls import Calls
from .formats import Exchange, Json, Result

_ASK_FOR_SUMMARY = Prompt(
    "This conversation is about to be cut. Write a continuation summary from which you can go on "
    "with nothing else at hand: what the user has asked for, what you have done and found, the "
    "files that matter, and what is left to do. Call no tool."
)
# If a summary frees little, another one at once would free no more.
_LEAST_GROWTH = 1.25


@dataclass
class History:
    format: type[Exchange]
    agent_id: str | None = None
    messages: list[Json] = field(default_factory=list)
    tokens: int = 0
    calls: Calls | None = None
    """Those of the latest reply, until their results are among the messages."""
    unsent: list[Json] = field(default_factory=list)
    last_said: str | None = None
    """The text that the agent got for a reply with no call."""
    _opening: Sequence[Json] = ()
    _tokens_after_summary: int | None = 0

    @property
    def results_so_far(self) -> list[Json]:
        return self.format.result_messages(self.calls.results) if self.calls else []

    async def end_calls(self, results: Mapping[str, Result]) -> None:
        if calls := self.calls:
            await calls.end(results)
            if self.calls is calls:
                self.messages += self.results_so_far
                self.calls = None

    def is_full(self, compact_at: int) -> bool:
        least = _LEAST_GROWTH * (self._tokens_after_summary or 0)
        return self.tokens >= max(compact_at, least)

    def to_continue(self) -> list[Json]:
        self._opening = self._opening or self.unsent
        self.messages += self.unsent
        self.unsent = []
        return self.messages

    def to_sum_up(self) -> list[Json]:
        return [*self.messages, self.format.user_message(_ASK_FOR_SUMMARY)]

    def note_size(self, reply: ModelReply) -> None:
        self.tokens = (reply.usage and reply.usage.total_tokens) or self.tokens
        if self._tokens_after_summary is None:
            self._tokens_after_summary = self.tokens

    def replace_with(self, summary: str) -> None:
        """The task's first message stays, since a summary may not give it word for word."""
        text = f"The conversation was cut here. Go on from your summary of it:\n\n{summary}"
        self.messages = [*self._opening, self.format.user_message(Prompt(text))]
        self.tokens, self._tokens_after_summary = 0, None
