"""The loop: call the model, run its tools, and go on until it answers."""

import asyncio
from typing import Any

import httpx2

from agent_runtime_kit.adapter import Answer, Host, Plan, Prompt, Session

from . import tools
from .messages import Json, call_model

DEFAULT_MODEL = "claude-haiku-4-5"


class Conversation:
    alive = True

    def __init__(self, http: httpx2.AsyncClient, plan: Plan) -> None:
        job = plan.job
        self.session = Session(
            session_id=None, model=job.model or DEFAULT_MODEL, permission_mode=job.mode.value
        )
        self._http = http
        self._plan = plan
        self._messages: list[Json] = []
        self._turn: asyncio.Task[Any] | None = None
        role = f"You are a coding agent. Your working directory: {job.workspace}"
        self._request = {
            "model": self.session.model,
            "max_tokens": 16_000,
            "system": "\n\n".join(filter(None, [role, job.system])),
            "tools": tools.offer(plan),
            "messages": self._messages,
        }

    async def turn(self, prompt: Prompt, host: Host) -> Answer:
        self._turn = asyncio.current_task()
        if not prompt.retry:
            self._messages.append({"role": "user", "content": prompt.text})
        while True:
            blocks = await call_model(self._http, self._request, host)
            if blocks:
                self._messages.append({"role": "assistant", "content": blocks})
            uses = [block for block in blocks if block["type"] == "tool_use"]
            if not uses:
                return Answer("".join(block.get("text", "") for block in blocks))
            # One at a time, so that no command can swap a link between a check and a write.
            results = [await tools.use(block, self._plan, host) for block in uses]
            self._messages.append({"role": "user", "content": results})
            if not await host.may_continue():
                return Answer("")

    async def steer(self, text: str) -> bool:
        return False

    async def interrupt(self) -> None:
        if self._turn:
            self._turn.cancel()
