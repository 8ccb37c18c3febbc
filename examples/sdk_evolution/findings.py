"""What a run finds. `evidence.json` holds exactly this."""

from dataclasses import dataclass

from .evidence import Evidence
from .evidence.versions import Standing
from .gates import Gate, Verdict
from .judges import Judgement
from .sdks import Release
from .stage import Absent


@dataclass(frozen=True)
class Assessment:
    """One commit of the project, held against one release."""

    commit: str
    evidence: Evidence
    judgement: Judgement | Absent
    gates: list[Gate]


@dataclass(frozen=True)
class Upgrade:
    branch: str
    commit: str
    check: Gate
    mend: str | Absent
    """The agent's change, as a diff."""


@dataclass(frozen=True)
class Case:
    candidate: Release
    verdict: Verdict
    gates: list[Gate]
    """The gates that decide. After a mend, they are those of the mended commit."""
    assessment: Assessment
    upgrade: Upgrade | Absent | None = None
    after_mend: Assessment | None = None
    pull_request: str | Absent | None = None


@dataclass(frozen=True)
class Findings:
    verdict: Verdict
    commit: str
    uncommitted_changes: bool
    runtime: str
    standings: list[Standing]
    cases: list[Case]
