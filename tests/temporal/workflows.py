"""The tests' workflows. They run in Temporal's sandbox, with imports as a user would write them."""

import asyncio
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from pydantic import BaseModel, field_validator
from temporalio import workflow
from temporalio.common import RetryPolicy

import agent_runtime_kit as kit
from agent_runtime_kit import AgentResult, AgentTask
from agent_runtime_kit.temporal import run_agent


class Release(BaseModel):
    day: date
    has_token: bool

    @field_validator("day")
    @classmethod
    def _not_on_friday(cls, day):
        if day.weekday() == 4:
            raise ValueError("Not on a Friday.")
        return day


class Call(BaseModel):
    task: AgentTask
    runtime: str = "fake"
    attempts: int | None = None
    servers: list[str] = []
    heartbeat: float = 30
    deadline: timedelta | None = None

    def run(self):
        pause = timedelta(milliseconds=10)
        policy = self.attempts and RetryPolicy(pause, maximum_attempts=self.attempts)
        return run_agent(
            self.runtime,
            self.task,
            mcp_servers=self.servers,
            retry_policy=policy,
            heartbeat_timeout=timedelta(seconds=self.heartbeat),
            schedule_to_close_timeout=self.deadline,
        )


@workflow.defn
class One:
    @workflow.run
    async def run(self, call: Call) -> AgentResult:
        return await call.run()


@workflow.defn
class Many:
    @workflow.run
    async def run(self, calls: list[Call]) -> list[AgentResult]:
        return await asyncio.gather(*(call.run() for call in calls))


@workflow.defn
class Chain:
    @workflow.run
    async def run(self) -> AgentResult[Release]:
        first = AgentTask("Plan it", working_directory=Path("shop"))
        plan = await run_agent("fake", first)
        assert plan.finish_reason is kit.FinishReason.DONE
        second = AgentTask(first.task_id, session_id=plan.session_id, output_type=Release)
        result = await run_agent("fake", second)
        assert not result.is_success or isinstance(result.unwrap().day, date)
        return result


@workflow.defn
class Built:
    """Builds its task itself, from text that no converter takes for a task."""

    @workflow.run
    async def run(self, fields: dict[str, Any], grow: int) -> AgentResult:
        fields["goal"] *= grow
        fields["env"] = {name: value[::-1] for name, value in fields.get("env", {}).items()}
        return await run_agent("fake", AgentTask(**fields))


@workflow.defn
class Foreign:
    """Calls the activity as a program in another language would, with endless retries."""

    @workflow.run
    async def run(self, request: Any) -> Any:
        return await workflow.execute_activity(
            "agent_runtime_kit.run_agent", request, start_to_close_timeout=timedelta(minutes=1)
        )


ALL = [One, Many, Chain, Built, Foreign]
