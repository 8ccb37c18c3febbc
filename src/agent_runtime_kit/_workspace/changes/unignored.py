"""New files that git ignored when a run began, and that the run's edits to the rules let in."""

import os
import stat
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath

from .entries import Change, Entry
from .files import Tree, read_file
from .snapshot import Snapshot
from .walk import Seen, Walk


def unignored(
    snapshot: Snapshot, tree: Tree, changes: Mapping[str, Change], tracked: set[str]
) -> set[str]:
    """Return them and their folders. In an older ignored folder, no file is known to be new."""
    extent, rules, may_loosen = snapshot.extent, dict(snapshot.extent.rules), False
    for path, (old, new) in changes.items():
        folder, _, name = path.rpartition("/")
        if name == ".gitignore":
            text = (read_file(tree.root / path) or b"") if _has_rules(new) else b""
            others = rules.get(folder, [])[1 if _has_rules(old) else 0 :]
            depth = len(PurePath(extent.workspace, folder).parts)
            rules[folder] = [(os.fsdecode(text), depth), *others]
            may_loosen = may_loosen or _has_rules(old) or b"!" in text
    found: set[str] = set()
    if not may_loosen:
        return found
    for path, _, seen in Walk(tree, replace(extent, rules=rules), tracked):
        is_new = path.rpartition("/")[0] in found or (path in changes and not changes[path].old)
        if is_new and seen is Seen.PLAIN:
            found.add(path)
    listed = (path for path, (_, new) in changes.items() if new and not new.ignored)
    return found.difference(listed)


def _has_rules(entry: Entry | None) -> bool:
    return bool(entry and stat.S_ISREG(entry.mode) and entry.size)
