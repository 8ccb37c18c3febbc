"""The harness's commands. Each is one open call until it ends, also in the background."""

from collections.abc import Iterable

from google.antigravity import types

from agent_runtime_kit import ToolCall
from agent_runtime_kit.adapter import ToolEnded, ToolLists

# The harness sends a command to the background after 10 seconds at most, and then tells the model
# to end its turn in order to wait. Only the call's arguments tell such a pause from an answer.
_LONGEST_WAIT, _PATIENT_WAIT = 10.0, 5.0
RULE = (
    "A message with no tool call is your final answer, and ends all background commands. It is a "
    "pause only while a subagent works, or a command for which you set NotificationTimeoutSeconds, "
    "so set that for each command whose result you need. Set IsDaemon for servers."
)


def foreground_seconds(call: ToolCall) -> float:
    return min(float(call.arguments.get("WaitMsBeforeAsync") or 0) / 1000, _LONGEST_WAIT)


def is_awaited(call: ToolCall) -> bool:
    """The harness waits for all commands but daemons, so any other is run as a daemon."""
    given, patient = call.arguments, foreground_seconds(call) >= _PATIENT_WAIT
    return not given.get("IsDaemon") and (patient or bool(given.get("NotificationTimeoutSeconds")))


def needs_no_verdict(call: ToolCall, lists: ToolLists) -> bool:
    """To poll or kill a command belongs to the command's own call."""
    given, free = call.arguments, call.tool_name in {"manage_task"} - lists.denied
    return free and given.keys() == {"Action", "TaskId"} and given["Action"] in ("status", "kill")


def kills(call: ToolCall, its_command: str | None, other: ToolCall) -> bool:
    action, agents = call.arguments.get("Action"), str(call.arguments.get("ConversationIds"))
    if call.tool_name == "manage_subagents" and other.agent_id and not call.agent_id:
        return action == "kill_all" or (action == "kill" and other.agent_id in agents)
    return (call.tool_name, action, its_command) == ("manage_task", "kill", other.call_id)


def ending(running: Iterable[ToolCall], step: types.Step) -> ToolEnded | None:
    """Only a step has the exit code, and it lacks the call's id."""
    facts = step.tool_calls[0].args if step.tool_calls else {}
    agent_id = step.trajectory_id if step.parent_trajectory_id else None
    for call in running if step.status is types.StepStatus.DONE and "exit_code" in facts else ():
        if (call.agent_id, call.command) == (agent_id, facts.get("command_line")):
            text = f"Exit code {facts['exit_code']}\n{facts.get('combined_output', '')}"
            return ToolEnded(call.call_id, text.replace("\r\n", "\n"), facts["exit_code"] != 0)
    return None
