import re

from agent_runtime_kit.testing import CallTool, Reply


def audits(result):
    return [(audit.tool_name, str(audit.status)) for audit in result.tool_calls]


def in_order(*steps):
    """A script whose steps may be functions of the latest request."""
    left = iter(steps)
    return lambda request: step(request) if callable(step := next(left, Reply())) else step


def found(pattern, request):
    return re.findall(pattern, "\n".join(request.tool_results))[-1]


def manage(action, **more):
    return lambda request: CallTool(
        "manage_task", {"Action": action, "TaskId": found(r"task id: (\S+)", request), **more}
    )
