"""`agent-runtime sandbox`: one command, exactly as an agent's would run, with no model."""

import asyncio
import shlex
from collections.abc import Sequence
from functools import partial
from typing import Any

from .._core.admission.mapping import command_environment
from .._core.admission.surroundings import survey
from .._interface.machine import Machine
from .._sandbox.layout import SandboxError, find_bash
from .._sandbox.proof import backend_for
from .._sandbox.sandbox import Sandbox
from .._sandbox.scratch import private_folder
from .._values.errors import FieldError
from .._values.result import AgentResult
from .._values.task import AgentTask
from .errors import say
from .exits import CommandError, Exit
from .signals import on_interrupt
from .terminal import open_console
from .wording import remarks


def run_in_sandbox(task: AgentTask[Any], words: Sequence[str]) -> int:
    # One word may be a whole line, as a model writes it. Several are a program and its arguments.
    line = words[0] if len(words) == 1 else shlex.join(words)
    if obstacle := Machine().obstacle():
        raise CommandError(obstacle, Exit.UNAVAILABLE)
    try:
        return asyncio.run(_run(task, line))
    except FieldError as problem:
        raise problem.for_runtime("the sandbox") from None
    except SandboxError as error:
        raise CommandError(str(error), Exit.UNAVAILABLE) from None


async def _run(task: AgentTask[Any], line: str) -> int:
    boundary = survey(task, (), Machine(), {}).boundary
    environment, backend = command_environment(task, boundary), partial(backend_for, boundary)
    argv = [find_bash(), "--noprofile", "--norc", "-c", line]
    async with (
        private_folder() as scratch,
        Sandbox(boundary, environment, scratch, backend) as sandbox,
    ):
        with on_interrupt(sandbox.end) as signalled:
            try:
                async with sandbox.started(argv, (0, 1, 2)) as exit_code:
                    code = await exit_code()
            except SandboxError:
                if not signalled:
                    raise
                code = signalled[0]
    for host in sandbox.blocked_hosts:
        say(
            open_console(stderr=True), "warning", f"{host} was blocked. Allow it with --allow-host."
        )
    said = [*remarks(AgentResult(metadata=sandbox.git.metadata())), sandbox.git.problem]
    for remark in filter(None, said):
        say(open_console(stderr=True), "warning", remark)
    return code
