"""The system's programs and settings, and the folders that each task has to itself."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from ..hosts import CA_VARIABLES
from ..paths import nearest
from .survey import BASES, Survey

_FOLDERS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/sys"),
    *("/var/lib/dpkg", "/var/lib/ca-certificates", "/nix/store", "/gnu/store", "/snap"),
    # macOS. Its data volume is mounted below /System/Volumes, so /System is not named whole.
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes"),
    *("/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java"),
    *("/Library/Preferences", "/Applications/Xcode.app", "/var/db/timezone", "/var/select"),
)
_TEMP_FOLDERS = ("/tmp", "/var/tmp")
_SPARE_HOME = "/tmp/home"
# These are often links into /run.
_NETWORK_SETTINGS = ("/etc/resolv.conf", "/etc/hosts")
_SECRETS = (
    *("/etc/shadow", "/etc/gshadow", "/etc/ssl/private", "/etc/pki/tls/private"),
    *("/etc/apt/auth.conf", "/etc/apt/auth.conf.d", "/etc/kubernetes", "/etc/rancher"),
    *("/etc/secrets", "/run/secrets", "/run/credentials", "/var/run/secrets"),
    "/usr/src/app",  # Where many container images keep the calling program.
)
VARIABLES = CA_VARIABLES


def add_system(survey: Survey, *, online: bool) -> None:
    for folder in _FOLDERS:
        survey.show(folder)
    _add_private_folders(survey)
    for file in _NETWORK_SETTINGS if online else ():
        survey.show(file)
    for variable in CA_VARIABLES if online else ():
        for path in survey.environment.get(variable, "").split(os.pathsep):
            if path.startswith("/"):
                survey.show(path)
    closed = (path for path in _SECRETS if os.access(path, os.R_OK))
    survey.hide([*closed, *_closed_to_others(survey.disk.entries(survey.disk.follow("/etc")))])


def _add_private_folders(survey: Survey) -> None:
    survey.private.update(survey.disk.follow(folder, survey.links) for folder in _TEMP_FOLDERS)
    # A service account's home may be / or a folder of the system's, such as /usr/sbin.
    if survey.home in ("/", "/usr/bin", "/usr/sbin", "/dev", "/dev/null", *survey.shown):
        survey.variables["HOME"] = _SPARE_HOME
        survey.private.add(survey.disk.follow(_SPARE_HOME))
    else:
        survey.variables["HOME"] = survey.environment["HOME"]
        survey.private.add(survey.home)
    for variable in BASES:
        if named := survey.named(variable):
            folder = survey.disk.follow(named, survey.links)
            is_usual = named == survey.expand(BASES[variable])
            if not is_usual and folder != "/" and folder not in survey.shown:
                survey.variables[variable] = named
                if nearest(survey.private, folder) != survey.home:
                    survey.private.add(folder)


def _closed_to_others(entries: list[os.DirEntry[str]]) -> Iterator[str]:
    """Yield the settings that this user can read and other users cannot, such as host keys."""
    for entry in entries:
        with suppress(OSError):
            if entry.is_symlink():
                continue
            status = entry.stat()
            if not status.st_mode & stat.S_IROTH:
                if status.st_size and os.access(entry, os.R_OK):
                    yield entry.path
            elif entry.is_dir():
                yield from _closed_to_others(list(os.scandir(entry)))
