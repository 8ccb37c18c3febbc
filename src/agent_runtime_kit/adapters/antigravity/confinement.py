"""The harness's folders and variables, and the sandbox that binds it and holds its commands."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from google import antigravity

from agent_runtime_kit import AgentRuntimeUnavailableError
from agent_runtime_kit.adapter import Access, Job, Sandbox, Scratch, VendorAccess, direct_to_gateway

from . import workarounds
from .profile import KIND
from .sessions import SessionFiles

_HARNESS = "ANTIGRAVITY_HARNESS_PATH"
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
_PASSED = ("TERM", "PAGER", "GIT_PAGER", "BASH_ENV", "AGENT_RUNTIME_TERMINALS")


@dataclass(frozen=True)
class Confinement:
    job: Job
    session: SessionFiles
    app_folder: Path
    """Where the harness keeps fetched pages and logs. No command can plant a link in it."""
    environment: dict[str, str]
    sandbox: Sandbox | None = None

    def hold_exits(self, held: bool) -> None:
        if self.sandbox:
            flag = Path(self.environment["BASH_ENV"]).with_name("held")
            flag.touch() if held else flag.unlink(missing_ok=True)


@asynccontextmanager
async def confine(job: Job, scratch: Scratch, session: SessionFiles) -> AsyncIterator[Confinement]:
    given = {**os.environ, **job.login.environment}
    # Naming the bundled program spares the SDK a search through its list of files.
    bundled = Path(antigravity.__file__).with_name("bin") / "localharness"
    program, home = Path(given.get(_HARNESS) or bundled).resolve(), scratch.path / "home"
    if not os.access(program, os.X_OK):
        raise AgentRuntimeUnavailableError(
            KIND, f"{program} is no program. Reinstall google-antigravity, or correct {_HARNESS}."
        )
    workarounds.block_video_encoder(home)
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
    generated = home / "app/brain" / session.conversation_id / ".system_generated"
    logs, prelude = generated / "tasks", scratch.path / "commands/prelude"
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
        # With no other folder on its PATH, the harness finds no git to run with the agent's config.
        variables["PATH"], variables["BASH_ENV"] = str(sandbox.shell.parent), str(prelude)
        variables["AGENT_RUNTIME_TERMINALS"] = str(generated / "terminals")
        variables[_HARNESS] = str(sandbox.launcher([*variables, *_PROXIES, "TZ"]))
        yield Confinement(job, session, home / "app", variables, sandbox)
