"""Open a context: its session, its MCP servers and its harness."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from agent_runtime_kit import AgentRuntimeUnavailableError
from agent_runtime_kit.adapter import Scratch, ToolSpec, import_in_thread

from . import options
from .connection import AntigravityConnection
from .failures import HarnessGone
from .names import ANSWER_TOOL
from .plan import AntigravityPlan
from .profile import KIND
from .sessions import session_files
from .tools import kit_tool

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
        async with AsyncExitStack() as stack:
            files = await stack.enter_async_context(session_files(job))
            if job.mcp_servers:
                await import_in_thread(f"{__package__}.mcp")
                from .mcp import mcp_tools

                found = await stack.enter_async_context(
                    mcp_tools(job.mcp_servers, self._scratch, temp)
                )
                tools += [t for t in found if job.lists.permits(t.spec.name, t.spec.kind)]
            connection = AntigravityConnection(plan, self._scratch, files, tools)
            stack.push_async_callback(connection.close)
            try:
                await connection.start()
            except HarnessGone as error:
                if job.session_id:
                    raise
                raise AgentRuntimeUnavailableError(KIND, str(error)) from error
            yield connection
