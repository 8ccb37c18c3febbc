"""The macOS sandbox: a boundary as a `sandbox-exec` profile."""

import shlex
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ..boundary import Access, Boundary
from ..layout import Layout
from .base import Launch

PROGRAM = "/usr/bin/sandbox-exec"

_BASE = """(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata ipc-posix-sem ipc-posix-shm*)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))"""
# The JVM asks for the processor's type with a call that counts as a write.
_JAVA = '(allow sysctl-write (sysctl-name "kern.grade_cputype"))'
_PREFERENCES = """(allow user-preference-read)
(allow mach-lookup (global-name "com.apple.cfprefsd.agent" "com.apple.cfprefsd.daemon")
  (local-name "com.apple.cfprefsd.agent"))"""
# The loader opens / itself.
_DEVICES = """(allow file-read-data (literal "/" "/dev/random" "/dev/urandom" "/dev/zero"))
(allow file-read-data file-write-data file-ioctl (literal "/dev/null") (subpath "/dev/fd"))"""
# Only terminals that were opened inside carry the extension, so the user's own stay closed.
_TERMINALS = """(allow pseudo-tty)
(allow file-read-data file-write-data file-ioctl (literal "/dev/ptmx")
  (require-all (extension "com.apple.sandbox.pty") (regex #"^/dev/ttys[0-9]+$")))"""
_OWN_SOCKETS = """(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local unix-socket (subpath (param "TEMP"))))
(allow network-outbound (remote unix-socket (subpath (param "TEMP"))))"""
_ONLINE = """(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent" "com.apple.SystemConfiguration.configd"
  "com.apple.SystemConfiguration.DNSConfiguration"))"""
_DOOR = '(allow network-outbound (remote unix-socket (literal (param "DOOR"))))'
# Each names the same operations, since a rule for one outranks a later rule for `file-read*`.
_GRANTS = {
    Access.WRITE: "(allow file-read-data file-read-xattr file-write* {0})",
    Access.READ: "(allow file-read-data file-read-xattr {0})\n(deny file-write* {0})",
    Access.NONE: "(deny file-read-data file-read-xattr file-write* {0})",
}


@dataclass(frozen=True)
class Seatbelt:
    program: str = PROGRAM

    has_namespaces = False
    shortcomings = (
        "macOS cannot show other content at a path. So /tmp is closed, package stores are "
        "read-only, caches start empty, an offline task has no loopback, and allowed_hosts is "
        "refused.",
    )

    def around_door(self, layout: Layout, files: ExitStack) -> Launch:
        boundary = layout.for_commands
        if boundary.private:
            furnish_home(boundary, layout.temp / "home")
        return Launch([*self._command(profile(boundary), boundary, layout), *layout.door_command])

    def around_vendor(self, layout: Layout, program: Path) -> str:
        text = "\n".join([profile(layout.for_vendor), _ONLINE, _DOOR])
        return f"exec {shlex.join([*self._command(text, layout.for_vendor, layout), str(program)])}"

    def _command(self, text: str, boundary: Boundary, layout: Layout) -> list[str]:
        # Paths are parameters, so that none can be read as profile text.
        paths = [f"-DP{index}={path}" for index, (path, _) in enumerate(boundary.rules)]
        sockets = [f"-DTEMP={layout.temp}", f"-DDOOR={layout.address}"]
        return [self.program, "-p", text, *paths, *sockets]


def profile(boundary: Boundary) -> str:
    """Later lines win, which is the order of the rules."""
    lines = [_BASE, _JAVA, _PREFERENCES]
    for index, (_, access) in enumerate(boundary.rules):
        lines.append(_GRANTS[access].format(f'(subpath (param "P{index}"))'))
        lines.append(f'(deny file-write-unlink (literal (param "P{index}")))')
    online = [_ONLINE] if boundary.network else []
    return "\n".join([*lines, _DEVICES, _TERMINALS, _OWN_SOCKETS, *online])


def furnish_home(boundary: Boundary, home: Path) -> None:
    """Give the folder that stands for the home its settings, and links to what is visible."""
    real = Path(boundary.variables["HOME"]).resolve()
    visible = [path for path, access in boundary.rules if access is not Access.NONE]
    links = {path: path for path in visible if path not in boundary.caches}
    links |= {link: link.resolve() for link in boundary.links}
    for path in sorted({*links, *boundary.rewritten}):
        if path == real or not path.is_relative_to(real):
            continue
        place = home / path.relative_to(real)
        if place.resolve() != place:  # A link above it leads to the user's own files.
            continue
        place.parent.mkdir(parents=True, exist_ok=True)
        target = links.get(path, path)
        if target in boundary.rewritten:
            place.write_bytes(boundary.rewritten[target])
        else:
            place.symlink_to(target)
