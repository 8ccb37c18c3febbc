"""The verdict: the worst of the gates.

Each gate is a pure function of one piece of evidence. The models have a gate of their own and no
say in any other, so they can tighten a verdict and never loosen it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from .evidence import Evidence
from .evidence.api import ApiDiff
from .evidence.behaviour import Cause, Check
from .evidence.protocol import ProtocolDiff
from .judges import Judgement
from .stage import Absent


class Status(StrEnum):
    PASSED = "passed"
    SKIPPED = "skipped"
    INCOMPLETE = "incomplete"
    BLOCKED = "blocked"


class Verdict(StrEnum):
    NOTHING_TO_DO = "nothing to do"
    SAFE = "safe"
    INCOMPLETE = "incomplete"
    BLOCKED = "blocked"


@dataclass(frozen=True)
class Gate:
    name: str
    status: Status
    reason: str


def verdict_of(gates: Iterable[Gate]) -> Verdict:
    statuses = {gate.status for gate in gates}
    if not statuses:
        return Verdict.NOTHING_TO_DO
    if Status.BLOCKED in statuses:
        return Verdict.BLOCKED
    return Verdict.SAFE if statuses == {Status.PASSED} else Verdict.INCOMPLETE


def gates_for(evidence: Evidence, judgement: Judgement | Absent) -> Iterator[Gate]:
    if evidence.api is not None:
        yield _names_gate("api", evidence.api, "names that the adapter uses")
    if evidence.protocol is not None:
        yield _names_gate("protocol", evidence.protocol, "requests that the adapter sends")
    if isinstance(evidence.behaviour, Absent):
        yield unknown("behaviour", evidence.behaviour)
    else:
        yield from map(_check_gate, evidence.behaviour)
    if isinstance(judgement, Judgement):
        yield _judgement_gate(judgement)
    elif not judgement.skipped:
        yield unknown("judgement", judgement)


def unknown(name: str, absent: Absent) -> Gate:
    return Gate(name, Status.SKIPPED if absent.skipped else Status.INCOMPLETE, absent.reason)


def _names_gate(name: str, diff: ApiDiff | ProtocolDiff | Absent, what: str) -> Gate:
    if isinstance(diff, Absent):
        return unknown(name, diff)
    if diff.missing:
        return Gate(name, Status.BLOCKED, f"It lacks {len(diff.missing)} of the {what}.")
    return Gate(name, Status.PASSED, f"It has all the {what}.")


def _check_gate(check: Check) -> Gate:
    if isinstance(result := check.result, Absent):
        return unknown(check.name, result)
    causes = Counter(failure.cause for failure in result.failures)
    counts = [f"{result.passed} passed", *(f"{n} failed ({cause})" for cause, n in causes.items())]
    if result.skipped:
        counts.append(f"{result.skipped} skipped or expected to fail, as on the pinned release")
    if Cause.REGRESSION in causes:
        status = Status.BLOCKED
    else:
        # Any other failure is not shown to be the release's fault, nor shown not to be.
        status = Status.PASSED if result.passed and not causes else Status.INCOMPLETE
    return Gate(check.name, status, f"{', '.join(counts)}.")


def _judgement_gate(judgement: Judgement) -> Gate:
    if judgement.veto:
        return Gate("judgement", Status.BLOCKED, judgement.veto)
    if judgement.decision.action == "adapt":
        reason = f"The adapter must change first: {judgement.decision.reason}"
        return Gate("judgement", Status.BLOCKED, reason)
    return Gate("judgement", Status.PASSED, "The decision is to adopt, and the review approves.")
