"""Open a context: its session, its MCP servers, its route and its harness."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar

from agent_runtime_kit import AgentRuntimeUnavailableError
from agent_runtime_kit.adapter import Route, Scratch, ToolSpec, import_in_thread

from . import options
from .client import start_client
from .confinement import confine
from .connection import AntigravityConnection
from .failures import HarnessGone
from .gate import Gate
from .names import ANSWER_TOOL
from .plan import AntigravityPlan
from .profile import KIND
from .sessions import session_files
from .tools import kit_tool

T = TypeVar("T")

_ANSWER_DESCRIPTION = "Give the final answer, and end the task."


class AntigravityProcess:
    """The SDK fixes all options when a harness starts, so each one starts in `open`."""

    reusable = False

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch

    @asynccontextmanager
    async def open(
        self, plan: AntigravityPlan, temp: Scratch
    ) -> AsyncIterator[AntigravityConnection]:
        job = plan.job
        options.check_installation()
        tools = [kit_tool(spec) for spec in plan.tools]
        if job.schema is not None:
            tools.append(kit_tool(ToolSpec(ANSWER_TOOL, _ANSWER_DESCRIPTION, job.schema)))
        loop = asyncio.get_running_loop()

        async def on_our_loop(work: Coroutine[Any, Any, T]) -> T:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))

        async with AsyncExitStack() as stack:
            files = await stack.enter_async_context(session_files(job))
            place = await stack.enter_async_context(confine(job, self._scratch, files))
            if job.mcp_servers:
                await import_in_thread(f"{__package__}.mcp")
                from agent_runtime_kit.adapter.mcp import connect_servers

                from .mcp import mcp_tools

                servers = connect_servers(job.mcp_servers, self._scratch, temp)
                found = mcp_tools(await stack.enter_async_context(servers))
                tools += [t for t in found if job.lists.permits(t.spec.name, t.spec.kind)]
            gate = Gate(tools, job, place)
            route = Route(
                plan.login.endpoint,
                before_call=lambda: on_our_loop(connection.before_model_call()),
                amend=lambda stream: on_our_loop(connection.amend(stream)),
            )
            stack.enter_context(route)
            config = options.agent_config(plan, place, files, route, gate)
            try:
                client = await stack.enter_async_context(start_client(config))
            except HarnessGone as error:
                if job.session_id:
                    raise
                raise AgentRuntimeUnavailableError(KIND, str(error)) from error
            connection: AntigravityConnection = AntigravityConnection(
                client, route, gate, files, plan.model
            )
            yield connection
