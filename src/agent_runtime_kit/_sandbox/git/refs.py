"""Branches, tags and each checkout's HEAD, in both directions.

Each side is compared with what it held at the last exchange. Where both have changed a ref, the
user's change stands. A commit that no ref would lead to any more gets one below `SAVED`.
"""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from .pair import OID, Pair
from .program import GitError
from .reffiles import STASH, SYMBOLIC, RefFiles, is_valid
from .replay import replay

SAVED = "refs/agent-runtime/saved"
_CARRIED = ("refs/heads/", "refs/tags/", "refs/notes/")
_BRANCH = f"{SYMBOLIC}refs/heads/"
_MESSAGE = ("-m", "agent-runtime: changed by the agent")
_NOT_IN_A_FILE = f"{_BRANCH}.invalid"  # With reftable, HEAD's file holds only this.

Changes = dict[str, str | None]


class Refs:
    """A HEAD is named by its file: `HEAD`, or `worktrees/NAME/HEAD`."""

    def __init__(self, pair: Pair, heads: Collection[str]) -> None:
        self.heads = list(heads)
        """Those of the task's checkouts."""
        self._pair = pair
        self._files = RefFiles(pair.private)
        self._inside: dict[str, str] = {}
        self._outside: dict[str, str] = {}
        self._agents_own: set[str] = set()

    @property
    def known(self) -> set[str]:
        """Objects that the real repository has, with all that they lead to."""
        return oids(self._outside.values())

    def fill(self) -> None:
        self._outside = self._real()
        self._inside = dict(self._outside)
        self._files.fill(self._outside)

    def adopt(self, head: str) -> None:
        """Take on a checkout whose real folder has just been made."""
        self.heads = list(dict.fromkeys([*self.heads, head]))
        self._outside[head] = self._real_head(head)

    def release(self, head: str) -> None:
        """Let go of a checkout whose real folder is about to be removed."""
        real = self._real()
        self.save([("HEAD", real.pop(head, None))], real)
        self.heads.remove(head)
        for side in (self._inside, self._outside):
            side.pop(head, None)

    def changes(self) -> Changes:
        now, before = self._files.read(self.heads), self._inside
        names = {name for name, _ in now.items() ^ before.items()}
        remotes = re.findall(r'\[remote "(.+)"\]', self._pair.real.text("config")) if names else ()
        carried = (*_CARRIED, *(f"refs/remotes/{remote}/" for remote in remotes))
        return {
            name: now.get(name)
            for name in sorted(names)
            if (name in self.heads and name in now)
            or (name.startswith(carried) and is_valid(name) and SYMBOLIC not in now.get(name, ""))
        }

    def bring_out(self, changes: Changes, whole: Mapping[str, str]) -> list[str]:
        """Apply the changes whose objects are `whole`, and return the names of the others."""
        broken = [name for name, new in changes.items() if oids([new]) - whole.keys()]
        changes = {name: new for name, new in changes.items() if name not in broken}
        if not changes:
            return broken
        real, busy = self._real(), self._busy_branches()
        before, moves = dict(real), Changes()
        for head in self.heads:  # A checkout must not be left on a branch that is gone.
            is_agents = real.get(head) == self._outside.get(head) and changes.get(head)
            branch = (is_agents or real.get(head, "")).removeprefix(SYMBOLIC)
            busy.update([branch] if branch in changes and changes[branch] is None else [])
        for name, new in changes.items():
            if name not in self.heads:
                moves[name] = self._decide(name, new, real.get(name), busy)
        self._move(moves, real)
        for name, new in changes.items():
            if new and name in self.heads:
                self._move_head(name, new, real, busy)
        declined = {name: new for name, new in changes.items() if real.get(name) != new}
        self.save(declined.items(), real)
        for name, new in changes.items():
            _set(self._inside, name, new)
            if name not in declined:
                _set(self._outside, name, new)
            elif real.get(name) == before.get(name):
                self._pair.record.note_kept(name if name.startswith("refs/") else "HEAD")
        return broken

    def bring_in(self) -> bool:
        """Tell whether all went in. A command may be changing a ref at this moment."""
        real = self._real()
        changed = {name for name, _ in real.items() ^ self._outside.items()}
        for name in sorted(changed, key=lambda name: name in real):  # Deletions make room.
            self._agents_own.discard(name)
            with suppress(OSError):
                self._files.put(name, self._inside.get(name), real.get(name))
                _set(self._inside, name, real.get(name))
                _set(self._outside, name, real.get(name))
        return real == self._outside

    def abandon(self, changes: Changes, whole: Collection[str]) -> None:
        """The private folder was deleted: no real ref changes, and what it has now is saved."""
        real = self._real()
        self.save([(name, new) for name, new in changes.items() if new in whole], real)
        for name in changes:
            if name in real and name.startswith(_CARRIED):
                self._pair.record.note_kept(name)

    def save(
        self, tips: Iterable[tuple[str, str | None]], holders: Mapping[str, str] | None = None
    ) -> None:
        """Give a ref to each of these commits that none of the `holders` leads to."""
        if not (wanted := {oid: name for name, value in tips for oid in oids([value])}):
            return
        git, holders = self._pair.git, self._real() if holders is None else holders
        held = [f"^{oid}" for oid in oids(holders.values())]

        def is_lost(tips: Iterable[str]) -> bool:
            return bool(git.lines("rev-list", "-1", "--stdin", given=[*tips, *held]))

        for oid in wanted if is_lost(wanted) else ():
            if len(wanted) == 1 or is_lost([oid]):
                label = re.sub(r"(?a)\W+", "-", wanted[oid].removeprefix("refs/heads/"))[:100]
                git.run("update-ref", ref := f"{SAVED}/{label}-{oid[:12]}", oid)
                self._pair.record.saved_refs.append(ref)
                held.append(f"^{oid}")

    def _decide(
        self, name: str, new: str | None, now: str | None, busy: Collection[str]
    ) -> str | None:
        """Return the value that a real ref should get."""
        before, git = self._outside.get(name), self._pair.git
        if new == now or name in busy or SYMBOLIC in (now or ""):
            return now
        if now == before:
            is_fixed = now and (new is None or name.startswith("refs/tags/"))
            return now if is_fixed and name not in self._agents_own else new
        if not (now and new and before and name.startswith("refs/heads/")):
            return now
        if git.succeeds("merge-base", "--is-ancestor", now, new):
            return new
        if git.succeeds("merge-base", "--is-ancestor", new, now):
            return now
        return replay(self._pair, before, new, onto=now) or now

    def _move(self, moves: Changes, real: dict[str, str]) -> None:
        moves = {name: new for name, new in moves.items() if new != real.get(name)}
        after = {name: new for name, new in (real | moves).items() if new}
        self.save([(name, real.get(name)) for name in moves], after)
        pair, orders = self._pair, {}
        for name, new in sorted(moves.items(), key=lambda move: bool(move[1])):
            old = real.get(name)
            pair.record.announce(pair.real.path, name, old, new)
            verb = "delete" if new is None else "update" if old else "create"
            orders[name] = " ".join(filter(None, (verb, name, new, old)))
        # From a checkout's own folder, its HEAD's log gets an entry too.
        git = pair.below(os.path.dirname(self.heads[0])).git
        command = ("update-ref", *_MESSAGE, "--no-deref", "--stdin")
        at_once = not orders or git.succeeds(*command, given=list(orders.values()))
        for name, order in orders.items():
            if at_once or git.succeeds(*command, given=[order]):
                self._agents_own.update([name] * (name not in real))
                _set(real, name, moves[name])

    def _move_head(self, name: str, new: str, real: dict[str, str], busy: Collection[str]) -> None:
        old, checkout = real.get(name), self._pair.below(os.path.dirname(name))
        if old != self._outside.get(name):
            return
        if new.startswith(SYMBOLIC):
            branch = new.removeprefix(SYMBOLIC)
            if not (new.startswith(_BRANCH) and is_valid(branch)):
                return
            if branch in busy or (branch not in real and self._files.get(branch)):
                # The files are that commit's, though this checkout cannot have its branch.
                new = self._files.get(branch) or ""
        if new == old or not re.fullmatch(f"{OID}|{_BRANCH}.+", new):
            return
        self.save([("HEAD", old)], real | {name: new})
        checkout.record.announce(checkout.real.path, "HEAD", old, new)
        if new.startswith(SYMBOLIC):
            checkout.git.run("symbolic-ref", *_MESSAGE, "HEAD", new.removeprefix(SYMBOLIC))
        elif not checkout.git.succeeds("update-ref", *_MESSAGE, "--no-deref", "HEAD", new):
            return
        real[name] = self._outside[name] = new

    def _real(self) -> dict[str, str]:
        refs = {}
        for line in self._pair.git.lines(
            "for-each-ref", "--format=%(refname) %(objectname) %(symref)"
        ):
            name, oid, target = line.split(" ")
            refs[name] = SYMBOLIC + target if target else oid
        refs.pop(STASH, None)
        return refs | {
            name: value for name in self._all_heads() if (value := self._real_head(name))
        }

    def _all_heads(self) -> list[str]:
        others = (self._pair.real / "worktrees").entries()
        return ["HEAD", *(f"worktrees/{name}/HEAD" for name in others)]

    def _real_head(self, name: str) -> str:
        if (value := self._pair.real.text(name)) != _NOT_IN_A_FILE:
            return value
        git = self._pair.below(os.path.dirname(name)).git
        try:
            return SYMBOLIC + git.lines("symbolic-ref", "HEAD")[0]
        except GitError:
            return git.lines("rev-parse", "HEAD")[0]

    def _busy_branches(self) -> set[str]:
        """Return those that another worktree has checked out, or is rebasing."""
        real, busy = self._pair.real, set()
        is_bare = re.search(r"(?im)^\s*bare\s*=\s*true", real.text("config"))
        for head in set(self._all_heads()).difference(self.heads, ["HEAD"] if is_bare else []):
            own = real / os.path.dirname(head)
            busy.add(self._real_head(head).removeprefix(SYMBOLIC))
            busy.update(own.text(f"rebase-{kind}/head-name") for kind in ("merge", "apply"))
        return busy


def oids(values: Iterable[str | None]) -> set[str]:
    return {value for value in values if value and not value.startswith(SYMBOLIC)}


def _set(refs: dict[str, str], name: str, value: str | None) -> None:
    if value is None:
        refs.pop(name, None)
    else:
        refs[name] = value
