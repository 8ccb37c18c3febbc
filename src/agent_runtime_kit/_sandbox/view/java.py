"""Java takes the home folder from the user's account, and CI often sets `HOME` to another."""

import os

from ..paths import nearest
from .secrets import credential_stores
from .settings import add_settings
from .stores import add_stores
from .survey import Survey

_FOLDERS = (".m2", ".gradle")


def add_java_folders(survey: Survey, *, network: bool, online: bool) -> None:
    """Give the task Maven's and Gradle's folders in the account's home, as it has in `HOME`."""
    import pwd  # Windows has none.

    try:
        home = pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:
        return
    if not home.startswith("/") or survey.disk.follow(home) == survey.home:
        return
    theirs = Survey(survey.disk, {"HOME": home}, survey.writable)
    add_stores(theirs, online=online)
    add_settings(theirs, network=network)
    theirs.secrets |= credential_stores(survey.disk, {"HOME": home})
    folders = {survey.disk.follow(f"{home}/{name}", survey.links) for name in _FOLDERS}
    folders -= survey.too_wide
    survey.private |= folders
    survey.shown |= {path: how for path, how in theirs.shown.items() if nearest(folders, path)}
    survey.copies |= {path: text for path, text in theirs.copies.items() if nearest(folders, path)}
    survey.secrets |= {path for path in theirs.secrets if nearest(folders, path)}
