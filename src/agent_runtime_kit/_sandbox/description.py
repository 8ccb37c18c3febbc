"""What a model is told of its sandbox. It names no path, so tasks share a cached prompt."""

import sys
from collections.abc import Iterator

from .._values.permissions import FilesystemAccess
from .boundary import ROOT, Access, Boundary


def describe(boundary: Boundary, *, runs_commands: bool) -> str | None:
    lines = [*_files(boundary), *(_commands(boundary) if runs_commands else ())]
    return "\n".join(lines) or None


def _files(boundary: Boundary) -> Iterator[str]:
    if boundary.filesystem is FilesystemAccess.FULL_ACCESS:
        return
    if (ROOT, Access.NONE) in boundary.rules:
        yield (
            "You can read the workspace, its repository, the system's programs, the installed "
            "toolchains and any path granted to this task. The user's other files are not visible."
        )
    if boundary.filesystem is FilesystemAccess.READ_ONLY:
        yield "The workspace is read-only."
    else:
        yield "Only changes to the workspace, and to paths granted as writable, are kept."
    yield "Secrets, such as an untracked .env file, are hidden on purpose."


def _commands(boundary: Boundary) -> Iterator[str]:
    if boundary.private:
        temp = "/tmp" if sys.platform == "linux" else "$TMPDIR"
        yield f"The home folder and {temp} are private to this task, and are discarded after it."
    elif boundary.filesystem is not FilesystemAccess.FULL_ACCESS:
        yield "Put temporary files in $TMPDIR."
    if boundary.repositories and not boundary.isolated:
        yield "Git commits, branches and tags are kept. Git's config and hooks last for this task."
    if boundary.allowed_hosts:
        yield (
            f"Commands can reach only these hosts: {', '.join(boundary.allowed_hosts)}. The proxy "
            "for them is set already, and a 403 from it means that a host is not allowed."
        )
    elif not boundary.network:
        yield "Commands cannot reach the network."
