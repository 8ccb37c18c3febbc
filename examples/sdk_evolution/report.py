"""The findings, for people. Each function yields paragraphs of Markdown."""

from collections.abc import Iterator, Sequence

from .evidence.api import ApiDiff
from .evidence.behaviour import Check
from .evidence.notes import Notes
from .evidence.protocol import ProtocolDiff
from .evidence.versions import Standing
from .findings import Assessment, Case, Findings, Upgrade
from .gates import Gate
from .judges import Judgement
from .markdown import block, bullets, code, phrase, table
from .stage import Absent

TITLE = "# SDK evolution"
_LONGEST_CELL = 160


def render(findings: Findings) -> str:
    return "\n\n".join(_findings(findings)) + "\n"


def pull_request_body(case: Case) -> str:
    """Only what code computed. A model that read others' text writes nothing that is published."""
    paragraphs = [f"Every gate passed for {code(case.candidate)}.", *_gates(case.gates)]
    if case.after_mend:
        paragraphs.append("An agent wrote the second commit. Read it before you merge.")
    if isinstance(judgement := case.assessment.judgement, Absent):
        paragraphs.append(phrase(judgement.reason))
    return "\n\n".join(paragraphs)


def _findings(findings: Findings) -> Iterator[str]:
    yield f"{TITLE}: {findings.verdict}"
    yield f"Commit {code(findings.commit[:12])}, with the runtime {code(findings.runtime)}."
    if findings.uncommitted_changes:
        yield "The checkout has uncommitted changes, which were not judged."
    header = ("Package", "Declared", "Pinned", "Installed", "Newest")
    yield table(header, map(_standing, findings.standings))
    for standing in findings.standings:
        if isinstance(standing.newest, Absent):
            yield f"The index gave no version of {standing.sdk.package}:"
            yield block(standing.newest.reason)
    for case in findings.cases:
        yield from _case(case)


def _standing(standing: Standing) -> Sequence[str]:
    newest = "unknown" if isinstance(standing.newest, Absent) else str(standing.newest)
    return (
        code(standing.sdk.package),
        code(standing.declared),
        str(standing.pinned),
        standing.installed or "none",
        f"{newest} (above the cap)" if standing.above_cap else newest,
    )


def _case(case: Case) -> Iterator[str]:
    yield f"## {case.candidate}: {case.verdict}"
    yield from _gates(case.gates)
    if case.upgrade is not None:
        yield "### Upgrade"
        yield from _upgrade(case.upgrade)
    if case.pull_request is not None:
        yield "### Draft pull request"
        opened = case.pull_request
        yield _absent(opened) if isinstance(opened, Absent) else code(opened)
    if case.after_mend:
        yield from _assessment(case.after_mend)
        yield f"## {case.candidate}, before the mend"
        yield from _gates(case.assessment.gates)
    yield from _assessment(case.assessment)


def _gates(gates: Sequence[Gate]) -> Iterator[str]:
    long = [gate for gate in gates if len(gate.reason) > _LONGEST_CELL]
    rows = ((g.name, g.status, "See below." if g in long else phrase(g.reason)) for g in gates)
    yield table(("Gate", "Status", "Reason"), rows)
    for gate in long:
        yield f"{gate.name}:\n\n{block(gate.reason)}"


def _upgrade(upgrade: Upgrade | Absent) -> Iterator[str]:
    if isinstance(upgrade, Absent):
        yield _absent(upgrade)
        return
    yield f"The branch {code(upgrade.branch)} has the new range and pin."
    yield "#### Mend"
    yield _absent(upgrade.mend) if isinstance(upgrade.mend, Absent) else block(upgrade.mend)


def _assessment(assessment: Assessment) -> Iterator[str]:
    evidence = assessment.evidence
    sections = {
        "API": evidence.api,
        "Protocol": evidence.protocol,
        "Behaviour": evidence.behaviour,
        "Judgement": assessment.judgement,
        "Release notes": evidence.notes,
    }
    for title, content in sections.items():
        if content is not None:
            yield f"### {title}"
        match content:
            case Absent():
                yield _absent(content)
            case ApiDiff() | ProtocolDiff():
                yield from _diff(content)
            case list():
                yield from _behaviour(content)
            case Judgement():
                yield from _judgement(content)
            case Notes():
                yield from _notes(content)


def _diff(diff: ApiDiff | ProtocolDiff) -> Iterator[str]:
    if isinstance(diff, ApiDiff):
        yield f"{diff.checked} names that the adapter uses were looked for."
    if diff.missing:
        yield f"Missing, and used by the adapter ({len(diff.missing)}):"
        yield "\n".join(f"- {code(name)}" for name in diff.missing)
    broken = [f"{'**used** ' * c.used}{code(c.name)}: {c.what}" for c in diff.broken]
    yield from _listing("Broken", broken)
    yield from _listing("Added", [code(name) for name in diff.added])


def _behaviour(checks: Sequence[Check]) -> Iterator[str]:
    for check in checks:
        if isinstance(check.result, Absent):
            yield f"{check.name}: {_absent(check.result)}"
            continue
        failures = [f"**{f.cause}** {code(f'{f.name} {f.message}')}" for f in check.result.failures]
        yield from _listing(f"Failures in {check.name}", failures)


def _judgement(judgement: Judgement) -> Iterator[str]:
    direction, decision, review = judgement.direction, judgement.decision, judgement.review
    yield "Written by a model."
    yield f"**Direction.** {phrase(direction.summary)}"
    yield from _listing("Opportunities", list(map(phrase, direction.opportunities)))
    yield from _listing("Risks", list(map(phrase, direction.risks)))
    yield f"**Decision: {decision.action}.** {phrase(decision.reason)}"
    yield from _listing("Changes", list(map(phrase, decision.changes)))
    yield f"**Review: {'approved' if review.approved else 'not approved'}.**"
    yield from _listing("Objections", list(map(phrase, review.objections)))


def _notes(notes: Notes) -> Iterator[str]:
    yield f"From {code(notes.repository)}."
    if not notes.complete:
        yield "Some may be missing: the pinned release or the candidate is not listed there."
    for note in notes.entries:
        yield f"#### {code(note.tag)}\n\n{block(note.text)}"


def _listing(title: str, items: Sequence[str]) -> Iterator[str]:
    yield f"{title} ({len(items)}):\n\n{bullets(items)}" if items else f"{title}: none."


def _absent(absent: Absent) -> str:
    if absent.skipped:
        return f"Skipped. {phrase(absent.reason)}"
    return f"Not available:\n\n{block(absent.reason)}"
