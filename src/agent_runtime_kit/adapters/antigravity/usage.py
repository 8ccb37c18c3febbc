"""Model calls, told apart by the changes of the SDK's running total."""

from google.antigravity.connections.connection import Connection

from agent_runtime_kit import Usage
from agent_runtime_kit.adapter import Host, ModelCall


class CallCounter:
    """The SDK does not say when its total changes, so `update` is due between any two calls."""

    def __init__(self, connection: Connection, host: Host) -> None:
        self._connection = connection
        self._host = host
        self._total = connection.cumulative_usage
        self._overdue = 0
        self.reported = 0

    def update(self) -> None:
        total = self._connection.cumulative_usage
        spent, self._total = total - self._total, total
        cached = spent.cached_content_token_count or 0
        usage = Usage(
            input_tokens=max(0, (spent.prompt_token_count or 0) - cached),
            output_tokens=(spent.candidates_token_count or 0) + (spent.thoughts_token_count or 0),
            cache_read_tokens=cached,
        )
        if usage.total_tokens:
            self._overdue = 0  # The usage was only late.
            self._report(usage)

    def note_overdue(self) -> None:
        """Note a call whose usage has not come. Some endpoints never send any."""
        self._overdue += 1

    def report_overdue(self) -> None:
        for _ in range(self._overdue):
            self._report(Usage())
        self._overdue = 0

    def _report(self, usage: Usage) -> None:
        self.reported += 1
        self._host.report(ModelCall(usage))
