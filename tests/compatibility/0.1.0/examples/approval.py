"""Stream an agent's text, and ask a person before each tool call that is no plain read.

python examples/approval.py RUNTIME GOAL
"""

import asyncio
import sys
import threading

from agent_runtime_kit import AgentTask, OutputDelta, PermissionProfile, ToolCall, get_runtime

one_question_at_a_time = threading.Lock()


def approve(call: ToolCall) -> bool | str:
    """A plain function runs on a thread, so it may wait for input."""
    if call.kind == "read":
        return True
    with one_question_at_a_time:
        answer = input(f"\nAllow {call.tool_name} {dict(call.arguments)!r}? [y/N] ")
    return answer.strip().lower() == "y" or "The user said no. Find another way, or stop."


async def main(kind: str, goal: str) -> int:
    task = AgentTask(goal, permissions=PermissionProfile(mode="cautious"), approve=approve)
    async with get_runtime(kind) as runtime, runtime.stream(task) as run:
        async for event in run:
            if isinstance(event, OutputDelta):
                # Without control characters, the text cannot fake or hide a question.
                text = "".join(c for c in event.text if c.isprintable() or c in "\n\t")
                print(text, end="", flush=True)
    print(f"\n{run.result.finish_reason}")
    return int(not run.result.is_success)


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])) if len(sys.argv) == 3 else __doc__)
