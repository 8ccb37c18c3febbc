"""The binary's own folders. It runs and loads nothing from a place that a command can write."""

import asyncio
import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from claude_agent_sdk import project_key_for_directory

from agent_runtime_kit.adapter import Access, Boundary, Sandbox, Scratch, VendorAccess, in_thread

from .hiding import deny_rules, rules
from .plan import ClaudePlan
from .workarounds import BINARY, PROJECT_NAME, RIPGREP, SHELL_VARIABLES

# Each names a file that the binary reads. It gets a copy, because it may not see the original.
_TOKEN_FILES = ("ANTHROPIC_IDENTITY_TOKEN_FILE", "AZURE_FEDERATED_TOKEN_FILE")
_FILES = (
    *("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "AZURE_CLIENT_CERTIFICATE_PATH"),
    *("CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY", *_TOKEN_FILES),
)
_FOLDERS = ("TMPDIR", "XDG_RUNTIME_DIR", *(f"XDG_{x}_HOME" for x in ("CACHE", "CONFIG", "DATA")))
_TOKEN_SECONDS = 5
_REFUSE = 'echo "This shell is outside the task\'s sandbox, so nothing runs." >&2; exit 126\n'


class Home:
    """Lay the folders out. It blocks, so make it on a thread."""

    def __init__(self, plan: ClaudePlan, scratch: Scratch) -> None:
        self._login, self._mark = plan.login, scratch.mark
        self._agents_home = plan.job.environment.get("HOME") or str(Path.home())
        self.private = scratch.path / "private"
        self._config = scratch.path / "config"
        # Long outputs go here, so commands can read it. Each transcript is a link to `_sessions`.
        self._project = self._config / "projects" / PROJECT_NAME
        self._temp = scratch.path / "tmp"
        self._task_outputs = self._temp / f"claude-{os.getuid()}"
        self._sessions = _sessions_folder(plan)
        for folder in (self.private, self._project, self._task_outputs):
            folder.mkdir(0o700, parents=True)
        self._sessions.mkdir(0o700, parents=True, exist_ok=True)
        self._copies = {name: self._copy(name) for name in _FILES if self._original(name)}
        (self._config / ".claude.json").write_text(json.dumps(plan.login.account))
        for name in ("remote-settings.json", "policy-limits.json"):  # An organization's, as cached.
            with suppress(OSError):
                shutil.copy(self._sessions.parents[1] / name, self._config)
        # With a file in this folder's place, the binary takes no snapshot of the user's shell.
        (self._config / "shell-snapshots").touch()
        self.write(".zshenv", _REFUSE)

    def add_programs(self, sandbox: Sandbox) -> None:
        """The binary's searches run as commands. It gets no git, which a repository can steer."""
        rg = RIPGREP.format(python=sandbox.python, binary=str(BINARY), shell=str(sandbox.shell))
        for name, script in {"rg": rg, "git": "#!/usr/bin/env false\n"}.items():
            Path(self.write(name, script)).chmod(0o700)

    @property
    def shared(self) -> dict[Path, Access]:
        readable = (self._project, self._task_outputs, BINARY)
        return {self._temp: Access.WRITE, **dict.fromkeys(readable, Access.READ)}

    @property
    def access(self) -> VendorAccess:
        writable = (self.private, self._config, self._project, self._task_outputs, *self._stores)
        return VendorAccess(program=BINARY, writable=writable, shell_variables=SHELL_VARIABLES)

    def deny_rules(self, boundary: Boundary) -> list[str]:
        """Keep the file tools from what the binary can reach and a command cannot."""
        return [
            *deny_rules(boundary, (Path("/proc"), self.private, *self._stores)),
            *rules("Edit", self._config),
            *rules("Edit", self._task_outputs),
            *rules("Read", self._config, "/[.a-oq-z]*"),  # These two spare only `projects`.
            *rules("Read", self._config, "/p[a-qs-z]*"),
        ]

    @property
    def _stores(self) -> list[Path]:
        return [path for path in (self._sessions, self._login.saved_in) if path]

    def variables(self, sandbox: Sandbox | None) -> dict[str, str]:
        variables = {
            **self._copies,
            **self._mark,
            **dict.fromkeys(_FOLDERS, str(self.private)),
            "CLAUDE_CONFIG_DIR": str(self._config),
            "CLAUDE_CODE_PROJECT_DIR_NAME": PROJECT_NAME,
            "CLAUDE_CODE_TMPDIR": str(self._temp),
        }
        if sys.platform != "darwin":  # There the home leads to the keychain.
            variables["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = str(self._login.saved_in or self._config)
            variables["HOME"] = self._agents_home  # For `~` in a file tool's path.
        if sandbox:
            variables |= {
                **dict.fromkeys(("CLAUDE_CODE_SHELL", "SHELL"), str(sandbox.shell)),
                "PATH": f"{sandbox.shell.parent}:{self.private}:{os.defpath}",
                "USE_BUILTIN_RIPGREP": "0",
                # Any other bash or zsh that the binary starts reads this first.
                "BASH_ENV": str(self.private / ".zshenv"),
                "ZDOTDIR": str(self.private),
            }
        return variables

    def write(self, name: str, text: str) -> str:
        (self.private / name).write_text(text, encoding="utf-8")
        return str(self.private / name)

    def store(self, session_id: str) -> None:
        """Have the binary write a session to the data folder, with what it has written so far."""
        link, stored = (
            folder / f"{session_id}.jsonl" for folder in (self._project, self._sessions)
        )
        if not link.is_symlink():
            with suppress(FileNotFoundError):
                shutil.copy(link, stored)
            (self.private / "link").symlink_to(stored)
            (self.private / "link").replace(link)

    def forget(self, session_id: str) -> None:
        """Remove a session's images and outputs, which the next task's commands could read."""
        for folder in (self._project / session_id, *self._task_outputs.glob(f"*/{session_id}")):
            with suppress(FileNotFoundError):
                shutil.rmtree(folder)

    async def follow_tokens(self) -> None:
        """A platform replaces an identity token before it expires."""
        while names := [name for name in _TOKEN_FILES if name in self._copies]:
            await asyncio.sleep(_TOKEN_SECONDS)
            for name in names:
                await in_thread(self._copy, name)

    def _original(self, name: str) -> str | None:
        return self._login.environment.get(name, os.environ.get(name))

    def _copy(self, name: str) -> str:
        with suppress(OSError):  # Whoever needs a missing file reports it.
            shutil.copyfile(self._original(name) or "", self.private / "new").replace(
                self.private / name
            )
        return str(self.private / name)


def _sessions_folder(plan: ClaudePlan) -> Path:
    """A session stays in the folder of the workspace where it began."""
    assert plan.login.data_dir
    projects, name = (plan.login.data_dir / "projects").resolve(), f"{plan.job.session_id}.jsonl"
    found = list(projects.glob(f"*/{name}")) if plan.job.session_id else []
    if found:
        return max(found, key=lambda file: file.stat().st_mtime).parent
    return projects / project_key_for_directory(plan.job.workspace)
