"""A sink for tests."""

from typing import TypeVar

from .._values.events import AgentEvent

EventT = TypeVar("EventT", bound=AgentEvent)


class RecordingEventSink:
    def __init__(self) -> None:
        self.events: list[AgentEvent] = []

    async def emit(self, event: AgentEvent) -> None:
        self.events.append(event)

    def of(self, event_type: type[EventT]) -> list[EventT]:
        return [event for event in self.events if isinstance(event, event_type)]
