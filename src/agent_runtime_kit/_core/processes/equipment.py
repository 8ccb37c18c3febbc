"""What the kit adds to a job before a vendor sees it: MCP tools, and a folder for long results."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ..._concurrency.blocking import in_thread
from ..._concurrency.loading import import_in_thread
from ..._interface.job import Job, Plan
from ..._interface.protocols import Adapter
from ..._interface.tools import SHELL_TOOL
from ..._sandbox.boundary import Access
from ..._sandbox.scratch import Scratch
from ..mcp.names import unused_name
from ..result_files import READER, ResultFiles

if TYPE_CHECKING:
    from ..mcp.tools import McpTools


@dataclass(frozen=True)
class Equipment:
    plan: Plan
    """The one that the vendor's process gets."""
    files: ResultFiles | None = None
    mcp: "McpTools | None" = None


@asynccontextmanager
async def equip(
    adapter: Adapter[Any], plan: Plan, scratch: Scratch, temp: Scratch
) -> AsyncIterator[Equipment]:
    profile, job = adapter.profile, plan.job
    runs_servers = bool(profile.kit_runs_mcp and job.mcp_servers)
    if not (runs_servers or (profile.max_tool_result and job.functions)):
        yield Equipment(plan)
        return
    async with AsyncExitStack() as held:
        mcp = None
        if runs_servers:
            await import_in_thread("agent_runtime_kit._core.mcp.tools")
            from ..mcp.tools import connect_tools

            mcp = await held.enter_async_context(connect_tools(job, scratch, temp))
            system = "\n\n".join(filter(None, (*mcp.instructions, job.system))) or None
            job = replace(job, mcp_servers=(), functions=job.functions + mcp.specs, system=system)
        reader = _reader_name(job) if profile.max_tool_result else None
        # The process's folder and not the task's, since a sandbox may serve a further task.
        files = ResultFiles(scratch.path / "results", profile.max_tool_result, reader)
        files.folder.mkdir(exist_ok=True)
        held.push_async_callback(in_thread, files.clear)
        yield Equipment(await in_thread(lambda: adapter.plan(_with_files(job, files))), files, mcp)


def _reader_name(job: Job) -> str | None:
    """Without a free shell the model needs the kit's reader: other read tools cut long lines."""
    has_shell = job.lists.permits(SHELL_TOOL.name, SHELL_TOOL.kind) and not job.lists.commands
    if has_shell or not job.functions:
        return None
    return unused_name(READER.name, {*(spec.name for spec in job.functions), *job.lists.denied})


def _with_files(job: Job, files: ResultFiles) -> Job:
    if job.boundary.access(files.folder) is Access.NONE:
        job = replace(job, boundary=job.boundary.with_rules({files.folder: Access.READ}))
    if files.reader:
        # It shows only what a permitted tool has returned, so an allow-list need not name it.
        lists = replace(job.lists, allowed=job.lists.allowed and job.lists.allowed | {files.reader})
        job = replace(
            job, functions=(*job.functions, replace(READER, name=files.reader)), lists=lists
        )
    return job
