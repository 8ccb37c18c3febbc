"""The workspaces and named paths that a task cannot have, each with its way out."""

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from os.path import dirname
from pathlib import Path

from ..._values.errors import FieldError
from ..paths import upwards, within
from .disk import Disk


def check_workspace(workspace: str, home: str) -> None:
    if any(within(folder, workspace) for folder in (home, *_accounts_home())):
        raise FieldError(
            "working_directory",
            f"{workspace} is your home folder or contains it, so the agent would get all of your "
            "files. Name a project's folder, or set filesystem='full-access'.",
        )


def check_owners(folders: Iterable[str], *, writes: bool) -> None:
    """In a sandbox, root has no more right to another user's files than anyone else."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return
    needed = stat.S_IROTH | (stat.S_IWOTH if writes else 0)
    for folder in folders:
        with suppress(OSError):
            closed = [parent for parent in upwards(dirname(folder)) if _lacks(parent, stat.S_IXOTH)]
            if closed or _lacks(folder, needed):
                raise _foreign(closed[0] if closed else folder)
            # One stray file does not make a checkout another's, if the folder is root's own.
            paths = [f"{folder}/{name}" for name in os.listdir(folder)]
            are_foreign = any if os.lstat(folder).st_uid else all
            if paths and are_foreign(_lacks(path, needed) for path in paths):
                raise _foreign(next(path for path in paths if _lacks(path, needed)))


def named_path(disk: Disk, field: str, given: Path, workspace: str, links: dict[str, str]) -> str:
    """Resolve an entry of `writable_paths` or `readable_paths`."""
    passed: dict[str, str] = {}
    path = disk.follow(os.path.join(workspace, os.path.expanduser(given)), passed)
    if not disk.exists(path):
        raise path_refusal(field, given, "it does not exist. Create it first")
    # An earlier task could have planted the link.
    if not within(path, workspace) and any(within(link, workspace) for link in passed):
        raise path_refusal(field, given, "it is a link that leaves the workspace. Name its target")
    if path != "/" and within(path, "/proc"):
        raise path_refusal(field, given, "it would expose other processes. Remove it")
    links |= passed
    return path


def path_refusal(field: str, given: Path, problem: str) -> FieldError:
    return FieldError("permissions", f"{field} contains {str(given)!r}, but {problem}.")


def _lacks(path: str, needed: int) -> bool:
    """Tell whether another user owns a path, with a mode that does not give root enough."""
    status = os.lstat(path)
    granted = status.st_mode >> 3 if status.st_gid == os.getegid() else status.st_mode
    return status.st_uid != 0 and granted & needed != needed


def _foreign(path: str) -> FieldError:
    return FieldError(
        "working_directory",
        f"{path} belongs to user {os.lstat(path).st_uid}, and root has no special rights in the "
        "sandbox. Run as that user, or change the owner with chown -R.",
    )


def _accounts_home() -> list[str]:
    """`HOME` may have been pointed elsewhere."""
    if sys.platform != "win32":
        import pwd

        with suppress(KeyError):
            home = pwd.getpwuid(os.getuid()).pw_dir
            # A service account's home is often the folder that it is meant to work in.
            return (
                [os.path.realpath(home)] if home.startswith(("/home/", "/Users/", "/root")) else []
            )
    return []
