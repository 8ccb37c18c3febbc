"""The mapping of a job to the tools that the model gets. It does not load the SDK."""

from dataclasses import dataclass

from agent_runtime_kit import UnsupportedTaskInputError
from agent_runtime_kit.adapter import READ_TOOL, SEARCH_TOOL, Job, Plan, ToolSpec

from .login import AntigravityLogin
from .names import ANSWER_TOOL
from .profile import DEFAULT_MODEL, KIND, NO_MINIMAL_LEVEL, OFFERED_TOOLS, PROFILE, SDK_NAMES

_RESERVED = frozenset({*PROFILE.tools, *SDK_NAMES, ANSWER_TOOL, "finish", "start_subagent"})
_ANSWER_PURPOSE = "Give the final answer, and end the task."
_BROWSING = ("list_directory", "find_file", "search_directory")


@dataclass(frozen=True, kw_only=True)
class AntigravityPlan(Plan):
    login: AntigravityLogin
    model: str
    vendor_tools: tuple[str, ...]


def make_plan(job: Job) -> AntigravityPlan:
    assert isinstance(job.login, AntigravityLogin)
    model = job.model or DEFAULT_MODEL
    wanted = () if job.runs_commands else (READ_TOOL, SEARCH_TOOL)
    kit_tools = tuple(tool for tool in wanted if job.lists.permits(tool.name, tool.kind))
    if job.reasoning_effort == "minimal" and NO_MINIMAL_LEVEL.fullmatch(model):
        raise UnsupportedTaskInputError(
            KIND, "reasoning_effort", f"{model} has no level 'minimal'. Use 'low' or another model."
        )
    if job.schema is not None:
        kit_tools += (ToolSpec(ANSWER_TOOL, _ANSWER_PURPOSE, job.schema),)
    for function in job.functions:
        if function.name in _RESERVED or any(function.name == t.name for t in kit_tools):
            raise UnsupportedTaskInputError(
                KIND,
                "tools",
                f"the agent already has a tool named {function.name!r}. Rename your function.",
            )
    offered = [name for name, kind in OFFERED_TOOLS.items() if job.lists.permits(name, kind)]
    if not job.runs_commands:  # With no sandbox, these would show hidden files.
        offered = [name for name in offered if name not in _BROWSING]
    return AntigravityPlan(
        job=job, kit_tools=kit_tools, login=job.login, model=model, vendor_tools=tuple(offered)
    )
