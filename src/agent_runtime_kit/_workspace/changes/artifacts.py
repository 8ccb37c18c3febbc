"""Changes as a result lists them: files only, each with a diff that applies exactly or fails."""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress

from ..._values.result import ArtifactRef, FileChange
from .contents import Contents
from .diff import no_patch, patch
from .entries import Change, Entry

MAX_DIFFED_FILE = 2_000_000
MAX_DIFFED_TOTAL = 50_000_000
"""Of the files, old and new, that one run's diffs are made from."""


def listed(changes: Mapping[str, Change]) -> dict[str, Change]:
    """Keep what git would call a change. Edits come first, since a build can add thousands."""
    files = {}
    for path, change in changes.items():
        old, new = map(_as_file, change)
        is_same = old and new and old.digest and _identity(old) == _identity(new)
        if (old or new) and not is_same:
            files[path] = Change(old, new)
    return dict(sorted(files.items(), key=lambda item: (not item[1].old, not item[1].new)))


def reasons_for_no_diff(files: Mapping[str, Change]) -> dict[str, str]:
    reasons, room = {}, MAX_DIFFED_TOTAL
    for path, change in files.items():
        entries = [entry for entry in change if entry]
        size = sum(entry.size for entry in entries)
        if any(entry.is_folder for entry in entries):
            reasons[path] = "this folder cannot be read, or lies too deep"
        elif any(entry.size > MAX_DIFFED_FILE for entry in entries):
            reasons[path] = f"the file is larger than {MAX_DIFFED_FILE:,} bytes"
        elif size > room:
            reasons[path] = f"the changed files are larger than {MAX_DIFFED_TOTAL:,} bytes in all"
        else:
            room -= size
    return reasons


def artifacts(
    changes: Mapping[str, Change], contents: Contents, algorithm: str, prefix: str
) -> tuple[ArtifactRef, ...]:
    """`prefix` leads from the repository's top, where `git apply` starts each path of a diff."""
    files = listed(changes)
    reasons = reasons_for_no_diff(files)
    diffed = {path: change for path, change in files.items() if path not in reasons}
    before = _read(contents, {path: old for path, (old, _) in diffed.items() if old})
    after = _read(contents, {path: new for path, (_, new) in diffed.items() if new})
    found = []
    for path, (old, new) in sorted(files.items()):
        if (old and path not in before) or (new and path not in after):
            reason = reasons.get(path, "the content is not available")
            sizes = " -> ".join(f"{e.size:,} bytes" if e else "none" for e in (old, new))
            modes = (_git_mode(old) if old else None, _git_mode(new) if new else None)
            diff = no_patch(prefix + path, *modes, f"{reason} ({sizes})")
        else:
            diff = patch(
                prefix + path,
                (_git_mode(old), before[path]) if old else None,
                (_git_mode(new), after[path]) if new else None,
                algorithm,
            )
        kind = (
            FileChange.MODIFIED if old and new else FileChange.ADDED if new else FileChange.DELETED
        )
        found.append(ArtifactRef(printable(path), kind, diff))
    return tuple(found)


def printable(path: str) -> str:
    """A name that is not UTF-8 could not be written as JSON."""
    return os.fsencode(path).decode(errors="backslashreplace") or "."


def _as_file(entry: Entry | None) -> Entry | None:
    """A folder that could not be looked into stands for its files."""
    return None if not entry or entry.ignored or (entry.is_folder and entry.is_held) else entry


def _identity(entry: Entry) -> tuple[int, str | None]:
    return _git_mode(entry), entry.digest


def _git_mode(entry: Entry) -> int:
    kind = stat.S_IFMT(entry.mode)
    if kind != stat.S_IFREG:
        return kind
    return kind | (0o755 if entry.mode & stat.S_IXUSR else 0o644)


def _read(contents: Contents, entries: Mapping[str, Entry]) -> dict[str, bytes]:
    found = {}
    for path, content in contents.read(entries):
        with suppress(OSError):
            found[path] = b"".join(content)
    return found
