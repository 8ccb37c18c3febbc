"""What leans on behaviour that Codex 0.173 does not document.

Each has a test in `test_workarounds.py`. Unless only speed is at stake, that fails when Codex no
longer behaves this way.
"""

import asyncio
import os
import re
import shutil
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_runtime_kit.adapter import Scratch, cache_folder

# With this, Codex cannot run a command or touch a file by itself.
NO_LOCAL_ENVIRONMENT = {"CODEX_EXEC_SERVER_URL": "none"}
_SYSTEM_CERTIFICATES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


def divert_notifications(client: Any, listener: Callable[[Any], object]) -> None:
    """The client would sort them by turn, and drop those of a turn that it did not start."""
    client._router.route_notification = listener


def failing_programs(scratch: Scratch) -> Path:
    """Return a folder for the front of Codex's own `PATH`.

    Whenever it takes a workspace for local, Codex runs `git status` on the host, and with it the
    repository's filters, whose scripts the agent can edit. `lsb_release` only slows its start.
    """
    folder = scratch.child("bin-").path
    for name in ("git", "lsb_release"):
        # Links, unlike scripts, also run where the temp folder is mounted `noexec`.
        (folder / name).symlink_to(shutil.which("false", path=os.defpath) or os.devnull)
    return folder


def hook_shell(scratch: Scratch) -> Path:
    """Return a stand-in for `$SHELL`. Codex runs hooks as `$SHELL -lc`, which reads profiles."""
    shell = scratch.path / "hook-shell"
    # With -p, bash takes no start-up file and no function from its variables.
    shell.write_text(f'#!{shutil.which("bash", path=os.defpath) or "/bin/bash"} -p\neval "$2"\n')
    shell.chmod(0o700)
    if os.access(shell, os.X_OK):
        return shell
    # The temp folder is mounted `noexec`. No hook may ever find this file half written.
    cache_folder().mkdir(parents=True, exist_ok=True)
    copy = shutil.copy(shell, cache_folder() / scratch.path.name)
    return Path(copy).replace(cache_folder() / "codex-hook-shell")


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


def shell_programs(package: Path, scratch: Scratch) -> Path:
    """Return a folder with the programs that Codex's models expect on the shell's `PATH`."""
    folder = scratch.child("bin-").path
    (folder / "apply_patch").symlink_to(package / "bin" / "codex")  # It acts by its name.
    (folder / "rg").symlink_to(package / "codex-path" / "rg")
    return folder


def is_skill_lookup(method: str, params: Mapping[str, Any]) -> bool:
    """No setting keeps Codex from the workspace's skills, but it gives up if this request fails."""
    return method == "fs/getMetadata" and params["path"].endswith("/.agents/skills")


def acknowledge_now(transport: asyncio.BaseTransport) -> None:
    """Codex holds a frame back until its last is acknowledged, which Linux delays by 40 ms."""
    with suppress(AttributeError, OSError):
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


def in_frames(text: str, size: int = 8 << 20) -> str | list[str]:
    """Codex hangs up at a WebSocket frame of over 16 MiB."""
    return [text[n : n + size] for n in range(0, len(text), size)] if len(text) > size else text


def withdrawing_instructions(new: str | None) -> list[object]:
    """Return items for a resumed thread, which keeps its first instructions whatever we pass."""
    text = (
        "A new task begins in this session. Instructions that the application gave for earlier "
        f"tasks no longer apply.\n\n{new or ''}"
    )
    content = [{"type": "input_text", "text": text.rstrip()}]
    return [{"type": "message", "role": "developer", "content": content}]
