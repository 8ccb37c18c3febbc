"""What a function tool or an MCP server does in git, which an undo must take back as the run's.

They work on the real repository, so the sandbox's journal knows nothing of it. Only what belongs to
a checkout is put down to them: the user may be at work on other refs in another worktree.
"""

from contextlib import suppress
from pathlib import Path

from ..._sandbox.boundary import Boundary
from ..._sandbox.git.record import Record
from ..changes.entries import stamp_of
from ..changes.repository import Repository
from . import git_state


class ToolMoves:
    """Made before one call, and `note` follows it. Both block."""

    def __init__(self, boundary: Boundary, record: Record) -> None:
        self._record = record
        is_recorded = record.journal and record.journal.parent.exists()
        repositories = boundary.repositories if is_recorded else ()
        tops = (checkout.top for found in repositories for checkout in found.checkouts)
        checkouts = (Repository.at(top, boundary) for top in tops if top)
        self._before = {checkout: _look_at(checkout) for checkout in checkouts if checkout}

    def note(self) -> None:
        with suppress(OSError):  # The call has had its effect, and its result must not be lost.
            for checkout, before in self._before.items():
                self._note(checkout, before, _look_at(checkout))

    def _note(self, checkout: Repository, before: dict[str, str], after: dict[str, str]) -> None:
        branches = {state.get("HEAD", "").removeprefix("ref: ") for state in (before, after)}
        for name in {*before, *after}:
            if (old := before.get(name)) == (new := after.get(name)):
                continue
            if name in branches:
                self._record.announce(checkout.common, name, old, new)
            elif name in ("HEAD", "index"):
                self._record.announce(checkout.own, name, old, new)
            elif not git_state.is_shared(name):
                self._record.announce(checkout.own, "state")


def _look_at(checkout: Repository) -> dict[str, str]:
    state = {name: text.strip() for name, text in git_state.read_state(checkout).items()}
    with suppress(OSError):
        state["index"] = str(stamp_of(Path(checkout.own, "index").lstat()))
    return state
