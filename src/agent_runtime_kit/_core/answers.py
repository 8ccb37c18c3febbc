"""Whether an answer holds: its schema, then `verify_command`, then `verify`."""

from functools import partial

from pydantic_core import to_json

from .._schema import InvalidAnswer, OutputContract
from .._values.ending import Ending, failure
from .._values.permissions import ToolKind
from .._values.result import ErrorKind, FinishReason
from .._values.task import Verifier
from .run_state import RunState
from .stopping import Ended
from .tools.toolbox import Toolbox


async def judge_answer(run: RunState, toolbox: Toolbox, text: str) -> Ending:
    """Return the answer as a success, or its problem. Raise `Ended` if no repair could help."""
    task, contract = run.task, run.admitted.contract
    answer, problem = Ending(output=text), None
    if contract:
        try:
            # On a thread: it runs the caller's validators, and a large answer takes seconds.
            answer = await run.caller.call(partial(_parsed, contract, text))
        except InvalidAnswer as invalid:
            return failure(ErrorKind.INVALID_OUTPUT, str(invalid), text)
    if task.verify_command:
        problem = await _run_command(task.verify_command, run, toolbox, answer)
    if task.verify and problem is None:
        problem = await _call_verifier(task.verify, run, answer)
    return answer if problem is None else failure(ErrorKind.VERIFICATION, problem, answer.output)


def _parsed(contract: OutputContract, text: str) -> Ending:
    value = contract.parse(text)
    return Ending(output=to_json(value, fallback=str).decode(), parsed=(value,))


async def _run_command(command: str, run: RunState, toolbox: Toolbox, answer: Ending) -> str | None:
    await run.aftermath.before_tool(ToolKind.SHELL)
    silence = run.task.stall_timeout
    result = await toolbox.shell(command, silence=silence)
    run.ledger.add_check(command, result.exit_code == 0, result.output)
    if result.exit_code is None:
        stalled = (
            f"The check `{command}` printed nothing for {silence:g} seconds (stall_timeout), "
            f"and was stopped.\n{result.output}"
        )
        raise Ended(
            Ending(FinishReason.TIMED_OUT, ErrorKind.VERIFICATION, stalled.strip(), answer.output)
        )
    where = " in the task's sandbox" if toolbox.sandbox.boundary.confines else ""
    return None if result.exit_code == 0 else f"The check `{command}` failed{where}. {result}"


async def _call_verifier(verify: Verifier, run: RunState, answer: Ending) -> str | None:
    try:
        verdict = await run.caller.call(partial(verify, run.ledger.result(answer)))
        if not isinstance(verdict, str | None):
            raise TypeError(
                f"it returned {verdict!r}; return None to accept the answer, or a string that "
                "says what is wrong"
            )
    except Exception as error:
        broken = f"verify raised {type(error).__name__}: {error}"
        run.ledger.add_check(None, False, broken)
        raise Ended(failure(ErrorKind.VERIFICATION, broken, answer.output)) from error
    run.ledger.add_check(None, verdict is None, verdict or "")
    return None if verdict is None else f"The answer was not accepted. {verdict}"
