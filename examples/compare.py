"""Try one task on several runtimes at once, and keep the cheapest attempt that passes a check.

python examples/compare.py RUNTIME,RUNTIME... GOAL CHECK
"""

import asyncio
import math
import sys

from agent_runtime_kit import AgentResult, AgentTask, SharedBudget, get_runtime


async def attempt(kind: str, task: AgentTask) -> AgentResult:
    async with get_runtime(kind) as runtime:
        return await runtime.run(task)


async def main(names: str, goal: str, check: str) -> int:
    # Each agent works on a private copy of this folder, and all draw on the same two dollars.
    task = AgentTask(goal, isolated=True, verify_command=check, shared_budget=SharedBudget(usd=2))
    kinds = names.split(",")
    results = await asyncio.gather(*(attempt(kind, task) for kind in kinds))

    passed = []
    for kind, result in zip(kinds, results, strict=True):
        changed = [file.path for file in result.artifacts]
        print(f"{kind}: {result.finish_reason} in {result.duration:.0f}s, changed {changed}")
        if result.is_success:
            passed.append((math.inf if result.cost_usd is None else result.cost_usd, kind, result))
    if not passed:
        return 1
    _, kind, best = min(passed, key=lambda entry: entry[0])
    best.apply()
    print(f"Applied the attempt of {kind}.")
    return 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])) if len(sys.argv) == 4 else __doc__)
