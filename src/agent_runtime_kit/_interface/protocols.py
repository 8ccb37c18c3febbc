"""The life of an adapter's process, as the core drives it.

    plan = adapter.plan(job)                                # pure: refuse or map
    async with adapter.launch(plan, scratch) as process:    # maybe long before a task
        async with process.open(plan, temp) as connection:  # a clean context, maybe never used
            answer = await connection.turn(prompt, host)    # again for retries and repairs
        # While process.reusable, open is entered again, with any plan of the same process_key.

All of it runs on one asyncio loop, away from the caller's. One task enters and leaves both
contexts, and others call the connection. `launch` and `open` may raise `UnsupportedTaskInputError`
or `AgentRuntimeUnavailableError`, which reach the caller, or `VendorError`, which is the result.

To stop a run the core calls `interrupt`, waits briefly for `turn` to end, cancels it and leaves
the contexts. What has not ended a moment later is killed, by `scratch.mark`.
"""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol, TypeVar

from .._gateway.route import Route
from .._sandbox.sandbox import Sandbox
from .._sandbox.scratch import Scratch
from .._values.permissions import ToolCall
from .._values.updates import Answer, Update
from .job import Job, Plan, Prompt
from .profile import AdapterProfile, Login
from .tools import ToolOutput

PlanT = TypeVar("PlanT", bound=Plan)
PlanT_contra = TypeVar("PlanT_contra", bound=Plan, contravariant=True)


class Host(Protocol):
    """The core's side of a turn. Call it from the adapter's loop; its methods never raise."""

    def report(self, update: Update) -> None:
        """Tell the core what has happened, such as new text or a model call. It does not block."""

    async def permit(self, call: ToolCall) -> str | None:
        """Ask before a tool of the vendor's runs: None to run it, else the reason for the model.

        This checks the lists, `call.paths` against the boundary, and `approve`. A denial closes
        the call's audit. A model may reuse an id, so each `ToolCall` object is a call of its own,
        with its own verdict and audit.
        """

    async def call_tool(self, call: ToolCall) -> ToolOutput:
        """Permit, run and audit a call of one of `plan.tools`."""

    async def may_continue(self) -> bool:
        """Ask before a further model call of a turn, with all earlier calls reported.

        The tools of the call that reaches a limit still run. On False the run is stopping, and
        no model call may start.
        """


@dataclass(frozen=True, kw_only=True)
class Session:
    """What is known of a conversation before its first model call."""

    session_id: str | None
    """The id by which the conversation can be resumed. If it comes later, report `SessionKnown`."""
    model: str | None
    """The model's full id: no alias, and the vendor's default if the job names none."""
    permission_mode: str
    """The vendor's effective posture, in its own words."""
    dropped_options: tuple[str, ...] = ()
    """Harmless options that the installed SDK lacks, as `vet_options` returns them."""
    route: Route | None = None
    """The way of this conversation's model calls through the gateway. With one, the core meters,
    limits and retries them, and reports their text. Without, the adapter reports each call."""
    sandbox: Sandbox | None = None
    """The sandbox that holds the vendor's own shell, and whose mounts bind its file tools.
    Without one, the core opens its own, for `SHELL_TOOL` and `verify_command`."""


class Connection(Protocol):
    """One conversation with the agent. It serves a single task, in one or more turns."""

    @property
    def session(self) -> Session:
        """The conversation's id and model, with its gateway route and sandbox if it has them."""

    @property
    def alive(self) -> bool:
        """False if the process has died. Asked before a prepared context is given to a task."""

    async def turn(self, prompt: Prompt, host: Host) -> Answer:
        """Send a prompt and work until the model has answered, or raise `VendorError`.

        Turn the vendor's own retries off: the core retries, with `Prompt.retry`.
        """

    async def steer(self, text: str) -> bool:
        """Add user text to the running turn. On False the core sends it as a further turn."""

    async def interrupt(self) -> None:
        """Make the running turn end, with no further model call."""


class Process(Protocol[PlanT_contra]):
    """A vendor's running program. It serves one task at a time, each in a new conversation."""

    @property
    def reusable(self) -> bool:
        """Tell whether `open` can give another clean context, once the current one is left."""

    def open(self, plan: PlanT_contra, temp: Scratch) -> AbstractAsyncContextManager[Connection]:
        """Prepare a clean context, or the job's session. `temp` is the task's empty folder.

        Leaving it ends the task's commands and MCP servers, and frees the session for others.
        """


class Adapter(Protocol[PlanT]):
    """Translates between the kit and one agent. `AdapterRuntime(adapter)` makes a runtime of it."""

    @property
    def profile(self) -> AdapterProfile:
        """The task fields and tools that this adapter supports. A class attribute will do."""

    def login(self) -> Login:
        """Look for a login, quickly: before every task, with no process and no SDK import."""

    def plan(self, job: Job) -> PlanT:
        """Map a job, or raise `UnsupportedTaskInputError`. No I/O and no SDK import."""

    def load(self) -> None:
        """Import the SDK. Called on a thread of its own, before the first launch."""

    def launch(self, plan: PlanT, scratch: Scratch) -> AbstractAsyncContextManager[Process[PlanT]]:
        """Start the vendor's process with `scratch.mark` among its variables.

        `scratch` holds the adapter's private files. No confined agent can read them.
        """
