"""Map a job to Claude's tools, or refuse it."""

import json
from dataclasses import dataclass, replace

from agent_runtime_kit import UnsupportedTaskInputError
from agent_runtime_kit.adapter import SEARCH_TOOL, Job, Limits, Plan

from .login import ClaudeLogin
from .profile import KIND, MAX_SCHEMA_BYTES, TOOLS


@dataclass(frozen=True, kw_only=True)
class ClaudePlan(Plan):
    own_tools: tuple[str, ...]
    """The tools of Claude's that the model is offered."""

    @property
    def login(self) -> ClaudeLogin:
        assert isinstance(self.job.login, ClaudeLogin)
        return self.job.login


def make_plan(job: Job) -> ClaudePlan:
    if job.schema is not None and (size := len(json.dumps(job.schema))) > MAX_SCHEMA_BYTES:
        raise UnsupportedTaskInputError(
            KIND,
            "output_schema",
            f"the schema is {size:,} bytes, and Claude's binary accepts at most "
            f"{MAX_SCHEMA_BYTES:,}. Shorten its descriptions or enums.",
        )
    permits = job.lists.permits
    withheld = {name for name, kind in TOOLS.items() if not permits(name, kind)}
    if "Agent" in withheld or "Task" in job.lists.denied:
        withheld |= {"Agent", "Task", "SendMessage"}
    else:
        withheld -= {"Task"}
    own_tools = tuple(name for name in TOOLS if name not in withheld)
    # With no sandbox, Grep cannot start above every hidden folder. The kit's search can.
    searches = "Grep" in own_tools and permits(SEARCH_TOOL.name, SEARCH_TOOL.kind)
    kit_tools = (SEARCH_TOOL,) if searches and not job.runs_commands else ()
    # The core keeps these two, so the process need not know them.
    fixed = replace(job, limits=Limits(), needs_approval=False)
    return ClaudePlan(job=job, process_key=fixed, kit_tools=kit_tools, own_tools=own_tools)
