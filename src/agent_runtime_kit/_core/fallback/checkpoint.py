"""The one checkpoint, and isolated copy, that all attempts of a run continue."""

import dataclasses
from contextlib import suppress
from typing import Any

from ..._sandbox.checkpoint_store import new_checkpoint_id, store_root
from ..._values.errors import CheckpointError
from ..._values.result import AgentResult
from ..._values.task import AgentTask
from ..aftermath import release_checkpoint, shared_checkpoint_id


class SharedCheckpoint:
    """Made on the caller's thread, whose context may have chosen the id."""

    def __init__(self, task: AgentTask[Any]) -> None:
        self.id = shared_checkpoint_id(task.task_id) or new_checkpoint_id()
        self._is_wanted = task.checkpoint or task.isolated
        self.is_stored = task.checkpoint or task.track_changes
        """Only a stored one lasts from one attempt to the next, which a list of changes needs."""

    def finish(self, result: AgentResult[Any]) -> None:
        """Keep it only if the caller gets its id. This blocks."""
        if self._is_wanted and (result.checkpoint_id or not result.untouched):
            release_checkpoint(self.id)
        elif (store_root() / self.id).exists():
            from ..._workspace.checkpoints.checkpoint import Checkpoint

            with suppress(CheckpointError):
                Checkpoint.open(self.id).discard()

    def as_asked(self, result: AgentResult[Any]) -> AgentResult[Any]:
        if self._is_wanted:
            return result
        return dataclasses.replace(result, checkpoint_id=None, untouched=False)
