"""What is refused of a job. It does not load the SDK."""

import re
from dataclasses import dataclass, replace

from agent_runtime_kit import ToolKind, UnsupportedTaskInputError
from agent_runtime_kit.adapter import Job, Plan

from .login import AcpLogin
from .preset import Preset

ANSWER_TOOL = "submit_answer"
# A model's name goes into settings files, and into a URL's path.
_MODEL = re.compile(r"(?!.*\.\.)\w[\w.:/@+-]*", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class AcpPlan(Plan):
    preset: Preset
    login: AcpLogin
    model: str


def make_plan(job: Job, preset: Preset) -> AcpPlan:
    def refusal(field: str, problem: str) -> UnsupportedTaskInputError:
        return UnsupportedTaskInputError(preset.kind, field, problem)

    assert isinstance(job.login, AcpLogin)
    model = job.model or job.login.model or ""
    if not model and job.login.source and not job.login.obstacle:
        raise refusal(
            "model",
            "this runtime has no default model. Name one, or give the runtime default_model.",
        )
    if model and not _MODEL.fullmatch(model):
        raise refusal(
            "model", f"{model!r} is not a valid model name. Use letters, digits and .:/@+-_"
        )
    for function in job.functions:
        if function.name in (ANSWER_TOOL, *preset.bookkeeping):
            raise refusal(
                "tools",
                f"the agent already has a tool named {function.name!r}. Rename your function.",
            )
    if preset.tools is None:
        lists = job.lists
        kinds = {*(lists.allowed or ()), *lists.denied}.intersection(ToolKind)
        if kinds or lists.commands or lists.unwritable:
            raise refusal(
                "permissions",
                "the task or the project has rules for commands or for kinds of tools, and this "
                "agent's tools are not known. Give it a Preset with tools, or remove the rules.",
            )
        closed = dict(lists.closed_kinds)
        closed.pop(ToolKind.OTHER, None)
        job = replace(job, lists=replace(lists, closed_kinds=closed))
    assert isinstance(job.login, AcpLogin)
    return AcpPlan(job=job, preset=preset, login=job.login, model=model)
