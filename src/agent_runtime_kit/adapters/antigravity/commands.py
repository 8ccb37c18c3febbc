"""The harness's commands. Each is one open call until it ends, also in the background."""

from collections.abc import Mapping
from typing import Any

from agent_runtime_kit import ToolCall
from agent_runtime_kit.adapter import ToolEnded

# The harness sends a command to the background after 10 seconds at most, and then tells the model
# to end its turn in order to wait. Only the call's arguments tell such a pause from an answer.
_LONGEST_WAIT_MS, _PATIENT_WAIT_MS = 10_000, 5_000
RULE = (
    "A message with no tool call is your final answer, and ends all background commands. It is a "
    "pause only while a command runs for which you set NotificationTimeoutSeconds, so set that "
    "for each command whose result you need. Set IsDaemon for servers."
)


class Commands:
    def __init__(self) -> None:
        self.running: list[ToolCall] = []

    @property
    def awaited(self) -> bool:
        return any(
            call.arguments.get("NotificationTimeoutSeconds") or _wait(call) >= _PATIENT_WAIT_MS
            for call in self.running
            if not call.arguments.get("IsDaemon")
        )

    def start(self, call: ToolCall) -> float:
        """Return the seconds after which it is in the background, of which no hook tells."""
        self.running.append(call)
        return min(_wait(call), _LONGEST_WAIT_MS) / 1000

    def drop(self, call_id: str) -> None:
        self.running = [call for call in self.running if call.call_id != call_id]

    def end(self, step: Mapping[str, Any]) -> ToolEnded | None:
        """Only a step has the exit code, and it lacks the call's id."""
        for call in reversed(self.running):
            if "exit_code" in step and call.command == step.get("command_line"):
                self.drop(call.call_id)
                code, output = step["exit_code"], step.get("combined_output", "")
                text = f"Exit code {code}\n{output}".replace("\r\n", "\n")
                return ToolEnded(call.call_id, text, is_error=code != 0)
        return None


def _wait(call: ToolCall) -> float:
    wait = call.arguments.get("WaitMsBeforeAsync")
    return wait if isinstance(wait, int | float) else 0
