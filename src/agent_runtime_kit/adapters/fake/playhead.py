"""Picks a script's step for each request: the main agent's, a subagent's or a summary's."""

import threading

from .steps import FullWindow, ModelRequest, Poll, Reply, Script, Step, Subagent, Together, ToolStep


class Playhead:
    """Plays a list in order. Its last step repeats, unless that is a tool: then `ending` does.

    A list holds no steps for summaries, or for waiting on a subagent. A function is asked for all.
    """

    def __init__(self, script: Script, ending: Step | None = None) -> None:
        self._script = script if callable(script) else list(script)
        self._position = 0
        self._summary = FullWindow.summary
        self._subagents: dict[str, Playhead] = {}
        self._lock = threading.Lock()
        if isinstance(steps := self._script, list):
            for step in steps:
                if not isinstance(step, Step):
                    raise TypeError(f"A script holds steps such as Reply('text'), not {step!r}.")
            if not steps or isinstance(steps[-1], ToolStep | Poll | Together | FullWindow):
                steps.append(ending or Reply())

    def next(self, request: ModelRequest) -> Step:
        if request.purpose == "subagent" and (subagent := self._subagent_for(request)):
            return subagent._own_step(request)
        return self._own_step(request)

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
            self._position = min(self._position + 1, len(self._script) - 1)
            return step

    def _subagent_for(self, request: ModelRequest) -> "Playhead | None":
        prompts = [prompt for prompt in self._subagents if prompt in request.user_text]
        return self._subagents[max(prompts, key=len)] if prompts else None
