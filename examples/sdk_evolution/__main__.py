"""Judge new releases of the vendors' SDKs and ACP agents. Exit 0: nothing to do, or safe.
1: blocked or incomplete. 2: misuse."""

import argparse
import logging
import shutil
import signal
import sys
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from pydantic_core import to_json

from agent_runtime_kit import AgentRuntimeError, JournalSink, get_runtime

from . import report
from .findings import Findings
from .gates import Verdict
from .judges import Agents
from .pipeline import Options, Pipeline
from .programs import git
from .sdks import SDKS, Release
from .stage import StageError
from .upgrade import published_branch


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    try:
        repository = _repository()
        options = _options(arguments, repository)
        get_runtime(arguments.runtime)  # An unknown kind fails now, not after the slow stages.
        folder = _report_folder(arguments.report_dir, repository)
        agents = Agents(arguments.runtime, JournalSink(folder / "events.jsonl"))
    except (ValueError, OSError, StageError, AgentRuntimeError) as error:
        parser.error(str(error))

    try:
        with tempfile.TemporaryDirectory(prefix="sdk-evolution-") as scratch:
            findings = Pipeline(repository, options, agents, Path(scratch), folder / "logs").run()
    except (OSError, StageError, SyntaxError) as error:
        parser.error(f"The project's last commit cannot be read: {error}")

    (folder / "evidence.json").write_bytes(to_json(findings, indent=2, fallback=str))
    (folder / "report.md").write_text(report.render(findings), encoding="utf-8")
    _summarise(findings, folder)
    return 0 if findings.verdict in (Verdict.NOTHING_TO_DO, Verdict.SAFE) else 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m examples.sdk_evolution", description=__doc__)
    add = parser.add_argument
    add("--runtime", default="fake", metavar="KIND", help="who judges (default: fake, so nobody)")
    add(
        "--candidate",
        action="append",
        default=[],
        metavar="NAME==VERSION",
        help="judge this release in place of the newest ones; can be repeated",
    )
    add("--inspect-candidates", action="store_true", help="install each candidate, and run it")
    add("--release-notes", action="store_true", help="fetch the release notes from GitHub")
    add("--report-dir", type=Path, metavar="DIR", help="default: a new folder under reports/")
    add("--implement", action="store_true", help="take each candidate on a branch of its own")
    add("--draft-pr", action="store_true", help="push it and open a draft, if every gate passed")
    return parser


def _repository() -> Path:
    root = Path(git("rev-parse", "--show-toplevel", cwd=Path.cwd()))
    if not all((root / sdk.adapter).is_dir() for sdk in SDKS):
        raise ValueError("Run this in a git checkout of agent-runtime-kit.")
    return root


def _options(arguments: argparse.Namespace, repository: Path) -> Options:
    if arguments.draft_pr and not arguments.implement:
        raise ValueError("--draft-pr pushes the branch that --implement makes. Add that.")
    if arguments.implement and not arguments.inspect_candidates:
        raise ValueError("--implement runs downloaded code. Allow it with --inspect-candidates.")
    if arguments.draft_pr and not shutil.which("gh"):
        raise ValueError("--draft-pr needs GitHub's gh program on PATH. Install it, and log in.")
    return Options(
        candidates=[Release.parse(text) for text in arguments.candidate],
        inspect_candidates=arguments.inspect_candidates,
        release_notes=arguments.release_notes,
        implement=arguments.implement,
        draft_against=published_branch(repository) if arguments.draft_pr else None,
    )


def _report_folder(chosen: Path | None, repository: Path) -> Path:
    now = f"{datetime.now(UTC):%Y-%m-%d-%H%M%S}"
    folder = (chosen or repository / "reports/sdk-evolution" / now).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    page, data = folder / "report.md", folder / "evidence.json"
    if page.exists() and page.read_bytes().startswith(report.TITLE.encode()):
        # An earlier verdict must not stand for this run, should it be interrupted.
        page.unlink()
        data.unlink(missing_ok=True)
    if page.exists() or data.exists():
        raise ValueError(f"{folder} holds another program's report. Choose another --report-dir.")
    return folder


def _summarise(findings: Findings, folder: Path) -> None:
    for case in findings.cases:
        gates = ", ".join(f"{gate.name} {gate.status}" for gate in case.gates)
        print(f"{case.candidate}: {case.verdict} ({gates})")
    print(f"{findings.verdict.capitalize()}. See {folder / 'report.md'}")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    # Unwind as for Ctrl-C, so that no process, copy or worktree stays behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("Interrupted, with no verdict.")
