"""The variables of Codex's process, and of the agent's shell."""

import os
import shlex
import shutil
from pathlib import Path
from typing import Any

from agent_runtime_kit.adapter import Job, Login, Scratch

# With these, bash and zsh skip the user's start-up files before each command and hook.
_NO_STARTUP_FILES = {"SHLVL": "1", "BASH_ENV": "", "ZDOTDIR": "/dev/null"}
# Codex 0.173 sets these for its proxy, and kills a command that asks the proxy for any host.
_PROXY_VARIABLES = tuple(
    spelling(f"{prefix}_PROXY")
    for spelling in (str.upper, str.lower)
    for prefix in (
        *("HTTP", "HTTPS", "ALL", "FTP", "WS", "WSS", "PIP", "NPM_CONFIG", "NODE_USE_ENV"),
        *(
            f"{tool}_HTTP{s}"
            for tool in ("NPM_CONFIG", "YARN", "BUNDLE", "DOCKER")
            for s in ("", "S")
        ),
    )
)
# Codex 0.173 runs these outside its sandbox. Its `git status` would run the repository's filters,
# whose scripts the agent can edit. The other only slows its start.
_KEPT_FROM_CODEX = ("git", "lsb_release")


def process_environment(login: Login, scratch: Scratch) -> dict[str, str]:
    given = login.environment
    # The kit's MCP server is on loopback, where a proxy would not find it.
    direct = ",".join(filter(None, (given.get("NO_PROXY") or given.get("no_proxy"), "127.0.0.1")))
    return {
        **given,
        **_NO_STARTUP_FILES,
        **dict.fromkeys(("NO_PROXY", "no_proxy"), direct),
        "PATH": f"{_failing_programs(scratch)}:{given.get('PATH', os.defpath)}",
        "TMPDIR": str(scratch.child("tmp-").path),
        **scratch.mark,
    }


def _failing_programs(scratch: Scratch) -> Path:
    """Links, unlike scripts, also run where the temp folder is mounted `noexec`."""
    folder = scratch.child("bin-").path
    for name in _KEPT_FROM_CODEX:
        (folder / name).symlink_to(shutil.which("false", path=os.defpath) or os.devnull)
    return folder


def shell_policy(job: Job, temp: Scratch) -> dict[str, Any]:
    startup = _startup_file(job, temp) if job.boundary.confines else {}
    variables = _NO_STARTUP_FILES | startup | job.shell_environment(temp)
    return {
        "inherit": "none",
        "set": variables,
        # The user's own `set` merges into ours.
        "include_only": list(variables),
        "experimental_use_profile": False,
    }


def _startup_file(job: Job, temp: Scratch) -> dict[str, str]:
    """Undo, inside the sandbox, what Codex adds. This is for comfort, and confines nothing."""
    lines = ["unset BASH_ENV"]
    if "TMPDIR" not in job.environment:
        # The sandbox keeps its mount points and its bookkeeping at the top of the temp folder.
        lines.append(f"export TMPDIR={shlex.quote(str(temp.child('tmp-').path))}")
    if not job.boundary.network:
        lines.append(f"unset {' '.join(_PROXY_VARIABLES)}")
    file = temp.path / ".zshenv"
    file.write_text("\n".join(lines), encoding="utf-8", errors="surrogateescape")
    return {"BASH_ENV": str(file), "ZDOTDIR": str(temp.path)}
