"""The turns of one run: the goal, then retries, steering and repairs, until an answer holds."""

import asyncio
import dataclasses
import random
from functools import partial

from pydantic_core import to_json

from .._concurrency.tasks import spawn
from .._interface.job import Prompt
from .._interface.protocols import Connection
from .._schema import InvalidAnswer, OutputContract
from .._values.result import ErrorKind, FinishReason
from .._values.updates import Answer, VendorError
from .accounting.ledger import Ending, Ledger, failure
from .accounting.meter import Meter
from .admission.admit import Admitted
from .bridge.caller import Caller
from .host import RunHost
from .stopping import Stop
from .tools.toolbox import Toolbox

_NUDGE = "Your last reply was empty. Go on, and end with your answer."
_MAX_RETRY_DELAY = 30.0


class _Ended(Exception):
    def __init__(self, ending: Ending) -> None:
        self.ending = ending


@dataclasses.dataclass(kw_only=True)
class Dialogue:
    admitted: Admitted
    connection: Connection
    host: RunHost
    ledger: Ledger
    meter: Meter
    toolbox: Toolbox
    caller: Caller
    stop: Stop
    retry_delay: float
    simulated: bool
    steers: list[str]
    """Text for the next turn."""
    turn: asyncio.Task[Answer] | None = None
    """The turn that is running."""
    _steering: asyncio.Lock = dataclasses.field(default_factory=asyncio.Lock)

    async def hold(self) -> Ending:
        try:
            return await self._until_accepted()
        except _Ended as ended:
            return ended.ending

    async def steer(self, text: str) -> None:
        async with self._steering:
            try:
                taken = self.turn is not None and await self.connection.steer(text)
            except Exception:
                taken = False
            if not taken:
                self.steers.append(text)

    async def _until_accepted(self) -> Ending:
        task, prompt = self.admitted.task, self.admitted.prompt
        repairs = silences = 0
        while True:
            text = await self._ask(prompt)
            if not text.strip() and self.admitted.contract is None:
                silences += 1
                if silences >= task.max_repeats:
                    return self.meter.endless_silence
                prompt = Prompt(_NUDGE)
                continue
            ending = None if await self._steered() else await self._judge(text)
            if ending is None or await self._steered():
                prompt = Prompt("")
            elif ending.reason is FinishReason.DONE or repairs == task.max_repairs:
                return ending
            else:
                repairs += 1
                self.ledger.add_notice("repair", {"attempt": repairs, "problem": ending.error})
                prompt = Prompt(f"{ending.error}\n\nFix this, then give your final answer again.")

    async def _steered(self) -> bool:
        async with self._steering:
            return bool(self.steers)

    async def _ask(self, prompt: Prompt) -> str:
        if self.steers:
            text = "\n\n".join(filter(None, [prompt.text, *self.steers]))
            prompt = dataclasses.replace(prompt, text=text)
            self.steers.clear()
        while True:
            if ending := self.stop.ending or self.meter.limit_reached():
                raise _Ended(ending)
            try:
                text = await self._take_turn(prompt)
            except VendorError as error:
                if self.stop.ending or not self.host.may_retry(error.kind, str(error)):
                    raise _Ended(Ending(error.reason, error.kind, str(error))) from error
                delay = min(
                    self.retry_delay * 2 ** min(self.host.retries - 1, 20), _MAX_RETRY_DELAY
                )
                await asyncio.sleep(delay * random.uniform(0.75, 1.25))
                prompt = dataclasses.replace(prompt, retry=True)
            else:
                if self.stop.ending:
                    raise _Ended(self.stop.ending)
                self.host.note_progress()
                self.ledger.end_text()
                return text

    async def _take_turn(self, prompt: Prompt) -> str:
        self.host.last_heard = asyncio.get_running_loop().time()
        turn = self.turn = spawn(self.connection.turn(prompt, self.host))
        try:
            await asyncio.wait([turn])
        finally:
            turn.cancel()
            self.turn = None
        if turn.cancelled():
            raise VendorError(ErrorKind.UNKNOWN, "The vendor cancelled the turn.")
        return turn.result().text

    async def _judge(self, text: str) -> Ending:
        """Return the answer as a success, or the problem with it."""
        task, contract = self.admitted.task, self.admitted.contract
        answer = Ending(output=text)
        if contract:
            try:
                # On a thread: it runs the caller's validators, and a large answer takes seconds.
                answer = await self.caller.call(partial(_parsed, contract, text))
            except InvalidAnswer as problem:
                return failure(ErrorKind.INVALID_OUTPUT, str(problem), text)
        if task.verify_command and not self.simulated:
            result = await self.toolbox.shell(task.verify_command, None)
            if result.exit_code != 0:
                failed = f"The check `{task.verify_command}` failed. {result}"
                return failure(ErrorKind.VERIFICATION, failed, answer.output)
        if task.verify:
            try:
                verdict = await self.caller.call(partial(task.verify, self.ledger.result(answer)))
                if not isinstance(verdict, str | None):
                    raise TypeError(f"it returned {verdict!r}; return None to accept, or text")
            except Exception as error:
                broken = f"verify raised {type(error).__name__}: {error}"
                raise _Ended(failure(ErrorKind.VERIFICATION, broken, answer.output)) from error
            if verdict is not None:
                rejected = f"The answer was not accepted. {verdict}"
                return failure(ErrorKind.VERIFICATION, rejected, answer.output)
        return answer


def _parsed(contract: OutputContract, text: str) -> Ending:
    value = contract.parse(text)
    return Ending(output=to_json(value, fallback=str).decode(), parsed=(value,))
