"""Run other programs: never through a shell, never for ever, and leaving nothing behind."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from .stage import StageError

MINUTE = 60


@dataclass(frozen=True)
class Finished:
    program: str
    status: int
    stdout: str
    stderr: str

    @property
    def ending(self) -> str:
        """The last of the output, where programs say what went wrong."""
        return (self.stdout + self.stderr).strip()[-3000:]

    def unwrap(self) -> str:
        if self.status != 0:
            raise StageError(f"{self.program} ended with status {self.status}: {self.ending}")
        return self.stdout.strip()


def run(
    *command: str | Path,
    cwd: Path,
    env: Mapping[str, str] | None = None,
    timeout: float = 15 * MINUTE,
) -> Finished:
    program = Path(command[0]).name
    # Files, because a pipe stays open for as long as any stray child holds it.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise StageError(f"{program} did not finish within {timeout:g} seconds.") from None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        stdout.seek(0)
        stderr.seek(0)
        texts = (file.read().decode(errors="replace") for file in (stdout, stderr))
        return Finished(program, status, *texts)


def git(*arguments: str | Path, cwd: Path) -> str:
    return run("git", *arguments, cwd=cwd).unwrap()


def uv(*arguments: str | Path, cwd: Path) -> str:
    return run(find_uv_bin(), *arguments, cwd=cwd, env=installer_environment()).unwrap()


def installer_environment() -> dict[str, str]:
    """The user's own, for their index and its login. So nothing downloaded may run in it."""
    return {
        **os.environ,
        "PATH": os.pathsep.join([str(Path(find_uv_bin()).parent), *os.get_exec_path()]),
        "PYTHON": sys.executable,
        "UV_PYTHON": sys.executable,
        # Building an sdist runs its code, and compiling runs every installed .pth file.
        "UV_NO_BUILD": "1",
        "UV_COMPILE_BYTECODE": "0",
        "PIP_ONLY_BINARY": ":all:",
        "npm_config_ignore_scripts": "true",
        "NO_COLOR": "1",
    }
