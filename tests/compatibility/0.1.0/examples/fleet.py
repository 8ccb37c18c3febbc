"""Make one change in many repositories, on as many workers as you start.

    temporal server start-dev
    agent-runtime worker --workflows examples/fleet.py --folder ~/repos
    python examples/fleet.py "Replace os.path with pathlib" shop billing --check "pytest -q"

Each name is a folder in the workers' ~/repos. One agent makes the change, and another reviews it.
"""

import argparse
import asyncio
import uuid

from pydantic import BaseModel, Field
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from agent_runtime_kit import AgentRuntimeError, AgentTask, PermissionProfile
from agent_runtime_kit.temporal import run_agent

# A workflow's history is limited, so a long list goes on in a new run after this many repos.
REPOS_PER_RUN = 200
# Safe here, because a repeated edit finds its work done, and each retry resumes the session.
RETRY = RetryPolicy(maximum_attempts=3)


class Review(BaseModel):
    approved: bool
    reason: str


class Report(BaseModel):
    approved: int = 0
    problems: dict[str, str] = {}


class Job(BaseModel):
    goal: str
    repos: list[str]
    check: str | None = None
    author: str = "codex"
    reviewer: str = "claude"
    budget_usd: float = 1.0
    at_once: int = Field(default=20, ge=1)
    so_far: Report = Report()


@workflow.defn
class Migrate:
    @workflow.run
    async def run(self, job: Job) -> Report:
        report, slots = job.so_far, asyncio.Semaphore(job.at_once)

        async def visit(repo: str) -> None:
            async with slots:
                try:
                    review = await migrate(job, repo)
                except (AgentRuntimeError, ActivityError) as error:  # The others go on.
                    review = Review(approved=False, reason=str(error.__cause__ or error))
            if review.approved:
                report.approved += 1
            else:
                report.problems[repo] = review.reason[:200]

        await asyncio.gather(*map(visit, job.repos[:REPOS_PER_RUN]))
        if rest := job.repos[REPOS_PER_RUN:]:
            workflow.continue_as_new(job.model_copy(update={"repos": rest, "so_far": report}))
        return report


async def migrate(job: Job, repo: str) -> Review:
    change = AgentTask(
        job.goal, working_directory=repo, verify_command=job.check, budget_usd=job.budget_usd
    )
    (await run_agent(job.author, change, retry_policy=RETRY)).raise_for_failure()
    review = AgentTask(
        f"Review the uncommitted changes. They are meant to do this: {job.goal}",
        working_directory=repo,
        permissions=PermissionProfile(filesystem="read-only"),
        budget_usd=job.budget_usd,
        output_type=Review,
    )
    return (await run_agent(job.reviewer, review, retry_policy=RETRY)).unwrap()


async def main() -> int:
    from temporalio.client import Client
    from temporalio.envconfig import ClientConfig

    from agent_runtime_kit.temporal import AgentPlugin

    parser = argparse.ArgumentParser(description="Make one change in many repositories.")
    parser.add_argument("goal")
    parser.add_argument("repos", nargs="+")
    parser.add_argument("--check", help="a command that must pass in each repository")
    parser.add_argument("--author", default="codex")
    parser.add_argument("--reviewer", default="claude")
    parser.add_argument("--task-queue", default="agents")
    options = vars(parser.parse_args())
    queue = options.pop("task_queue")

    config = ClientConfig.load_client_connect_config()
    config.setdefault("target_host", "localhost:7233")
    config["plugins"] = [AgentPlugin()]
    client = await Client.connect(**config)
    report = await client.execute_workflow(
        Migrate.run, Job(**options), id=f"migrate-{uuid.uuid4()}", task_queue=queue
    )
    print(report.model_dump_json(indent=2))
    return 1 if report.problems else 0


if __name__ == "__main__":
    raise SystemExit(asyncio.run(main()))
