"""The turns of one run: the goal, then retries, steering and repairs, until an answer holds."""

import asyncio
import dataclasses
from collections.abc import Sequence
from contextlib import nullcontext, suppress

from .._concurrency.tasks import TaskOwner, contained
from .._interface.job import Prompt
from .._interface.machine import Machine
from .._values.ending import Ending, failure, unexpected
from .._values.result import ErrorKind, FinishReason
from .._values.text import sendable
from .._values.updates import Answer, SessionKnown, VendorError
from .answers import judge_answer
from .footprint import Footprint, reported
from .host import RunHost
from .model_calls import ModelCalls
from .processes.context import Context
from .processes.sessions import SessionLock
from .run_state import RunState
from .shortages import with_shortage
from .stopping import Ended, Phase
from .tools.toolbox import Toolbox

_REPAIR = "Fix this, then give your final answer again."
_NUDGE = "Your last reply was empty. Go on, and end with your answer."
# Seconds for a vendor to take text or an interrupt, and then to report its last usage.
_STEERING = 10.0
_INTERRUPTING = 0.25
_LAST_WORDS = 0.15


class Conversation:
    def __init__(
        self,
        run: RunState,
        context: Context,
        machine: Machine,
        lock: SessionLock,
        steering: Sequence[str],
    ) -> None:
        self._run = run
        self._connection = connection = context.connection
        self._toolbox = Toolbox(run.admitted.functions, context, machine, run.caller)
        self._tasks = TaskOwner(self._broke)
        route = connection.session.route
        self._model_calls = ModelCalls(run, route, self._toolbox.sandbox) if route else None
        self._host = RunHost(run, self._toolbox, lock, self._tasks, self._model_calls)
        self._turn: asyncio.Task[Answer | VendorError] | None = None
        self._unsent = list(steering)
        self._steering = asyncio.Lock()
        self._footprint = Footprint(context.scratch.path, lock)

    async def hold(self) -> Ending:
        """Return the run's ending, once the vendor and the tools have stopped."""
        with reported(self._run.caller, self._footprint):
            ending = await self._to_ending()
        return await with_shortage(ending, self._toolbox.job.login.data_dir)

    async def _to_ending(self) -> Ending:
        run = self._run
        try:
            async with run.stop.interruptible():
                self._begin()
                ending = await self._until_accepted()
        except Ended as ended:
            ending = ended.ending
        except Exception as error:
            ending = unexpected(error)
        ending = run.stop.settle(ending)
        await self._halt()
        await self._end_commands()
        problem = self._toolbox.sandbox.git.problem
        if problem and ending.reason is FinishReason.DONE:
            return failure(ErrorKind.UNKNOWN, problem, ending.output)
        return ending

    def _begin(self) -> None:
        session, stop = self._connection.session, self._run.stop
        self._toolbox.sandbox.git.journal = self._run.aftermath.git_journal
        self._toolbox.sandbox.on_failure(
            lambda problem: stop.request(failure(ErrorKind.PROCESS, problem))
        )
        self._run.ledger.begin(session.model, session.permission_mode, session.dropped_options)
        if (ignored := self._run.admitted.ignored_config) is not None:
            self._run.ledger.add_metadata("ignored_config", ignored)
        if session.session_id:
            self._host.report(SessionKnown(session.session_id))

    async def _until_accepted(self) -> Ending:
        run, prompt, repairs = self._run, self._run.admitted.prompt, 0
        if (preface := run.admitted.preface) and not self._model_calls:  # Else the gateway adds it.
            prompt = dataclasses.replace(prompt, text=f"{preface}\n\n{prompt.text}")
        while True:
            text = await self._ask(prompt)
            if not text.strip() and run.admitted.contract is None:
                run.stop.request(run.loops.note_blank_answer())
                prompt = Prompt(_NUDGE)
                continue
            ending = None if await self._steered() else await judge_answer(run, self._toolbox, text)
            if ending is None or await self._steered():
                prompt = Prompt("")
            elif ending.reason is FinishReason.DONE or repairs == run.task.max_repairs:
                return ending
            else:
                repairs += 1
                run.ledger.add_notice("repair", {"attempt": repairs, "problem": ending.error})
                prompt = Prompt(sendable(f"{ending.error}\n\n{_REPAIR}"))

    async def _ask(self, prompt: Prompt) -> str:
        """Take a turn, and take it again after a fault that may pass."""
        if self._unsent:
            text = "\n\n".join(filter(None, [prompt.text, *self._unsent]))
            prompt, self._unsent = dataclasses.replace(prompt, text=text), []
        while True:
            self._run.check_limits()
            outcome = await self._take_turn(prompt)
            self._run.stop.raise_if_requested()
            if self._model_calls:  # The gateway has done the retrying.
                outcome = self._model_calls.judge(outcome)
            if isinstance(outcome, Answer):
                self._host.note_progress()
                self._run.ledger.end_text()
                return outcome.text
            if (wait := self._host.plan_retry(outcome)) is None:
                raise Ended(Ending.of(outcome))
            await asyncio.sleep(wait)
            prompt = dataclasses.replace(prompt, retry=True)

    async def _take_turn(self, prompt: Prompt) -> Answer | VendorError:
        async def turn() -> Answer | VendorError:
            try:
                with self._model_calls.turn() if self._model_calls else nullcontext():
                    return await contained(self._connection.turn(prompt, self._host))
            except VendorError as error:
                return error

        # In a task of its own, which a stop leaves running until the vendor has been interrupted.
        self._turn = self._tasks.start(turn())
        with self._run.watchdog.listening(self._host.awaits_model):
            return await asyncio.shield(self._turn)

    async def _halt(self) -> None:
        """The stop path: interrupt, collect usage briefly, and end whatever is still going."""
        self._host.cancel_tools()
        if (turn := self._turn) and not turn.done():
            interrupt = self._tasks.start(contained(self._connection.interrupt()))
            first = asyncio.FIRST_COMPLETED
            await asyncio.wait([interrupt, turn], timeout=_INTERRUPTING, return_when=first)
            self._run.stop.advance(Phase.VENDOR_TOLD)
            await asyncio.wait([turn], timeout=_LAST_WORDS)
        self._run.stop.advance(Phase.VENDOR_TOLD)
        self._tasks.cancel()
        await self._tasks.wait(_LAST_WORDS)

    async def _end_commands(self) -> None:
        """Background processes end with the task. A sandbox that is untouched can serve another."""
        run, sandbox = self._run, self._toolbox.sandbox
        if run.may_have_run_commands:
            await sandbox.end()
        if sandbox.boundary.allowed_hosts:
            run.ledger.add_metadata("blocked_hosts", sandbox.blocked_hosts)
        for name, found in sandbox.git.metadata().items():
            run.ledger.add_metadata(name, found)

    async def steer(self, text: str) -> None:
        """Add text to the running turn if the vendor takes it, and else to the next."""
        async with self._steering:
            taken = False
            if self._turn and not self._turn.done():
                with suppress(Exception):
                    taken = await asyncio.wait_for(
                        contained(self._connection.steer(text)), _STEERING
                    )
            if not taken:
                self._unsent.append(text)

    async def _steered(self) -> bool:
        async with self._steering:
            return bool(self._unsent)

    def _broke(self, error: BaseException) -> None:
        self._run.stop.request(unexpected(error))
