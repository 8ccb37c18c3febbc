"""A sink for tests."""

from typing import TypeVar

from .._values.events import AgentEvent

EventT = TypeVar("EventT", bound=AgentEvent)


class RecordingEventSink:
    """A sink that stores events for a test to look at. Give it to a task as `event_sink`."""

    def __init__(self) -> None:
        self.events: list[AgentEvent] = []
        """Every event so far, oldest first, of all tasks that have this sink."""

    async def emit(self, event: AgentEvent) -> None:
        """Add an event to `events`. The run calls this."""
        self.events.append(event)

    def of(self, event_type: type[EventT]) -> list[EventT]:
        """Return the events of one class, such as `ToolCompleted`, oldest first."""
        return [event for event in self.events if isinstance(event, event_type)]
