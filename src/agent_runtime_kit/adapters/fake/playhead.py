"""Picks a script's step for each request: the main agent's, a subagent's or a summary's."""

import threading
from dataclasses import replace

from .steps import (
    FullWindow,
    ModelRequest,
    Poll,
    Reply,
    Script,
    Shell,
    Step,
    Subagent,
    Together,
    ToolStep,
)


def checked(script: Script) -> Script:
    """Return a function as it is, and steps as a tuple. Anything else fails now, not in a run."""
    if callable(script):
        return script
    if isinstance(script, Step):
        raise TypeError("A script is a list, also for one step. Put the step in [...].")
    steps = tuple(script)
    for step in steps:
        if not isinstance(step, Step):
            raise TypeError(f"A script holds steps such as Reply('text'), not {step!r}.")
    return steps


class Playhead:
    """Plays a list in order. Its last step repeats, unless that is a tool: then `ending` does.

    A list holds no steps for summaries, or for waiting on a subagent or a plain `Shell`. A function
    is asked for all.
    """

    def __init__(self, script: Script, ending: Step | None = None) -> None:
        script = checked(script)
        self._script = script if callable(script) else list(script)
        self._position = 0
        self._awaits_command = False
        self._summary = FullWindow.summary
        self._subagents: dict[str, Playhead] = {}
        self._lock = threading.Lock()
        if isinstance(steps := self._script, list) and (
            not steps or isinstance(steps[-1], ToolStep | Poll | Together | FullWindow)
        ):
            steps.append(ending or Reply())

    def next(self, request: ModelRequest) -> Step:
        subagents = self._descendants()
        prompts = [prompt for prompt in subagents if prompt in request.user_text]
        if request.purpose == "main" or not prompts:
            return self._own_step(request)
        step = subagents[prompt := max(prompts, key=len)]._own_step(request)
        if request.purpose == "compaction" and isinstance(step, Reply):
            return replace(step, value=f"{prompt}\n{step.value}")  # So that it is found again.
        return step

    def _descendants(self) -> "dict[str, Playhead]":
        """A subagent's script may start subagents too."""
        found = dict(self._subagents)
        for subagent in self._subagents.values():
            found |= subagent._descendants()
        return found

    def _own_step(self, request: ModelRequest) -> Step:
        step = self._script(request) if callable(self._script) else self._listed(request)
        if isinstance(step, FullWindow):
            self._summary = step.summary
        for part in step.steps if isinstance(step, Together) else [step]:
            # With no script of its own, a function goes on to play the subagent too.
            if isinstance(part, Subagent) and (part.script or not callable(self._script)):
                self._subagents = {**self._subagents, part.prompt: Playhead(part.script)}
        return step

    def _listed(self, request: ModelRequest) -> Step:
        assert isinstance(self._script, list)
        if request.purpose == "compaction":
            return Reply(self._summary)
        if request.subagent_running:
            return Poll()
        with self._lock:
            while isinstance(step := self._script[self._position], Poll):
                if request.command_running:
                    return step
                self._position += 1
            # Some shells hand back a slow command unasked, as Antigravity's does after 10 seconds.
            if self._awaits_command and request.command_running:
                return Poll()
            self._awaits_command = (
                isinstance(step, Shell) and not step.background and step.yield_after is None
            )
            self._position = min(self._position + 1, len(self._script) - 1)
            return step
