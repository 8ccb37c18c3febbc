"""Open a context: its session, its route, its sandbox and the agent in it."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress

from agent_runtime_kit import AgentRuntimeUnavailableError
from agent_runtime_kit.adapter import (
    Route,
    Sandbox,
    SandboxError,
    Scratch,
    Session,
    TaskOwner,
    VendorError,
    in_thread,
)

from .client import MAX_MESSAGE_BYTES, Client, Lines
from .confinement import Confinement
from .connection import AcpConnection, ErrorOutput
from .mediator import Mediator
from .plan import AcpPlan
from .sessions import SessionFile
from .startup_cache import startup_cache

START_TIMEOUT = 45.0


class AcpProcess:
    """A sandbox's mounts are fixed when it starts, so each task has an agent of its own."""

    reusable = False

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch

    @asynccontextmanager
    async def open(self, plan: AcpPlan, temp: Scratch) -> AsyncIterator[AcpConnection]:
        async with AsyncExitStack() as stack:
            file = await in_thread(SessionFile.open, plan)
            mediator = Mediator(plan, file)
            route = stack.enter_context(Route(plan.login.endpoint, intercept=mediator.intercept))
            cache = await startup_cache(plan, self._scratch)
            place = Confinement(plan, route, self._scratch.child("agent-").path, cache)
            sandbox = await stack.enter_async_context(await in_thread(place.sandbox, self._scratch))
            values = place.values
            mediator.aim(route.key, values.filled(plan.preset.system), sandbox, values.home)
            client, errors = await stack.enter_async_context(_started(place, sandbox, mediator))
            try:
                async with asyncio.timeout(START_TIMEOUT):
                    await client.start(str(plan.job.workspace), rehearse=plan.preset.rehearses)
            except (VendorError, TimeoutError) as error:
                problem = str(error) or f"it gave no answer for {START_TIMEOUT:g} seconds"
                assert plan.login.program
                needs = await in_thread(plan.login.program.requirement)
                raise AgentRuntimeUnavailableError(
                    plan.preset.kind,
                    f"{plan.preset.command[0]} did not start as an ACP agent: {problem}. Check "
                    f"its command and its installation.{needs}{await errors.last_words()}",
                ) from None
            session = Session(
                session_id=file.session_id,
                model=plan.model,
                permission_mode="allow all, behind the kit's gateway",
                route=route,
                sandbox=sandbox,
            )
            yield AcpConnection(session, client, mediator, errors)


@asynccontextmanager
async def _started(
    place: Confinement, sandbox: Sandbox, mediator: Mediator
) -> AsyncIterator[tuple[Client, ErrorOutput]]:
    async with AsyncExitStack() as stack:
        # Sockets, because a command could open a pipe through /proc and speak for the agent.
        with ExitStack() as handed_over:
            pairs = [socket.socketpair() for _ in range(3)]
            stdin, stdout, stderr = (stack.enter_context(ours) for ours, _ in pairs)
            streams = [handed_over.enter_context(theirs).fileno() for _, theirs in pairs]
            await sandbox.ready()
            variables = await in_thread(place.variables, sandbox.environment)
            exited = await stack.enter_async_context(
                sandbox.started(place.command(), streams, variables, standby=True)
            )
        _, writer = await stack.enter_async_context(_stream(stdin))
        reader, _ = await stack.enter_async_context(_stream(stdout, MAX_MESSAGE_BYTES))
        errors = ErrorOutput((await stack.enter_async_context(_stream(stderr)))[0])
        client, tasks = Client(Lines(reader, writer), mediator.note_progress), TaskOwner()
        stack.push_async_callback(client.close)
        stack.push_async_callback(tasks.wait, 1)
        stack.callback(tasks.cancel)
        tasks.start(errors.follow())
        tasks.start(_hang_up_after(exited, stdout))
        yield client, errors


@asynccontextmanager
async def _stream(
    ours: socket.socket, limit: int = 1 << 16
) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    reader, writer = await asyncio.open_connection(sock=ours.dup(), limit=limit)
    try:
        yield reader, writer
    finally:
        writer.transport.abort()


async def _hang_up_after(exited: Callable[[], Awaitable[int]], output: socket.socket) -> None:
    """A process that the agent has left behind may hold its output open."""
    with suppress(SandboxError):
        await exited()
    with suppress(OSError):
        output.shutdown(socket.SHUT_RDWR)
