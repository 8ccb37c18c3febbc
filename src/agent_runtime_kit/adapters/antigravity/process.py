"""Open a context: its session, its MCP servers, its route and its harness."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from agent_runtime_kit import AgentRuntimeUnavailableError
from agent_runtime_kit.adapter import Route, Scratch, ToolSpec, import_in_thread, in_thread

from . import options
from .client import start_client
from .connection import AntigravityConnection
from .failures import HarnessGone
from .gate import Gate
from .names import ANSWER_TOOL
from .plan import AntigravityPlan
from .profile import KIND
from .sessions import session_files
from .tools import kit_tool
from .workarounds import tidy_reply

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
        options.check_installation(job)
        tools = [kit_tool(spec) for spec in plan.tools]
        if job.schema is not None:
            tools.append(kit_tool(ToolSpec(ANSWER_TOOL, _ANSWER_DESCRIPTION, job.schema)))
        loop = asyncio.get_running_loop()

        async def before_call() -> bool:
            asking = asyncio.run_coroutine_threadsafe(connection.before_model_call(), loop)
            return await asyncio.wrap_future(asking)

        async with AsyncExitStack() as stack:
            files = await stack.enter_async_context(session_files(job))
            if job.mcp_servers:
                await import_in_thread(f"{__package__}.mcp")
                from .mcp import mcp_tools

                found = await stack.enter_async_context(
                    mcp_tools(job.mcp_servers, self._scratch, temp)
                )
                tools += [t for t in found if job.lists.permits(t.spec.name, t.spec.kind)]
            gate = Gate(tools, options.app_folder(self._scratch))
            amend = partial(in_thread, tidy_reply)
            route = Route(plan.login.endpoint, before_call=before_call, amend=amend)
            stack.enter_context(route)
            config = options.agent_config(plan, self._scratch, files, route, gate)
            try:
                client = await stack.enter_async_context(start_client(config))
            except HarnessGone as error:
                if job.session_id:
                    raise
                raise AgentRuntimeUnavailableError(KIND, str(error)) from error
            connection = AntigravityConnection(client, route, gate, files, plan.model)
            yield connection
