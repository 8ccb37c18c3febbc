"""The settings that builds and git need, such as indexes and an identity, without credentials."""

import os
import re
from collections.abc import Iterator

from ..paths import nearest
from ..scrub import OFFLINE_USER_NAMES, USER_NAMES, scrub
from .survey import Shown, Survey

GIT_IGNORE = "$XDG_CONFIG_HOME/git/ignore"

# The variable that moves each file, if it has one, and its usual places.
_SETTINGS: tuple[tuple[str, ...], ...] = (
    ("GIT_CONFIG_GLOBAL", "~/.gitconfig", "$XDG_CONFIG_HOME/git/config", "/etc/gitconfig"),
    ("PIP_CONFIG_FILE", "$XDG_CONFIG_HOME/pip/pip.conf", "~/.pip/pip.conf", "/etc/pip.conf"),
    ("", "~/Library/Application Support/pip/pip.conf", "/etc/xdg/pip/pip.conf"),
    ("UV_CONFIG_FILE", "$XDG_CONFIG_HOME/uv/uv.toml", "/etc/uv/uv.toml"),
    ("", "$XDG_CONFIG_HOME/pypoetry/config.toml", "$XDG_CONFIG_HOME/mise/config.toml"),
    ("CONDARC", "~/.condarc"),
    ("NPM_CONFIG_USERCONFIG", "~/.npmrc", "/etc/npmrc", "/usr/local/etc/npmrc"),
    ("", "~/.yarnrc", "~/.yarnrc.yml", "$XDG_CONFIG_HOME/pnpm/rc", "$XDG_CONFIG_HOME/go/env"),
    ("", "$CARGO_HOME/config.toml", "$CARGO_HOME/config"),
    ("", "~/.m2/settings.xml", "~/.m2/toolchains.xml", "/etc/maven/settings.xml"),
    ("", "/etc/environment"),
)
_IN_INSTALLATIONS = (".condarc", "pip.conf", "etc/npmrc", "conf/settings.xml")
VARIABLES = tuple(variable for variable, *_ in _SETTINGS if variable)


def add_settings(survey: Survey, *, network: bool) -> None:
    names = USER_NAMES if network else OFFLINE_USER_NAMES
    for variable, *places in _SETTINGS:
        if (named := survey.named(variable)) and _add(survey, named, names):
            survey.variables[variable] = named
        for place in places:
            _add(survey, place, names)
    for folder in [path for path, how in survey.shown.items() if how is Shown.READ_ONLY]:
        for name in _IN_INSTALLATIONS:
            _add(survey, f"{folder}/{name}", names)
    _add_as_it_is(survey, GIT_IGNORE)
    _add_as_it_is(survey, "$XDG_CONFIG_HOME/git/attributes")


def users_ignore_file(survey: Survey) -> str:
    """Return the place of the ignore rules that git applies to all of the user's repositories."""
    named = (
        path
        for file, content in survey.copies.items()
        for path in named_paths("excludesfile", file, content)
    )
    return next(named, GIT_IGNORE)


def named_paths(setting: str, file: str, content: bytes) -> Iterator[str]:
    """Yield the paths that a file gives a setting. A relative one starts beside the file."""
    pattern = rf"""(?im)^\s*"?(?:{setting})"?\s*=\s*["']?([^"'\n#;]+)"""
    for value in re.findall(pattern, os.fsdecode(content)):
        path = value.strip()
        yield path if path.startswith("~/") else os.path.join(os.path.dirname(file), path)


def _add(survey: Survey, place: str, names: re.Pattern[str]) -> bool:
    file = survey.find(place)
    if file is None or (original := survey.disk.read(file)) is None:
        return False
    if file in survey.copies:
        return True
    content = survey.copies[file] = scrub(survey.expand(place), original, names)
    if content != original:
        survey.secrets.add(file)
    if nearest(survey.writable, file):
        return True
    place = survey.expand(place)
    if b"[include" in content.lower():
        for included in named_paths("path", place, content):
            _add(survey, included, names)
    for path in named_paths(
        "excludesfile|attributesfile|cafile|cert|(?:ssl)?cainfo", place, content
    ):
        _add_as_it_is(survey, path)
    repositories = re.findall(r"<localRepository>\s*(/[^<]*?)\s*<", os.fsdecode(content))
    for path in (*named_paths("cache|cache-dir|store-dir", place, content), *repositories):
        survey.show(path, Shown.CACHE)
    return True


def _add_as_it_is(survey: Survey, place: str) -> None:
    file = survey.find(place)
    content = survey.disk.read(file) if file else None
    if file and content is not None and b"PRIVATE KEY" not in content:
        survey.copies.setdefault(file, content)
