"""The macOS sandbox: a boundary as a `sandbox-exec` profile."""

import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from .boundary import Access, Boundary
from .bubblewrap import Launch, open_file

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

    def wrap(
        self, argv: Sequence[str], boundary: Boundary, env: Mapping[str, str], files: ExitStack
    ) -> Launch:
        # Paths are parameters, so that none can be read as profile text.
        paths = [f"-DP{index}={path}" for index, (path, _) in enumerate(boundary.rules)]
        # Set inside, since a variable could act on sandbox-exec itself.
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())
        variables = open_file(os.fsencode(exports), files)
        inner = ["/bin/sh", "-c", f'. /dev/fd/{variables}; exec "$@"', "sh", *argv]
        return Launch([self.program, "-p", profile(boundary), *paths, *inner], {}, (variables,))


def profile(boundary: Boundary) -> str:
    """Later lines win, which is the order of the rules."""
    lines = [_BASE]
    for index, (_, access) in enumerate(boundary.rules):
        lines.append(_GRANTS[access].format(f'(subpath (param "P{index}"))'))
        lines.append(f'(deny file-write-unlink (literal (param "P{index}")))')
    return "\n".join([*lines, _DEVICES, *([_ONLINE] if boundary.network else [])])
