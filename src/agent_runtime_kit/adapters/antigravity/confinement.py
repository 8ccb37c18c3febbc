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
_FOR_COMMANDS = ("TERM", "PAGER", "GIT_PAGER", "BASH_ENV", "AGENT_RUNTIME_TERMINALS")


@dataclass(frozen=True)
class Confinement:
    app_folder: Path
    """Where the harness keeps fetched pages and logs. No command can plant a link in it."""
    environment: dict[str, str]
    sandbox: Sandbox | None = None


@asynccontextmanager
async def confine(job: Job, scratch: Scratch, session: SessionFiles) -> AsyncIterator[Confinement]:
    given = {**os.environ, **job.login.environment}
    program, home = _find_harness(given.get(_HARNESS)), scratch.path / "home"
    workarounds.block_video_encoder(home)
    variables = {
        "GOGC": "400",  # A short-lived Go process starts far sooner with less garbage collection.
        **job.login.environment,
        **direct_to_gateway(given),
        **dict.fromkeys(("HOME", "TMPDIR"), str(home)),
        **scratch.mark,
    }
    if not job.runs_commands:
        yield Confinement(home / "app", {**variables, _HARNESS: str(program)})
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
    vendor = VendorAccess(
        program=program,
        readable=tuple(trusted) if job.boundary.network else (),
        writable=(home, logs, session.folder.resolve()),
        shell_variables=_FOR_COMMANDS,
    )
    shared = {logs: Access.READ, prelude: Access.READ, output: Access.WRITE}
    async with job.sandbox(scratch, shared=shared, vendor=vendor) as sandbox:
        # With no other folder on its PATH, the harness finds no git to run with the agent's config.
        variables["PATH"], variables["BASH_ENV"] = str(sandbox.shell.parent), str(prelude)
        variables["AGENT_RUNTIME_TERMINALS"] = str(generated / "terminals")
        variables[_HARNESS] = str(sandbox.launcher([*variables, *_PROXIES, "TZ"]))
        yield Confinement(home / "app", variables, sandbox)


def _find_harness(named: str | None) -> Path:
    # Naming the bundled program spares the SDK a search through its list of files.
    program = Path(named or Path(antigravity.__file__).with_name("bin") / "localharness")
    if not os.access(program, os.X_OK):
        raise AgentRuntimeUnavailableError(
            KIND, f"{program} is no program. Reinstall google-antigravity, or correct {_HARNESS}."
        )
    return program.resolve()
