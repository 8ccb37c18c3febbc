"""Where a task works, and what the project there adds to it and takes away from it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..._interface.lists import ToolLists
from ..._interface.machine import Machine
from ..._sandbox.boundary import Access, Boundary
from ..._sandbox.hosts import checked_hosts
from ..._sandbox.paths import nearest
from ..._sandbox.view.patterns import HiddenPaths
from ..._values.errors import FieldError
from ..._values.permissions import PermissionProfile, ToolKind
from ..._values.sizes import MAX_GOAL_BYTES, MAX_SYSTEM_BYTES
from ..._values.task import AgentTask
from ..._workspace.project.files import Project
from ..._workspace.project.instructions import Instructions
from ..._workspace.project.limits import Limits
from ..._workspace.project.search import matches
from ..._workspace.project.skills import Skills, given_folders


@dataclass(frozen=True)
class Surroundings:
    boundary: Boundary
    preface: str = ""
    """The project's instructions and the list of skills, which go before the conversation."""
    ignored_config: Mapping[str, str] | None = None
    """None if the project has no agent files."""
    limits: Limits | None = field(default=None, repr=False)

    def tighten(self, lists: ToolLists) -> ToolLists:
        if not (limits := self.limits):
            return lists
        return replace(
            lists,
            denied=lists.denied.union(limits.tools),
            commands=replace(
                lists.commands,
                denied=lists.commands.denied + limits.commands.denied,
                denied_patterns=limits.commands.denied_patterns,
            ),
            unreadable=tuple(pattern.line for pattern in limits.unreadable),
            unwritable=tuple(pattern.line for pattern in limits.unwritable),
        )


def survey(
    task: AgentTask[Any],
    private: tuple[Path, ...],
    machine: Machine,
    vendor_tools: Mapping[str, ToolKind],
) -> Surroundings:
    folder, profile = _workspace(task), task.permissions

    def draw(profile: PermissionProfile) -> Boundary:
        boundary = machine.boundary(profile, folder, private)
        return replace(boundary, allowed_hosts=checked_hosts(profile))

    boundary = draw(profile)
    if not (task.project_instructions or task.skills):
        return Surroundings(boundary)
    room = MAX_GOAL_BYTES - len(task.goal[:MAX_GOAL_BYTES].encode(errors="replace"))
    project, limits = Project(boundary, min(room, MAX_SYSTEM_BYTES)), None
    if task.project_instructions:
        tools = [name for name, kind in vendor_tools.items() if kind is not ToolKind.SHELL]
        limits = Limits(project, tools, [server.name for server in task.mcp_servers])
    hidden = limits.hidden_paths(profile) if limits else []
    given = given_folders(task.skills)
    # What the task or the project hides must not come back as a readable path.
    asked = HiddenPaths((*profile.hidden_paths, *hidden), project.workspace) if given else None
    unseen = [path for path in given if asked and _is_merely_unseen(path, boundary, asked)]
    if hidden or unseen:
        profile = replace(
            profile,
            hidden_paths=(*profile.hidden_paths, *hidden),
            readable_paths=(*profile.readable_paths, *map(Path, unseen)),
        )
        boundary = draw(profile)
    if limits:
        boundary = limits.protect(boundary, task.permissions)
    preface = _preface(task, project, boundary, given)
    ignored = project.ignored if project.ignored or project.has_agent_files else None
    return Surroundings(boundary, preface, ignored, limits)


def _is_merely_unseen(path: str, boundary: Boundary, hidden: HiddenPaths) -> bool:
    is_hidden = nearest(hidden.plain, path) or matches(tuple(hidden.patterns), path)
    return boundary.access(path) is Access.NONE and not is_hidden


def _workspace(task: AgentTask[Any]) -> Path:
    try:
        folder = (task.working_directory or Path()).expanduser().absolute()
        os.scandir(folder).close()
    except (OSError, ValueError, RuntimeError) as error:
        given = str(task.working_directory or ".")
        raise FieldError(
            "working_directory",
            f"{given!r} is not a usable folder ({error}). Check the path, or create it.",
        ) from None
    return folder


def _preface(task: AgentTask[Any], project: Project, boundary: Boundary, given: list[str]) -> str:
    skills = Skills(project, boundary)
    for folder in given:
        skills.add_given(folder)
    if not task.project_instructions:
        return "\n\n".join(skills.blocks)
    blocks = Instructions(project, boundary).gather()
    skills.add_projects()
    project.note_unused_files()
    return "\n\n".join([*blocks, *skills.blocks])
