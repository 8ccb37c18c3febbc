"""The agent's files, variables and command, and the sandbox that holds it."""

import os
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from agent_runtime_kit import UnsupportedTaskInputError
from agent_runtime_kit.adapter import Access, Route, Sandbox, Scratch, direct_to_gateway

from .plan import AcpPlan
from .templates import Values

# An agent may set these for its commands, over the sandbox's identity and signing settings for git.
_GIT_SETTINGS = ("GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_CONFIG_COUNT")


@dataclass(frozen=True)
class Confinement:
    plan: AcpPlan
    route: Route
    folder: Path
    cache: Path | None

    @property
    def values(self) -> Values:
        return Values(
            url=self.route.url,
            key=self.route.key,
            model=self.plan.model,
            home=self.folder / "home",
            cache=self.cache or self.folder / "home" / "start-up",
            workspace=self.plan.job.workspace,
        )

    def sandbox(self, scratch: Scratch) -> Sandbox:
        """Write the agent's files, and return its sandbox. Call it on a thread."""
        job, preset, program = self.plan.job, self.plan.preset, self.plan.login.program
        assert program
        self._refuse_conflicts()
        self.values.make_home(preset.files)
        shared = {self.folder: Access.READ, self.values.home: Access.WRITE}
        if self.cache:
            shared[self.cache] = Access.READ
        masks = {path.resolve(): Access.NONE for path in self._visible(preset.masks)}
        for path in masks:
            if job.workspace.is_relative_to(path):
                problem = f"the agent's settings folder leads to {path}. Remove that link."
                raise UnsupportedTaskInputError(preset.kind, "working_directory", problem)
        job = replace(job, boundary=job.boundary.with_rules(masks))
        for path in program.installations:  # One may lie in a mask, as `~/.kimi-code/bin` does.
            if job.boundary.access(path) is Access.NONE:
                shared[path] = Access.READ
        return job.sandbox(scratch, shared=shared, ports=[urlsplit(self.route.url).port or 0])

    def command(self) -> list[str]:
        program = self.plan.login.program
        assert program
        return [*map(str, program.files), *map(self.values.filled, self.plan.preset.command[1:])]

    def variables(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """Return those that the agent gets on top of a command's. Call it on a thread."""
        plan = self.plan
        own = {name: self.values.filled(value) for name, value in plan.preset.environment.items()}
        given = {k: v for k, v in plan.login.environment.items() if k not in inherited}
        has_proxy = any(name.lower().endswith("_proxy") for name in inherited)
        direct = inherited.get("no_proxy") or inherited.get("NO_PROXY", "")
        if has_proxy and urlsplit(self.route.url).hostname not in direct.split(","):
            given |= direct_to_gateway(inherited)
        variables = given | own
        if plan.preset.runs_bash:
            variables |= self._undone_by_bash(variables, inherited)
        return variables | {"PWD": str(plan.job.workspace)}

    def _undone_by_bash(
        self, own: Mapping[str, str], inherited: Mapping[str, str]
    ) -> dict[str, str]:
        """The agent runs git, grep and bash by itself, past the gate. None may be the task's."""
        workspace, script = self.plan.job.workspace, self.folder / "variables"
        folders = map(Path, own.get("PATH", inherited["PATH"]).split(os.pathsep))
        trusted = [str(f) for f in folders if f.is_absolute() and not f.is_relative_to(workspace)]
        added = {"PATH": os.pathsep.join([*self._shims(), *(trusted or [os.defpath])])}
        added |= dict.fromkeys(("BASH_ENV", "TASK_VARIABLES"), str(script))
        added["GIT_CONFIG_GLOBAL"] = os.devnull  # A file tool can write ~/.gitconfig.
        lines = [
            f"export {name}={shlex.quote(inherited[name])}"
            if name in inherited
            else f"unset {name}"
            for name in (*own, *added, *_GIT_SETTINGS)
            if name.isidentifier()
        ]
        script.write_text("\n".join(lines), encoding="utf-8", errors="surrogateescape")
        return added

    def _shims(self) -> list[str]:
        """Write them, and return what leads to them on `PATH`."""
        shims, folder = self.plan.preset.shims, self.folder / "shims"
        for name, text in shims.items():
            folder.mkdir(exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
            (folder / name).chmod(0o755)
        return [str(folder)] if shims else []

    def _refuse_conflicts(self) -> None:
        preset, job = self.plan.preset, self.plan.job
        for name in preset.environment.keys() & job.environment.keys() - {"HOME"}:
            if not preset.runs_bash and name not in job.boundary.variables:
                problem = f"the agent needs its own {name}, which its commands inherit. Remove it."
                raise UnsupportedTaskInputError(preset.kind, "env", problem)
        if not job.project_instructions and (
            file := next(self._visible(preset.instructions), None)
        ):
            problem = f"the agent reads {file} by itself. Add that file to hidden_paths."
            raise UnsupportedTaskInputError(preset.kind, "project_instructions", problem)

    def _visible(self, names: tuple[str, ...]) -> Iterator[Path]:
        boundary = self.plan.job.boundary
        for folder in (boundary.workspace, *boundary.workspace.parents):
            for path in (folder / name for name in names):
                if os.path.exists(path) and boundary.access(path) is not Access.NONE:  # noqa: PTH110
                    yield path
