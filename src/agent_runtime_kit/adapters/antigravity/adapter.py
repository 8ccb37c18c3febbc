"""The adapter, and its mapping of a job. Nothing here loads the SDK before `load`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib import import_module

from agent_runtime_kit import UnsupportedTaskInputError
from agent_runtime_kit.adapter import (
    READ_TOOL,
    SEARCH_TOOL,
    SHELL_TOOL,
    AdapterProfile,
    Job,
    Login,
    Plan,
    Process,
    Scratch,
    ToolSpec,
)

from .login import LoginOptions
from .names import ANSWER_TOOL
from .profile import KIND, OFFERED_TOOLS, PROFILE, SDK_NAMES

_RESERVED = frozenset({*PROFILE.tools, *SDK_NAMES, ANSWER_TOOL, "finish", "start_subagent"})


@dataclass(frozen=True, kw_only=True)
class AntigravityPlan(Plan):
    vendor_tools: tuple[str, ...]


class AntigravityAdapter:
    def __init__(self, login: LoginOptions) -> None:
        self._login = login

    @property
    def profile(self) -> AdapterProfile:
        return PROFILE

    def login(self) -> Login:
        return self._login.find()

    def plan(self, job: Job) -> AntigravityPlan:
        kit_tools = _kit_tools(job)
        for function in job.functions:
            if function.name in _RESERVED or any(function.name == t.name for t in kit_tools):
                raise UnsupportedTaskInputError(
                    KIND, "tools", f"the agent has a tool named {function.name!r}. Rename yours."
                )
        offered = (name for name, kind in OFFERED_TOOLS.items() if job.lists.permits(name, kind))
        return AntigravityPlan(job=job, kit_tools=kit_tools, vendor_tools=tuple(offered))

    def load(self) -> None:
        import_module(".connection", __package__)
        # The SDK would import this part in its first Agent.
        import_module("google.antigravity.connections.local.local_connection")

    @asynccontextmanager
    async def launch(
        self, plan: AntigravityPlan, scratch: Scratch
    ) -> AsyncIterator[Process[AntigravityPlan]]:
        from .connection import Launcher

        yield Launcher(scratch)


def _kit_tools(job: Job) -> tuple[ToolSpec, ...]:
    # The vendor's search would read hidden files. Without a shell, nothing else lists a folder.
    has_shell = job.lists.permits(SHELL_TOOL.name, SHELL_TOOL.kind)
    wanted = (SHELL_TOOL if has_shell else READ_TOOL, SEARCH_TOOL)
    return tuple(tool for tool in wanted if job.lists.permits(tool.name, tool.kind))
