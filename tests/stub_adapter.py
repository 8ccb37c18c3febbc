"""An adapter that is its own process and connection. A test overrides the part that it studies."""

from contextlib import asynccontextmanager

from agent_runtime_kit.adapter import Login, Plan, Session


class StubAdapter:
    session = Session(session_id=None, model=None, permission_mode="none")
    reusable = alive = True

    def login(self):
        return Login(source="none")

    def plan(self, job):
        return Plan(job=job)

    def load(self):
        pass

    @asynccontextmanager
    async def launch(self, plan, scratch):
        yield self

    @asynccontextmanager
    async def open(self, plan, temp):
        yield self

    async def interrupt(self):
        pass
