"""What leans on behaviour that Codex 0.173 does not document.

Each has a test in `test_workarounds.py` that fails when Codex no longer behaves that way.
"""

import os
import re
import shlex
import shutil
import stat
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from agent_runtime_kit.adapter import FileLock, Job, Scratch

# Codex makes these read-only at the top of each writable folder.
PROTECTED = (".git", ".codex", ".agents", ".aws")
# Codex sets these for its proxy, and kills a command that asks the proxy for any host.
_PROXY_VARIABLES = [
    spelling(f"{prefix}_PROXY")
    for spelling in (str.upper, str.lower)
    for prefix in (
        *("HTTP", "HTTPS", "ALL", "FTP", "WS", "WSS", "PIP", "NPM_CONFIG", "NODE_USE_ENV"),
        *("NPM_CONFIG_HTTP", "YARN_HTTP", "BUNDLE_HTTP", "DOCKER_HTTP"),
        *("NPM_CONFIG_HTTPS", "YARN_HTTPS", "BUNDLE_HTTPS", "DOCKER_HTTPS"),
    )
]
_SYSTEM_CERTIFICATES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
# Tidying up takes a moment. A lock that lasts longer is some other program's.
_LOCK_PATIENCE = 0.1


def failing_programs(scratch: Scratch) -> Path:
    """Return a folder for the front of Codex's own `PATH`.

    Codex runs `git status` outside its sandbox, and with it the repository's filters, whose
    scripts the agent can edit. `lsb_release` only slows its start.
    """
    folder = scratch.child("bin-").path
    for name in ("git", "lsb_release"):
        # Links, unlike scripts, also run where the temp folder is mounted `noexec`.
        (folder / name).symlink_to(shutil.which("false", path=os.defpath) or os.devnull)
    return folder


def hook_shell(scratch: Scratch) -> Path | None:
    """Return a stand-in for `$SHELL`, unless the file system forbids running it.

    A thread with no environment runs its hooks as `$SHELL -lc`, which reads start-up files.
    """
    shell = scratch.path / "hook-shell"
    shell.write_text('#!/bin/sh\neval "$2"\n')
    shell.chmod(0o700)
    return shell if os.access(shell, os.X_OK) else None


def quick_certificates(variables: Mapping[str, str], scratch: Scratch) -> dict[str, str]:
    """Return variables under which Codex trusts the same certificates, and loads them faster.

    It loads them for every model call, even over plain HTTP, and is quicker about it with a
    `CODEX_CA_CERTIFICATE`. One of the bundle's own certificates adds no trust.
    """
    bundle = variables.get("SSL_CERT_FILE")
    if not (bundle or variables.get("SSL_CERT_DIR")):
        bundle = next(filter(os.path.isfile, _SYSTEM_CERTIFICATES), None)
    if bundle and not variables.get("CODEX_CA_CERTIFICATE"):
        with suppress(OSError):
            if first := _CERTIFICATE.search(Path(bundle).read_bytes()):
                (file := scratch.path / "certificate.pem").write_bytes(first[0])
                return {"SSL_CERT_FILE": bundle, "CODEX_CA_CERTIFICATE": str(file)}
    return {}


def startup_file(job: Job, temp: Scratch) -> dict[str, str]:
    """Return variables that undo, inside the sandbox, what Codex adds. They confine nothing."""
    lines = ["unset BASH_ENV"]
    if "TMPDIR" not in job.environment:
        # The sandbox keeps its mount points and its bookkeeping at the top of the temp folder.
        lines.append(f"export TMPDIR={shlex.quote(str(temp.child('tmp-').path))}")
    if not job.boundary.network:
        lines.append(f"unset {' '.join(_PROXY_VARIABLES)}")
    file = temp.path / ".zshenv"
    file.write_text("\n".join(lines), encoding="utf-8", errors="surrogateescape")
    return {"BASH_ENV": str(file), "ZDOTDIR": str(temp.path)}


def withdrawing_instructions(new: str | None) -> list[object]:
    """Return items for a resumed thread, which keeps its first instructions whatever we pass."""
    text = (
        "A new task begins in this session. Instructions that the application gave for earlier "
        f"tasks no longer apply.\n\n{new or ''}"
    )
    content = [{"type": "input_text", "text": text.rstrip()}]
    return [{"type": "message", "role": "developer", "content": content}]


class MountPoints:
    """Makes the empty folders that Codex's sandbox mounts over, and removes them again.

    Left to itself, Codex makes them for each command. It leaves them behind when the command is
    killed, and removes them while another task's command in the same workspace needs them. It
    does neither to a folder that was there before.

    All tasks that hold a folder share a lock on it. The last one to let go tidies up.
    """

    def __init__(self, folders: list[Path], scratch: Scratch) -> None:
        self._folders = folders
        self._scratch = scratch
        self._held: ExitStack | None = None

    async def hold(self) -> None:
        if self._held is None:
            self._held = held = ExitStack()
            # Codex can mount nothing in a file, or in a folder that we cannot write.
            for folder in filter(os.path.isdir, self._folders):
                with suppress(OSError):
                    await self._hold(folder, held)

    def release(self) -> None:
        if self._held:
            self._held.close()
        self._held = None

    async def _hold(self, folder: Path, held: ExitStack) -> None:
        paths = [folder / name for name in PROTECTED]
        # Without a lock, the folders go when the process does.
        if lock := await FileLock.take(folder, patience=_LOCK_PATIENCE, shared=True):
            held.callback(_tidy_up, held.enter_context(lock), paths)
        for path in paths:
            with suppress(FileExistsError):
                # The sticky bit tells ours from an empty folder of the user's.
                path.mkdir(0o777 | stat.S_ISVTX)
            if _is_ours(path):
                link = self._scratch.remove_with_me(path)
                if lock:
                    held.callback(link.unlink, missing_ok=True)


def _tidy_up(lock: FileLock, paths: list[Path]) -> None:
    for path in paths if lock.is_last_holder() else ():
        with suppress(OSError):
            if _is_ours(path):
                path.rmdir()


def _is_ours(path: Path) -> bool:
    return bool(path.lstat().st_mode & stat.S_ISVTX)
