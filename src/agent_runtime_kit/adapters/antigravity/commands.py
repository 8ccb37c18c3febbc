"""The harness's commands. Each is one open call until it ends, also in the background."""

from collections.abc import Mapping

from google.antigravity import types

from agent_runtime_kit import ToolCall
from agent_runtime_kit.adapter import ToolEnded

# The harness sends a command to the background after 10 seconds at most, and then tells the model
# to end its turn in order to wait. Only the call's arguments tell such a pause from an answer.
_LONGEST_WAIT, _PATIENT_WAIT = 10.0, 5.0
RULE = (
    "A message with no tool call is your final answer, and ends all background commands. It is a "
    "pause only while a command runs for which you set NotificationTimeoutSeconds, so set that "
    "for each command whose result you need. Set IsDaemon for servers."
)


def foreground_seconds(call: ToolCall) -> float:
    return min(float(call.arguments.get("WaitMsBeforeAsync") or 0) / 1000, _LONGEST_WAIT)


def holds_turn(call: ToolCall) -> bool:
    return not call.arguments.get("IsDaemon")


def is_awaited(call: ToolCall) -> bool:
    patient = foreground_seconds(call) >= _PATIENT_WAIT
    return holds_turn(call) and (patient or bool(call.arguments.get("NotificationTimeoutSeconds")))


def ending(running: Mapping[str, ToolCall], step: types.Step) -> ToolEnded | None:
    """Only a step has the exit code, and it lacks the call's id."""
    facts = step.tool_calls[0].args if step.tool_calls else {}
    for call in running.values():
        if "exit_code" in facts and call.command == facts.get("command_line"):
            text = f"Exit code {facts['exit_code']}\n{facts.get('combined_output', '')}"
            return ToolEnded(call.call_id, text.replace("\r\n", "\n"), facts["exit_code"] != 0)
    return None
