"""A merge, rebase, cherry-pick or `am` in progress, which either side may finish or leave.

Some of these files name programs for `--continue` to run, and the agent's do not come out.
"""

import os
import re
import stat
from collections.abc import Iterable, Mapping

from .folder import Folder
from .pair import OID, Pair

FOLDERS = ("rebase-merge", "rebase-apply", "sequencer")
_FILES = (
    *("MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "MERGE_AUTOSTASH", "SQUASH_MSG", "ORIG_HEAD"),
    *("CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD"),
)
_DATA = re.compile(
    r"\d+|head|head-name|orig-head|onto|msgnum|end|next|last|done|stopped-sha|amend|autostash"
    r"|message(-squash|-fixup)?|current-fixups|author-script|patch|rewritten(-list|-pending)?"
    r"|interactive|quiet|verbose|signoff|(drop|keep)_redundant_commits|no-reschedule-failed-exec"
    r"|abort-safety|applying|rebasing|original-commit|final-commit|info|msg|threeway|sign|utf8"
    r"|keep|messageid|scissors|quoted-cr|squash-onto|refs-to-delete"
)
_STEP = re.compile(
    rb"\s*(#.*|(p|pick|r|reword|e|edit|s|squash|f|fixup|d|drop|b|break|l|label|t|reset|m|merge"
    rb"|revert|noop)\b.*|)"
)

Files = dict[str, bytes]


class Operations:
    def __init__(self, pair: Pair) -> None:
        self._pair = pair
        self._inside: dict[str, Files] = {}
        self._outside: dict[str, Files] = {}

    def changes(self) -> dict[str, Files]:
        return _differences(_read(self._pair.private), self._inside)

    def autostashes(self, changes: Mapping[str, Files]) -> set[str]:
        """Return the commits with the user's uncommitted work that the changes would orphan."""
        return _oids(
            content
            for name, files in changes.items()
            for file, content in self._outside.get(name, {}).items()
            if file.lower().endswith("autostash") and files.get(file) != content
        )

    def bring_out(self, changes: Mapping[str, Files]) -> None:
        real = _read(self._pair.real) if changes else {}
        for name, files in changes.items():
            if (before := real.get(name, {})) == self._outside.get(name, {}):
                kept = ((file, _harmless(file, files[file], before.get(file))) for file in files)
                self._outside[name] = {file: text for file, text in kept if text is not None}
                if name != "ORIG_HEAD":
                    self._pair.record.announce(self._pair.real.path, "state")
                _write(self._pair.real, name, self._outside[name])
            self._inside[name] = files

    def bring_in(self) -> None:
        for name, files in _differences(_read(self._pair.real), self._outside).items():
            _write(self._pair.private, name, files)
            self._inside[name] = self._outside[name] = files


def commits_in(changes: Mapping[str, Files]) -> set[str]:
    return _oids(
        content
        for files in changes.values()
        for file, content in files.items()
        if re.search(r"(?i)(head|onto|todo|autostash|amend|-sha|-commit)$", file)
    )


def _harmless(file: str, content: bytes, users: bytes | None) -> bytes | None:
    name = os.path.basename(file)
    if content == users or file in _FILES or _DATA.fullmatch(name):
        return content
    if name in ("git-rebase-todo", "todo"):
        known = (users or b"").split(b"\n")
        return b"\n".join(s for s in content.split(b"\n") if s in known or _STEP.fullmatch(s))
    return b"" if name == "apply-opt" and users is None else users


def _read(folder: Folder) -> dict[str, Files]:
    found = {}
    for name, kind in folder.entries().items():
        if name in (FOLDERS if kind == stat.S_IFDIR else _FILES):
            files = (
                [f"{name}/{f}" for f in (folder / name).entries()] if name in FOLDERS else [name]
            )
            found[name] = {f: content for f in files if (content := folder.read(f)) is not None}
    return found


def _write(folder: Folder, name: str, files: Files) -> None:
    if not files:
        folder.remove(name)
    for file in (folder / name).entries():
        if f"{name}/{file}" not in files:
            folder.remove(f"{name}/{file}")
    for file, content in files.items():
        if folder.read(file) != content:
            folder.write(file, content)


def _differences(now: Mapping[str, Files], before: Mapping[str, Files]) -> dict[str, Files]:
    return {n: now.get(n, {}) for n in {*now, *before} if now.get(n, {}) != before.get(n, {})}


def _oids(contents: Iterable[bytes]) -> set[str]:
    return {oid for content in contents for oid in re.findall(OID, os.fsdecode(content))}
