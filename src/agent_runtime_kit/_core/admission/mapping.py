"""From a task to a plan, or to every refusal that needs no process."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from ..._interface.job import Job, Limits, Plan, Prompt
from ..._interface.lists import ToolLists
from ..._interface.machine import Machine
from ..._interface.profile import CORE_FIELDS, AdapterProfile, Login
from ..._interface.protocols import Adapter
from ..._interface.tools import KIT_TOOLS, SHELL_TOOL
from ..._sandbox.boundary import Boundary
from ..._sandbox.environment import shell_environment
from ..._schema import OutputContract, contract_for
from ..._shell.syntax import load_grammar
from ..._values.errors import FieldError, UnsupportedTaskInputError
from ..._values.permissions import PermissionMode, ToolKind
from ..._values.sizes import MAX_METADATA_DEPTH, MAX_METADATA_SIZE, MAX_SYSTEM_BYTES, check_size
from ..._values.task import AgentTask
from ..options import Settings
from ..tools.functions import FunctionTool
from .prompt import check_text, first_prompt
from .surroundings import survey

T = TypeVar("T")


class UnreadableLogin(Login):
    """Stands in after a `LoginProblem`. No adapter is asked to plan with it."""


@dataclass(frozen=True)
class Mapped:
    plan: Plan
    prompt: Prompt
    functions: Mapping[str, FunctionTool]
    contract: OutputContract | None
    preface: str
    ignored_config: Mapping[str, str] | None


def map_task(
    task: AgentTask[Any],
    adapter: Adapter[Any],
    settings: Settings,
    login: Login,
    machine: Machine,
    copy: Path | None,
) -> Mapped | list[UnsupportedTaskInputError]:
    profile = adapter.profile
    refusals = [problem.for_runtime(profile.kind) for problem in _conflicts(task, profile)]

    def attempt(step: Callable[..., T], *args: Any, **kwargs: Any) -> T | None:
        try:
            return step(*args, **kwargs)
        except FieldError as problem:
            refusals.append(problem.for_runtime(profile.kind))
        except UnsupportedTaskInputError as refusal:
            refusals.append(refusal)
        return None

    attempt(check_text, "system", task.system or "", MAX_SYSTEM_BYTES)
    attempt(check_size, "metadata", task.metadata, size=MAX_METADATA_SIZE, depth=MAX_METADATA_DEPTH)
    contract = attempt(contract_for, task, strict=profile.strict_schema)
    functions = attempt(_functions, task, profile) or {}
    servers = [server.name for server in task.mcp_servers]
    lists = attempt(
        ToolLists.of, task.permissions, profile.tools, list(functions), servers, profile.subagents
    )
    private = (*login.private_paths, *([login.data_dir] if login.data_dir else []))
    around = attempt(survey, task, private, machine, profile.tools)
    prompt = attempt(first_prompt, task)
    boundary = around.boundary if around else None
    if boundary and task.isolated:
        boundary = attempt(machine.isolate, boundary, copy)
    if not (lists and around and boundary) or isinstance(login, UnreadableLogin):
        return refusals
    lists = around.tighten(lists)

    job = Job(
        login=login,
        boundary=boundary,
        mode=task.permissions.mode,
        lists=lists,
        needs_approval=task.approve is not None,
        system=task.system,
        model=task.model or settings.default_model,
        reasoning_effort=task.reasoning_effort,
        functions=tuple(
            f.spec for n, f in functions.items() if lists.permits(n, ToolKind.FUNCTION)
        ),
        mcp_servers=task.mcp_servers,
        schema=contract.wire_schema if contract else None,
        limits=Limits(
            usd=task.budget_usd,
            tokens=task.budget_tokens,
            turns=task.max_turns,
            shared=task.shared_budget is not None,
            repeats=task.max_repeats,
        ),
        session_id=task.session_id,
        fork_session=task.fork_session,
        environment=command_environment(task, boundary),
        compact_at=task.compact_at,
        project_instructions=task.project_instructions,
        runs_commands=lists.permits(SHELL_TOOL.name, ToolKind.SHELL)
        or bool(task.verify_command)
        or boundary.isolated,
    )
    plan = attempt(adapter.plan, job)
    if refusals or not (plan and prompt):
        return refusals
    if problem := _unkept(task, plan, profile):
        return [problem.for_runtime(profile.kind)]
    if lists.commands or task.approve:
        load_grammar()  # Not later: the agent may be able to change the installed packages.
    return Mapped(plan, prompt, functions, contract, around.preface, around.ignored_config)


def _unkept(task: AgentTask[Any], plan: Plan, profile: AdapterProfile) -> FieldError | None:
    """Return a refusal that depends on the tools that the model gets."""
    lists, own = plan.job.lists, task.permissions
    if lists.commands and not _asks_before_commands(plan, profile):
        problem = "this runtime cannot check a command before it runs"
        if own.allowed_commands or own.disallowed_commands:
            return FieldError("permissions", f"{problem}. Remove the command rules.")
        way_out = "Use another runtime, or set project_instructions=False."
        return FieldError(
            "project_instructions",
            f"{problem}, and the project's settings deny some commands. {way_out}",
        )
    tools = {**profile.tools, **{tool.name: tool.kind for tool in KIT_TOOLS}}
    readers = [(n, kind) for n, kind in tools.items() if kind in (ToolKind.READ, ToolKind.SHELL)]
    if task.skills and not any(lists.permits(*reader) for reader in readers):
        return FieldError(
            "skills", "the tool lists allow no tool that can read a skill. Allow 'read'."
        )
    return None


def _asks_before_commands(plan: Plan, profile: AdapterProfile) -> bool:
    """Only an adapter that claims `approve` has promised to put its own tools to the gate."""
    if "approve" in profile.fields or not plan.job.lists.permits("shell", ToolKind.SHELL):
        return True
    return SHELL_TOOL in plan.kit_tools and ToolKind.SHELL not in profile.tools.values()


def _conflicts(task: AgentTask[Any], profile: AdapterProfile) -> Iterator[FieldError]:
    task_type: Any = type(task)
    for name, default in _unclaimed(task_type, profile.fields):
        if getattr(task, name) != default:
            yield FieldError(
                name, "this runtime does not support it. Remove it, or use another runtime."
            )
    effort, efforts = task.reasoning_effort, profile.reasoning_efforts
    if effort and efforts and effort not in efforts:
        yield FieldError(
            "reasoning_effort",
            f"{effort!r} is not a level of this runtime. Use one of: {', '.join(efforts)}.",
        )
    mode = task.permissions.mode
    if mode is PermissionMode.STRICT and task.permissions.network:
        yield FieldError(
            "permissions", "strict mode is offline. Turn the network off, or use default mode."
        )
    if mode is PermissionMode.CAUTIOUS and task.approve is None:
        yield FieldError(
            "approve", "cautious mode asks before every call. Give the task an approve callback."
        )


@cache
def _unclaimed(task_type: Any, claimed: frozenset[str]) -> list[tuple[str, object]]:
    blank = AgentTask("defaults")
    return [
        (field.name, getattr(blank, field.name, field.default))
        for field in dataclasses.fields(task_type)
        if field.name not in CORE_FIELDS | claimed
    ]


def _functions(task: AgentTask[Any], profile: AdapterProfile) -> dict[str, FunctionTool]:
    functions: dict[str, FunctionTool] = {}
    for tool in map(FunctionTool.of, task.tools):
        name = tool.spec.name
        if name in {*functions, *profile.tools, *ToolKind, *(kit.name for kit in KIT_TOOLS)}:
            raise FieldError(
                "tools",
                f"another tool or kind of tool is already called {name!r}. Rename your function.",
            )
        functions[name] = tool
    return functions


def command_environment(task: AgentTask[Any], boundary: Boundary) -> dict[str, str]:
    return shell_environment(
        boundary.workspace, boundary.network, {**boundary.variables, **task.env}
    )
