"""The stages, in order."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from . import report
from .checkout import Checkout
from .evidence import Evidence
from .evidence.api import ApiDiff, compare_apis
from .evidence.behaviour import check_behaviour
from .evidence.notes import fetch_notes
from .evidence.protocol import ProtocolDiff, compare_protocols
from .evidence.usage import usage_of
from .evidence.versions import standing, unpack
from .findings import Assessment, Case, Findings, Upgrade
from .gates import Gate, Verdict, gates_for, unknown, verdict_of
from .judges import Agents, Judgement, judge
from .programs import git
from .sdks import ACP_AGENTS, SDKS, AcpAgent, Package, Release, Sdk
from .stage import Absent, attempt
from .upgrade import implement, open_draft

log = logging.getLogger(__name__)

_NOT_RUN = Absent("It runs downloaded code, which needs --inspect-candidates.", skipped=True)
_NOT_FETCHED = Absent("They are fetched with --release-notes.", skipped=True)
_NOT_JUDGED = Absent("No model judged: the fake runtime only gives placeholders.", skipped=True)


@dataclass(frozen=True)
class Options:
    candidates: Sequence[Release]
    """With none, each package's newest release is one, if it is newer than the pin."""
    inspect_candidates: bool
    release_notes: bool
    implement: bool
    draft_against: str | None
    """The base branch of the draft pull requests, if any are wanted."""


class Pipeline:
    """Judges the repository's last commit, in copies of it under `scratch`."""

    def __init__(
        self, repository: Path, options: Options, agents: Agents, scratch: Path, logs: Path
    ) -> None:
        self.repository = repository
        self.options = options
        self.agents = agents
        self.scratch = scratch
        self.logs = logs
        self.commit = git("rev-parse", "HEAD", cwd=repository)
        self.project = self._copy(self.commit)
        self._on_pins = cache(self._install_pins)

    def run(self) -> Findings:
        agents = (agent for agent in ACP_AGENTS if (self.project.root / agent.preset).exists())
        packages: list[Package] = [*SDKS, *agents]
        standings = [standing(sdk, self.project) for sdk in packages]
        wanted = self.options.candidates or [s.update for s in standings if s.update]
        cases = [
            self._case(candidate)
            for candidate in dict.fromkeys(wanted)
            if candidate != self.project.pinned(candidate.sdk)
        ]
        gates = [gate for case in cases for gate in case.gates]
        if not self.options.candidates:
            # An index that does not answer is not one with nothing new.
            gates += [unknown("index", s.newest) for s in standings if isinstance(s.newest, Absent)]
        changes = git("--no-optional-locks", "status", "--porcelain", "-uno", cwd=self.repository)
        return Findings(
            verdict_of(gates), self.commit, bool(changes), self.agents.kind, standings, cases
        )

    def _case(self, candidate: Release) -> Case:
        log.info("%s", candidate)
        assessment = self._assess(candidate, self.commit)
        case = Case(candidate, verdict_of(assessment.gates), assessment.gates, assessment)
        if self.options.implement:
            case = self._implement(case)
        if self.options.draft_against:
            case = self._draft(case, self.options.draft_against)
        return case

    def _assess(self, candidate: Release, commit: str, mend: str | None = None) -> Assessment:
        project = self._copy(commit)
        logs = self.logs / candidate.slug / ("mended" if mend else "")
        evidence = self._gather(candidate, project, commit, logs)
        judgement = attempt(self._judge, candidate, project, evidence, mend)
        return Assessment(commit, evidence, judgement, list(gates_for(evidence, judgement)))

    def _gather(self, candidate: Release, project: Checkout, commit: str, logs: Path) -> Evidence:
        sdk, pinned = candidate.sdk, self.project.pinned(candidate.sdk)
        notes = (
            attempt(fetch_notes, pinned, candidate) if self.options.release_notes else _NOT_FETCHED
        )
        trial = (
            attempt(self._installed, commit, candidate)
            if self.options.inspect_candidates
            else _NOT_RUN
        )
        # All SDKs share one environment, and each ACP agent is installed beside one of its own.
        on_pins = partial(self._on_pins, sdk if isinstance(sdk, AcpAgent) else None)
        api, protocol = (
            self._compare(sdk, candidate, project, trial) if isinstance(sdk, Sdk) else (None, None)
        )
        behaviour = (
            trial if isinstance(trial, Absent) else check_behaviour(sdk, trial, on_pins, logs)
        )
        return Evidence(api, protocol, behaviour, notes)

    def _compare(
        self, sdk: Sdk, candidate: Release, project: Checkout, trial: Checkout | Absent
    ) -> tuple[ApiDiff | Absent, ProtocolDiff | Absent | None]:
        pinned, usage = self.project.pinned(sdk), usage_of(sdk.module, project.root / sdk.adapter)

        def source(release: Release) -> Path:
            return unpack(release, self.project, self.scratch)

        api = attempt(lambda: compare_apis(sdk.module, source(pinned), source(candidate), usage))
        if not sdk.has_protocol:
            return api, None
        if isinstance(trial, Absent):
            return api, trial
        return api, attempt(lambda: compare_protocols(self._on_pins(None), trial, usage))

    def _judge(
        self, candidate: Release, project: Checkout, evidence: Evidence, mend: str | None
    ) -> Judgement | Absent:
        log.info("  judgement")
        pinned = self.project.pinned(candidate.sdk)
        folders = {str(release): self.scratch / release.slug for release in (pinned, candidate)}
        sources = {name: folder for name, folder in folders.items() if folder.is_dir()}
        facts = {
            "candidate": str(candidate),
            "pinned": str(pinned),
            "adapter": candidate.sdk.adapter,
            "sources": sources,
            "evidence": evidence,
            "mend": mend,
        }
        judgement = asyncio.run(judge(self.agents, project.root, facts, [*sources.values()]))
        return _NOT_JUDGED if self.agents.are_fake else judgement

    def _implement(self, case: Case) -> Case:
        upgrade = attempt(implement, self.repository, case.candidate, case.assessment, self.agents)
        case = replace(case, upgrade=upgrade)
        if isinstance(upgrade, Absent):
            return _with_gates(case, *case.gates, unknown("upgrade", upgrade))
        if isinstance(upgrade.mend, Absent):
            return _with_gates(case, *case.gates, upgrade.check)
        # The agent's word counts for nothing: its commit goes through every stage again.
        again = self._assess(case.candidate, upgrade.commit, upgrade.mend)
        return _with_gates(replace(case, after_mend=again), *again.gates, upgrade.check)

    def _draft(self, case: Case, base: str) -> Case:
        if case.verdict is not Verdict.SAFE or not isinstance(case.upgrade, Upgrade):
            return replace(case, pull_request=Absent("Not every gate passed.", skipped=True))
        body = report.pull_request_body(case)
        opened = attempt(open_draft, self.repository, case.candidate, case.upgrade, base, body)
        case = replace(case, pull_request=opened)
        if isinstance(opened, Absent):
            return _with_gates(case, *case.gates, unknown("pull request", opened))
        return case

    def _copy(self, commit: str) -> Checkout:
        return Checkout.clone(self.repository, commit, self.scratch)

    def _installed(self, commit: str, release: Release) -> Checkout:
        log.info("  install %s", release)
        copy = self._copy(commit)
        copy.move_to(release)
        return copy.install(release.sdk)

    def _install_pins(self, agent: AcpAgent | None) -> Checkout:
        log.info("  install the pinned releases")
        return self._copy(self.commit).install(agent)


def _with_gates(case: Case, *gates: Gate) -> Case:
    return replace(case, verdict=verdict_of(gates), gates=list(gates))
