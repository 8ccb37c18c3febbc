"""How calls, figures and endings read, the same in a live run, a journal and the demo."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.text import Text

from .._values.events import Compacted, Retrying, VendorTurn, Verified
from .._values.kinds import AgentRuntimeKind
from .._values.permissions import ToolCall, ToolKind
from .._values.result import AgentResult, ArtifactRef, ToolCallAudit, ToolStatus
from .._values.usage import Usage
from .terminal import one_line

GOOD, BAD, NOTE = Text("✓ ", "green"), Text("✗ ", "red"), Text("! ", "yellow")
_CHECK_LINES, _COMMAND_LINES, _MOST_LISTED = 8, 5, 10
_REMARKS = {
    "kept_refs": "kept, though the agent deleted or moved it",
    "saved_refs": "holds commits that no other ref leads to",
    "disarmed": "disarmed, since git could have run the agent's code through it",
    "ignored_config": "ignored",
    "not_checkpointed": "left out of the checkpoint",
}
_CHANGE_STYLES = {"added": "green", "modified": "yellow", "deleted": "red"}


def short_name(kind: str) -> str:
    known = AgentRuntimeKind.coerce(kind)
    return known.short_name if isinstance(known, AgentRuntimeKind) else one_line(known)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def seconds(duration: float) -> str:
    minutes, rest = divmod(round(duration), 60)
    return f"{minutes}m {rest:02}s" if minutes else f"{duration:.1f}s"


def dollars(cost: float | None) -> str:
    return "cost unknown" if cost is None else f"${cost:,.2f}" if cost >= 1 else f"${cost:.4f}"


def spending(usage: Usage) -> list[str]:
    if usage.total_tokens is None:
        return []
    return [count(usage.total_tokens, "token"), dollars(usage.cost_usd)]


def dotted(parts: Iterable[str | None]) -> str:
    return " · ".join(one_line(part) for part in parts if part)


def call_line(call: ToolCall, workspace: Path | None = None) -> Text:
    paths = [
        path.relative_to(workspace) if workspace and path.is_relative_to(workspace) else path
        for path in call.paths
    ]
    command = " ↵ ".join((call.command or "").strip().splitlines())
    subject = command or ", ".join(map(str, paths))
    if not subject and call.arguments:
        subject = json.dumps(call.arguments, ensure_ascii=False)
    return Text.assemble((one_line(call.tool_name), "bold"), " ", one_line(subject))


def audit_line(call: ToolCall, audit: ToolCallAudit, workspace: Path | None = None) -> Text:
    line = call_line(call, workspace)
    if audit.status is not ToolStatus.OK:
        line.append(f" ({audit.status})", "red")
    if audit.duration_ms and audit.duration_ms >= 100:
        line.append(f" {seconds(audit.duration_ms / 1000)}", "dim")
    if audit.status is ToolStatus.ERROR and audit.kind is ToolKind.SHELL:
        line.append(_last_lines(audit.result_preview, _COMMAND_LINES), "dim")
    elif audit.status in (ToolStatus.ERROR, ToolStatus.DENIED) and audit.result_preview.strip():
        line.append(f"\n{one_line(audit.result_preview)}", "dim")
    return line


def audit_mark(audit: ToolCallAudit) -> Text:
    return GOOD if audit.status is ToolStatus.OK else BAD


def notice_line(event: Retrying | Compacted | VendorTurn) -> Text | None:
    """None for the notices that only a vendor's own tools can make sense of."""
    match event:
        case Retrying(attempt=attempt, error_kind=kind, error=error):
            return Text(f"retry {attempt} ({kind}): {one_line(error)}")
        case VendorTurn(notice="repair", payload={"attempt": attempt, "problem": problem}):
            return Text(one_line(f"repair {attempt}: {problem}"))
        case Compacted() | VendorTurn(notice="compaction"):  # Older journals have the notice.
            return Text("the conversation was compacted")
        case VendorTurn(
            notice="fallback",
            payload={"from": str(failed), "to": str(following), "reason": reason, "error": error},
        ):
            return Text(handover(failed, following, reason, error))
    return None


def handover(failed: str, following: str, reason: object, error: object) -> str:
    change = f"falling back from {short_name(failed)} to {short_name(following)}"
    return one_line(f"{change} ({reason}): {error}", 400)


def check_line(check: Verified) -> Text:
    line = Text.assemble(("check", "bold"), " ", one_line(check.command or "verify"))
    if not check.passed:
        line.append(" (failed)", "red")
        line.append(_last_lines(check.output, _CHECK_LINES), "dim")
    return line


def _last_lines(output: str, count: int) -> str:
    """A test runner or a compiler says what failed at the end of its output."""
    said = [text for text in output.splitlines() if text.strip()]
    return "".join(f"\n{one_line(text)}" for text in said[-count:])


def change_line(change: ArtifactRef) -> Text:
    return Text.assemble((change.change, _CHANGE_STYLES[change.change]), " ", one_line(change.path))


def remarks(result: AgentResult[Any]) -> Iterator[str]:
    """Yield what a run did not do, or cannot take back, though the user may expect it."""
    for name, meaning in _REMARKS.items():
        found = result.metadata.get(name, ())
        entries = [f"{k} ({v})" for k, v in found.items()] if isinstance(found, dict) else found
        yield from (f"{meaning}: {one_line(str(entry))}" for entry in entries[:_MOST_LISTED])
        if len(entries) > _MOST_LISTED:
            yield f"{meaning}: {len(entries) - _MOST_LISTED:,} more, in the result's {name}"


def listed(entries: Sequence[object]) -> str:
    shown = ", ".join(one_line(str(entry)) for entry in entries[:_MOST_LISTED])
    more = len(entries) - _MOST_LISTED
    return f"{shown}, and {more:,} more" if more > 0 else shown


def outcome(result: AgentResult[Any]) -> str:
    return result.finish_reason + (f" ({result.error_kind})" if result.error_kind else "")


def ending_line(result: AgentResult[Any]) -> Text:
    calls = count(len(result.tool_calls), "tool call")
    figures = dotted([seconds(result.duration), calls, *spending(result.usage)])
    return Text.assemble((outcome(result), "bold"), (f" · {figures}", "dim"))
