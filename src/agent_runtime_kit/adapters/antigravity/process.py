"""Open a context: its session, its sandbox, its MCP servers and its harness."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from agent_runtime_kit.adapter import Scratch, ToolSpec, import_in_thread, vet_options

from .confinement import confine
from .connection import AntigravityConnection
from .gate import Gate
from .names import ANSWER_TOOL
from .options import NEEDED
from .plan import AntigravityPlan
from .profile import KIND
from .sessions import session_files
from .tools import kit_tool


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
        for target, needed in NEEDED.items():
            vet_options(KIND, target, needed=needed)
        tools = [kit_tool(spec) for spec in plan.tools]
        if job.schema is not None:
            purpose = "Give the final answer, and end the task."
            tools.append(kit_tool(ToolSpec(ANSWER_TOOL, purpose, job.schema)))
        async with AsyncExitStack() as stack:
            files = await stack.enter_async_context(session_files(job))
            place = await stack.enter_async_context(confine(job, self._scratch, files))
            if job.mcp_servers:
                await import_in_thread(f"{__package__}.mcp")
                from .mcp import mcp_tools

                tools += await stack.enter_async_context(mcp_tools(job, self._scratch, temp))
            async with AntigravityConnection(plan, place, Gate(tools, place)).started() as started:
                yield started
