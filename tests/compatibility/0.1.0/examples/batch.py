"""Make one change in several repositories, four at a time, for two dollars in all.

python examples/batch.py RUNTIME GOAL REPO...
"""

import asyncio
import sys

from agent_runtime_kit import AgentTask, SharedBudget, get_runtime


async def main(kind: str, goal: str, *repos: str) -> int:
    budget = SharedBudget(usd=2.00)
    tasks = [
        AgentTask(
            goal, working_directory=repo, shared_budget=budget, track_changes=True, timeout=900
        )
        for repo in repos
    ]
    async with get_runtime(kind, max_processes=4) as runtime:
        # One mistyped path should not show only after the others have been paid for.
        for task in tasks:
            if refusals := runtime.validate(task):
                raise refusals[0]
        results = await asyncio.gather(*map(runtime.run, tasks))
    for repo, result in zip(repos, results, strict=True):
        print(f"{repo}: {result.finish_reason}, changed {[file.path for file in result.artifacts]}")
    print(f"Spent ${budget.spent_usd:.4f}")
    return int(not all(result.is_success for result in results))


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])) if len(sys.argv) > 3 else __doc__)
