"""The harness's folders and variables, and the sandbox that binds it and holds its commands."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from google import antigravity

from agent_runtime_kit import AgentRuntimeUnavailableError
from agent_runtime_kit.adapter import (
    Access,
    Boundary,
    Job,
    Sandbox,
    Scratch,
    VendorAccess,
    direct_to_gateway,
)

from . import workarounds
from .profile import KIND
from .sessions import SessionFiles

_HARNESS = "ANTIGRAVITY_HARNESS_PATH"
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
_PASSED = ("TERM", "PAGER", "GIT_PAGER", "BASH_ENV", "AGENT_RUNTIME_BRAIN")


@dataclass(frozen=True)
class Confinement:
    job: Job
    session: SessionFiles
    app_folder: Path
    """Where the harness keeps fetched pages and logs. No command can plant a link in it."""
    environment: dict[str, str]
    sandbox: Sandbox | None = None

    def hold(self, what: Literal["starts", "exits"], held: bool) -> None:
        """Make commands wait in `command.bash`, or let them go on."""
        if self.sandbox:
            flag = Path(self.environment["BASH_ENV"]).with_name(what)
            flag.touch() if held else flag.unlink(missing_ok=True)

    @asynccontextmanager
    async def standing_still(self) -> AsyncIterator[Boundary]:
        """The mounts leave the harness its session and /proc, where a swapped link could lead."""
        try:
            await self._pause(True)
            yield (self.sandbox or self.job).boundary
        finally:
            await self._pause(False)

    async def _pause(self, paused: bool) -> None:
        self.hold("starts", paused)
        if self.sandbox:
            await self.sandbox.pause(paused)


@asynccontextmanager
async def confine(job: Job, scratch: Scratch, session: SessionFiles) -> AsyncIterator[Confinement]:
    given = {**os.environ, **job.login.environment}
    # Naming the bundled program spares the SDK a search through its list of files.
    bundled = Path(antigravity.__file__).with_name("bin") / "localharness"
    program, home = Path(given.get(_HARNESS) or bundled).resolve(), scratch.path / "home"
    if not os.access(program, os.X_OK):
        raise AgentRuntimeUnavailableError(
            KIND,
            f"{program} is not an executable program. Reinstall google-antigravity, or "
            f"correct {_HARNESS}.",
        )
    workarounds.block_unpacking(home)
    variables = {
        "GOGC": "400",  # A short-lived Go process starts far sooner with less garbage collection.
        **job.login.environment,
        **direct_to_gateway(given),
        **dict.fromkeys(("HOME", "TMPDIR"), str(home)),
        **scratch.mark,
    }
    if not job.runs_commands:
        yield Confinement(job, session, home / "app", {**variables, _HARNESS: str(program)})
        return
    logs, prelude = home / "app/brain", scratch.path / "commands/prelude"
    for folder in (logs, output := prelude.with_name("output")):
        folder.mkdir(parents=True)
    prelude.write_text(workarounds.COMMAND_PRELUDE)
    trusted: list[Path] = []
    for name in filter(given.get, ("SSL_CERT_FILE", "SSL_CERT_DIR")):
        trusted += (paths := [Path(path).resolve() for path in given[name].split(":") if path])
        variables[name] = ":".join(map(str, paths))
    reads, writes = tuple(trusted) if job.boundary.network else (), (home, logs, session.folder)
    vendor = VendorAccess(program=program, readable=reads, writable=writes, shell_variables=_PASSED)
    shared = {logs: Access.READ, prelude.parent: Access.READ, output: Access.WRITE}
    async with job.sandbox(scratch, shared=shared, vendor=vendor) as sandbox:
        for search in map(sandbox.shell.with_name, ("git", "grep")):
            search.write_text(workarounds.SEARCH_SCRIPT)
            search.chmod(0o700)
        # With no other folder on its PATH, the harness runs nothing outside the sandbox.
        variables["PATH"], variables["BASH_ENV"] = str(sandbox.shell.parent), str(prelude)
        variables["AGENT_RUNTIME_BRAIN"] = str(logs)
        variables[_HARNESS] = str(sandbox.launcher([*variables, *_PROXIES, "TZ"]))
        yield Confinement(job, session, home / "app", variables, sandbox)
