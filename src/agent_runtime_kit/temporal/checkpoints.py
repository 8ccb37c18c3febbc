"""The checkpoints of one activity's attempts. Their methods block.

Each attempt has its own, since one for all would take in what others do between two attempts. The
ids follow from the activity's, so a retry finds them even if no heartbeat got through.
"""

import hashlib
import json
from contextlib import suppress

from temporalio import activity

from .._values.errors import CheckpointError
from .._workspace.checkpoints.checkpoint import Checkpoint
from .._workspace.checkpoints.records import CheckpointState

_MOST_ATTEMPTS = 1_000  # A policy may retry without end.


class AttemptCheckpoints:
    def __init__(self, info: activity.Info) -> None:
        self._info = info
        self.own_id = self._id(info.attempt)

    def in_effect(self) -> list[Checkpoint]:
        """Return those of earlier attempts whose changes are in the workspace, newest first."""
        return [
            checkpoint
            for checkpoint in self._earlier(Checkpoint.all())
            if not checkpoint.isolated and checkpoint.state is not CheckpointState.UNDONE
        ]

    def start_over(self) -> bool:
        """Take back what earlier attempts did. Tell whether that was done, and in full."""
        stored = Checkpoint.all()
        earlier = self._earlier(stored)
        others = [c for c in stored if c not in earlier and c.id != self.own_id]
        whole = bool(earlier)
        with suppress(CheckpointError):  # It was taken for a session that could not be resumed.
            Checkpoint.open(self.own_id).discard()
        try:
            for checkpoint in earlier:
                if checkpoint.isolated:
                    checkpoint.discard()
                elif any(_worked_beside(other, checkpoint) for other in others):
                    raise CheckpointError("Another run has worked in the same folder.")
                elif checkpoint.undo().not_restored:
                    whole = False
        except CheckpointError as error:
            activity.logger.warning("A retry goes on from the workspace as it is. %s", error)
            return False
        return whole

    def _earlier(self, stored: list[Checkpoint]) -> list[Checkpoint]:
        attempts = range(max(1, self._info.attempt - _MOST_ATTEMPTS), self._info.attempt)
        ids = set(map(self._id, attempts))
        return [checkpoint for checkpoint in stored if checkpoint.id in ids]

    def _id(self, attempt: int) -> str:
        info = self._info
        # A workflow may use an activity's id again, once that activity has ended.
        name = [info.workflow_run_id, info.activity_id, info.scheduled_time.isoformat(), attempt]
        return hashlib.sha256(json.dumps(name).encode()).hexdigest()[:16]


def _worked_beside(other: Checkpoint, ours: Checkpoint) -> bool:
    """A checkpoint cannot tell its own run's changes from those made at the same time."""
    here, there = ours.workspace, other.workspace
    return (
        (here.is_relative_to(there) or there.is_relative_to(here))
        and other.last_active >= ours.created
        and (not other.isolated or other.state is CheckpointState.APPLIED)
    )
