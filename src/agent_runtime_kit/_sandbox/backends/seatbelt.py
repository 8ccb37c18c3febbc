"""The macOS sandbox: a boundary as a `sandbox-exec` profile."""

import shlex
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from ..boundary import Access, Boundary
from ..layout import Layout
from .base import Launch

PROGRAM = "/usr/bin/sandbox-exec"

_BASE = """(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata pseudo-tty ipc-posix-sem ipc-posix-shm*)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))"""
_DEVICES = '(allow file-write-data file-ioctl (literal "/dev/null") (subpath "/dev/fd"))'
_ONLINE = """(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent" "com.apple.SystemConfiguration.configd"
  "com.apple.SystemConfiguration.DNSConfiguration"))"""
_GRANTS = {
    Access.WRITE: "(allow file-read* file-write* {0})",
    Access.READ: "(allow file-read* {0})\n(deny file-write* {0})",
    Access.NONE: "(deny file-read-data file-read-xattr file-write* {0})",
}


@dataclass(frozen=True)
class Seatbelt:
    program: str = PROGRAM

    has_namespaces = False
    shortcomings = (
        "macOS cannot show other content at a path. So /tmp is closed, package stores are "
        "read-only, an offline task has no loopback, and allowed_hosts is refused.",
    )

    def around_door(self, layout: Layout, files: ExitStack) -> Launch:
        return Launch([*self._command(layout.for_commands), *layout.door_command])

    def around_vendor(self, layout: Layout, program: Path) -> str:
        command = self._command(replace(layout.for_vendor, network=True))
        return f"exec {shlex.join([*command, str(program)])}"

    def _command(self, boundary: Boundary) -> list[str]:
        # Paths are parameters, so that none can be read as profile text.
        paths = [f"-DP{index}={path}" for index, (path, _) in enumerate(boundary.rules)]
        return [self.program, "-p", profile(boundary), *paths]


def profile(boundary: Boundary) -> str:
    """Later lines win, which is the order of the rules."""
    lines = [_BASE]
    for index, (_, access) in enumerate(boundary.rules):
        lines.append(_GRANTS[access].format(f'(subpath (param "P{index}"))'))
        lines.append(f'(deny file-write-unlink (literal (param "P{index}")))')
    return "\n".join([*lines, _DEVICES, *([_ONLINE] if boundary.network else [])])
