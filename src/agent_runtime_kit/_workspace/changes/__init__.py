"""The files that a run added, changed or deleted, from a look at the workspace before and after."""

from .snapshot import Snapshot

__all__ = ["Snapshot"]
