"""Map a job to Claude's tools, or refuse it."""

import json
from dataclasses import dataclass, replace

from agent_runtime_kit import UnsupportedTaskInputError
from agent_runtime_kit.adapter import SEARCH_TOOL, SHELL_TOOL, Job, Limits, Plan

from .login import ClaudeLogin
from .profile import KIND, MAX_SCHEMA_BYTES, OFFERED_TOOLS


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
            f"the schema takes {size:,} bytes, and Claude's binary takes {MAX_SCHEMA_BYTES:,}. "
            "Shorten its descriptions or enums.",
        )
    permits = job.lists.permits
    own_tools = tuple(name for name, kind in OFFERED_TOOLS.items() if permits(name, kind))
    # Grep cannot start above every hidden folder. With no shell, the kit's search does that.
    wanted = (SHELL_TOOL, SEARCH_TOOL) if "Grep" in own_tools else (SHELL_TOOL,)
    kit_tools = [tool for tool in wanted if permits(tool.name, tool.kind)][:1]
    # The core keeps these three, so the process need not know them.
    fixed = replace(job, limits=Limits(), needs_approval=False, environment={})
    return ClaudePlan(job=job, process_key=fixed, kit_tools=tuple(kit_tools), own_tools=own_tools)
