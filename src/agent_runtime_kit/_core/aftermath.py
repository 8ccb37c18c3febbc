"""What a run did to its workspace, looked at once its processes have ended."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from .._concurrency.blocking import in_thread
from .._sandbox.boundary import Boundary
from .._sandbox.scratch import private_folder
from .._values.ending import Ending, failure
from .._values.result import ArtifactRef, ErrorKind, FinishReason
from .._values.task import AgentTask
from .tools.gate import sprung_tripwires

_PATIENCE = 600.0  # Seconds for listing the changes. The run's timeout has ended by then.


class Aftermath(AsyncExitStack):
    def __init__(self, task: AgentTask[Any]) -> None:
        super().__init__()
        self._task = task
        self._boundary: Boundary | None = None
        self._list_changes: Callable[[], Sequence[ArtifactRef]] | None = None

    async def remember(self, boundary: Boundary) -> None:
        """Call this just before the agent starts."""
        self._boundary = boundary
        if self._task.track_changes:
            folder = await self.enter_async_context(private_folder())

            def take() -> Callable[[], Sequence[ArtifactRef]]:
                from .._workspace.changes import Snapshot

                snapshot = Snapshot.take(boundary, folder.path, env=folder.mark)
                return partial(snapshot.changes, env=folder.mark)

            self._list_changes = await in_thread(take)

    async def inspect(
        self, ending: Ending, ran_commands: bool
    ) -> tuple[Ending, Sequence[ArtifactRef]]:
        """Return the changed files, and the ending, which is a failure if something is wrong."""
        artifacts: Sequence[ArtifactRef] = ()
        problem = None
        if self._boundary and ran_commands:
            problem = sprung_tripwires(self._boundary)
        if self._list_changes:
            try:
                artifacts = await asyncio.wait_for(in_thread(self._list_changes), _PATIENCE)
            except Exception as error:
                cause = str(error) or type(error).__name__
                problem = problem or f"The changed files could not be listed: {cause}"
        if problem and ending.reason is FinishReason.DONE:
            ending = failure(ErrorKind.UNKNOWN, problem, ending.output)
        return ending, artifacts
