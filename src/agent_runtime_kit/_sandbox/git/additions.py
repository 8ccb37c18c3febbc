"""Submodules and worktrees that the agent adds. Their git folders lie in its private one.

The checkout's files are real, so each gets a real git folder too, which the kit writes itself.
"""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from ..boundary import Access, Boundary, Checkout, Repository
from .folder import Folder
from .layout import WORKTREE
from .mirror import Mirror
from .reffiles import is_valid
from .sweep import harmless_config

_MAX_DEPTH = 12
_PLACEHOLDER = b"ref: refs/heads/none\n"


def new_submodules(mirror: Mirror, boundary: Boundary) -> Iterator[Repository]:
    for own, top in mirror.tops.items():
        pair = mirror.pair.below(os.path.join(own, "modules"))
        for name in _unknown_modules(pair.private, pair.real):
            private, real = pair.private / name, pair.real / name
            config = private.text("config")
            named = re.search(WORKTREE, config, re.MULTILINE)
            place = named and _checkout_at(os.path.join(real.path, named[1].strip()), boundary)
            if place and top in place.parents:
                kept = harmless_config(config, real.path, [str(place)])
                kept = re.sub(r"(?im)^(#.*|\s*refstorage\s*=.*)\n?", "", kept)
                real.make("objects/pack")
                real.make("refs")
                real.write("config", os.fsencode(f"{kept}\n"))
                real.write("HEAD", _PLACEHOLDER)
                yield Repository(Path(real.path), (Checkout(Path(real.path), place),))


def follow_worktrees(mirror: Mirror, boundary: Boundary) -> None:
    pair = mirror.pair
    users = {str(checkout.folder) for checkout in mirror.repository.checkouts}
    for own, top in mirror.tops.items():
        is_gone = top and not (os.path.lexists(top / ".git") or pair.private.status(own))
        if own and (pair.real / own).path not in users and is_gone:
            mirror.drop(own)
            pair.real.remove(own)
    if mirror.repository.hooks_in_checkout:  # Those of a new checkout would be the agent's.
        return
    for name in (pair.private / "worktrees").entries():
        own = f"worktrees/{name}"
        if not is_valid(own) or pair.real.status(own) or own in mirror.tops:
            continue
        real = pair.real / own
        named = os.path.join(real.path, os.path.dirname(pair.private.text(f"{own}/gitdir")))
        if top := _checkout_at(named, boundary):
            real.write("gitdir", os.fsencode(f"{top}/.git\n"))
            real.write("commondir", b"../..\n")
            real.write("HEAD", _PLACEHOLDER)
            mirror.add(Checkout(Path(real.path), top))


def _unknown_modules(private: Folder, real: Folder, way: str = "") -> Iterator[str]:
    for last, kind in (private / way).entries().items():
        name = os.path.join(way, last)
        # Below a real git folder, a new one could be named `hooks`.
        if kind != stat.S_IFDIR or real.status(f"{name}/HEAD") or name.count("/") > _MAX_DEPTH:
            continue
        if not private.status(f"{name}/HEAD"):
            yield from _unknown_modules(private, real, name)
        elif not real.status(name):
            yield name


def _checkout_at(path: str, boundary: Boundary) -> Path | None:
    """Return a folder of the agent's own making that has a `.git` file."""
    top = Path(os.path.normpath(path))
    if boundary.resolve(top) != top or boundary.access(top) is not Access.WRITE:
        return None
    is_users = any(path == top / ".git" for path, _ in boundary.rules)
    return top if not is_users and os.path.isfile(top / ".git") else None
