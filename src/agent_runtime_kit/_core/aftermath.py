"""A run's checkpoint: taken before the first change, and ended once the run's processes have."""

import asyncio
import dataclasses
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._concurrency.blocking import in_thread
from .._concurrency.loading import import_in_thread
from .._concurrency.tasks import TaskOwner
from .._interface.machine import Machine
from .._sandbox.boundary import Boundary
from .._sandbox.checkpoint_store import JOURNAL, VARIABLE, new_checkpoint_id, store_root
from .._sandbox.scratch import private_folder
from .._values.base import EMPTY
from .._values.ending import Ending, failure
from .._values.permissions import FilesystemAccess, ToolKind
from .._values.result import AgentResult, ErrorKind, FinishReason
from .._values.task import AgentTask
from .._workspace.demand import Demand
from .stopping import Ended

if TYPE_CHECKING:
    from .._workspace.checkpoints.recording import Recording

__all__ = [
    "Aftermath",
    "new_checkpoint_id",
    "release_checkpoint",
    "shared_checkpoint_id",
    "sharing_checkpoint",
]

logger = logging.getLogger("agent_runtime_kit")

_PATIENCE = 600.0  # Seconds for listing the changes. The run's timeout has ended by then.
_MAX_NAMED = 1000
_shared: ContextVar[Mapping[str, str]] = ContextVar("shared_checkpoints", default=EMPTY)


@contextmanager
def sharing_checkpoint(task_id: str, checkpoint_id: str) -> Iterator[str]:
    """Make the task's runs that start in this block continue one checkpoint, and one isolated copy.

    It yields the id in effect, which an outer block may have chosen.
    """
    token = _shared.set({task_id: checkpoint_id, **_shared.get()})
    try:
        yield _shared.get()[task_id]
    finally:
        _shared.reset(token)


def shared_checkpoint_id(task_id: str) -> str | None:
    return _shared.get().get(task_id)


def release_checkpoint(checkpoint_id: str) -> None:
    """Call this, on a thread, once no further run will share a checkpoint."""
    if (folder := store_root() / checkpoint_id).exists():
        from .._workspace.checkpoints.checkpoint import release

        release(folder)


class Aftermath(AsyncExitStack):
    """Made on the caller's thread, and then used on the engine."""

    def __init__(self, task: AgentTask[Any], machine: Machine) -> None:
        super().__init__()
        writes = task.permissions.effective_filesystem is not FilesystemAccess.READ_ONLY
        self._task = task
        self._machine = machine
        self._isolates = task.isolated and writes
        self._stores = self._isolates or (task.checkpoint and writes and machine.stores_checkpoints)
        shared_id = shared_checkpoint_id(task.task_id)
        self._is_shared = shared_id is not None
        self._id = shared_id or new_checkpoint_id()
        self._boundary: Boundary | None = None
        self._tasks = TaskOwner()
        self._taking: asyncio.Task[Recording | Ending] | None = None
        self._demand = Demand()
        self._agent_began = False
        self._fields: dict[str, Any] = {"untouched": self._stores or task.isolated}
        self._left_out: list[str] = []
        self.push_async_callback(self._let_go)

    def place_for_copy(self) -> Path | None:
        """Where an isolated task works. Called on a thread."""
        return store_root() / self._id / "copy" if self._isolates else None

    @property
    def git_journal(self) -> Path | None:
        """From it an undo tells the agent's moves of refs from the user's."""
        return store_root() / self._id / JOURNAL if self._stores else None

    def watch(self, boundary: Boundary) -> None:
        self._boundary = boundary
        is_free = self._stores and boundary.filesystem is FilesystemAccess.FULL_ACCESS
        if is_free and Path(os.path.realpath(Path.home())).is_relative_to(boundary.workspace):
            # An undo of the whole home would take back the work of every other program too.
            self._stores, self._fields, self._left_out = False, {}, ["."]

    async def before_process(self) -> None:
        if self._isolates:
            await self._require()

    async def before_agent(self, *, asks_first: bool) -> None:
        """`asks_first` tells that the agent puts each tool call to the gate before it runs."""
        if self._task.track_changes or (self._stores and not asks_first):
            await self._require()
        elif self._stores and (delay := self._machine.checkpoint_delay) is not None:
            timer = asyncio.get_running_loop().call_later(delay, self._take)
            self.callback(timer.cancel)
        self._agent_began = True

    async def before_tool(self, kind: ToolKind) -> None:
        """Wait for the checkpoint, if this tool needs one. Raise `Ended` if there can be none."""
        if self._stores and self._machine.may_write(kind):
            await self._require()

    async def inspect(self, ending: Ending) -> Ending:
        """Record what changed. The ending becomes a failure if that is needed, and cannot be."""
        self._demand.withdraw()
        if recording := await self._recording():
            try:
                await asyncio.wait_for(in_thread(self._end, recording), _PATIENCE)
            except Exception as error:
                cause = f"The changed files could not be listed: {str(error) or repr(error)}"
                logger.warning("%s", cause)
                is_asked_for = self._task.track_changes or self._isolates
                if is_asked_for and ending.reason is FinishReason.DONE:
                    return failure(ErrorKind.UNKNOWN, cause, ending.output)
        return ending

    def complete(self, result: AgentResult[Any]) -> AgentResult[Any]:
        named = {"not_checkpointed": self._left_out[:_MAX_NAMED]} if self._left_out else {}
        return dataclasses.replace(result, **self._fields, metadata={**result.metadata, **named})

    async def _require(self) -> None:
        self._demand.need()
        if isinstance(outcome := await asyncio.shield(self._take()), Ending):
            raise Ended(outcome)

    def _take(self) -> "asyncio.Task[Recording | Ending]":
        if self._taking is None:
            self._taking = self._tasks.start(self._begin())
        return self._taking

    async def _begin(self) -> "Recording | Ending":
        scratch = None if self._stores else await self.enter_async_context(private_folder())

        def begin() -> "Recording":
            from .._workspace.checkpoints.recording import Recording

            folder = (scratch.path if scratch else store_root()) / self._id
            assert self._boundary
            return Recording(folder, self._boundary, self._task.task_id, self._demand)

        try:
            await import_in_thread("agent_runtime_kit._workspace.checkpoints.recording")
            return await in_thread(begin)
        except Exception as error:
            logger.debug("A checkpoint was not taken.", exc_info=True)
            way_out = "drop isolated" if self._isolates else "set checkpoint=False"
            advice = f"Free some disk space, name another folder in {VARIABLE}, or {way_out}."
            message = f"The workspace's state could not be saved, so no tool has run: {error}."
            return failure(ErrorKind.UNKNOWN, f"{message} {advice}" if self._stores else message)

    async def _recording(self) -> "Recording | None":
        outcome = await asyncio.shield(self._taking) if self._taking else None
        return None if isinstance(outcome, Ending) else outcome

    def _end(self, recording: "Recording") -> None:
        if not (self._demand.was_needed or recording.is_continued):
            recording.discard()
            return
        if self._stores:
            self._fields = {"checkpoint_id": self._id}
            self._left_out = [] if self._isolates else recording.left_out
        recording.end()
        if self._task.track_changes or self._isolates:
            self._fields = {**self._fields, "artifacts": recording.artifacts()}
        if self._stores and not self._is_shared:
            recording.release()

    async def _let_go(self) -> None:
        """A refusal leaves no result to name the checkpoint, and nothing to undo."""
        self._demand.withdraw()
        if recording := await self._recording():
            may_matter = self._agent_began or self._is_shared or "checkpoint_id" in self._fields
            await in_thread(recording.close if may_matter else recording.discard)
