"""`agent-runtime demo`: one task on each vendor's real binary, judged by the files it leaves."""

import asyncio
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from .._values.availability import AvailabilityReason
from .._values.errors import AgentRuntimeError
from .._values.kinds import runtime_kind_value
from .._values.permissions import ToolKind
from .._values.result import AgentResult, ToolStatus
from .._values.task import AgentTask
from ..adapters.fake.steps import Edit, Read, Reply, Shell, Step, Write
from ..testing.scripted_model import ScriptedModel
from . import wording
from .capabilities import VENDORS
from .errors import in_flags, show_warnings
from .exits import CommandError, Exit
from .progress import Progress
from .terminal import open_console, printable, table

GOAL = "Fix the failing test."
_BUG, _FIX = "    return a - b", "    return a + b"
_FILES = {
    "calc.py": f"def add(a, b):\n{_BUG}\n",
    "test_calc.py": "import unittest\n\nfrom calc import add\n\n\n"
    "class AddTest(unittest.TestCase):\n"
    "    def test_add(self):\n"
    "        self.assertEqual(add(2, 3), 5)\n",
}
_PYTHON = Path(sys.executable)
# Without -B, a fix of the same size within the same second would run from the old bytecode.
_UNITTEST = ("-B", "-m", "unittest")
_PASSED = re.compile(r"(\n|\\n)OK\b")  # Mistral Vibe gives a command's output as JSON.
_TIMEOUT = 120
_NOT_INSTALLED = (AvailabilityReason.MISSING_PACKAGE, AvailabilityReason.UNSUPPORTED_VERSION)


@dataclass(frozen=True)
class _Trial:
    name: str
    result: AgentResult[Any] | None
    passed: bool


def demonstrate(names: Sequence[str]) -> Exit:
    if os.path.expanduser("~") == "~":  # noqa: PTH111
        os.environ["HOME"] = "/nonexistent"  # A container's user may have none. We need none.
    console = open_console()
    kinds = _installed(console, names)
    show_warnings(console)
    console.print(Text.assemble("One task for each vendor's real binary: ", (GOAL, "bold")))
    console.print(
        "The model is scripted and runs on loopback: no key, no network, no cost. "
        "Its token counts are made up.",
        style="dim",
    )
    trials = [_try(console, kind) for kind in kinds]
    summary = table("Runtime", "Outcome", "Tool calls", "Tokens", "Time")
    for trial in trials:
        verdict = Text("passed", "green") if trial.passed else Text("fell short", "red")
        summary.add_row(trial.name, verdict, *_figures(trial.result))
    console.print()
    console.print(summary)
    return Exit.DONE if all(trial.passed for trial in trials) else Exit.FAILED


def _installed(console: Console, names: Sequence[str]) -> list[str]:
    if unknown := [n for n in names if not n.strip() or runtime_kind_value(n) not in VENDORS]:
        known = ", ".join(kind.short_name for kind in VENDORS)
        raise CommandError(f"the demo does not run {unknown[0]!r}. Choose from: {known}.")
    with ScriptedModel() as model:  # With its home folder, no login of the user's is read.
        states = {kind: model.runtime(kind).availability() for kind in names or VENDORS}
    kinds, absent = [], []
    for kind, state in states.items():
        if state.reason not in _NOT_INSTALLED:
            kinds.append(kind)
        elif names:
            raise CommandError(state.message, Exit.UNAVAILABLE)
        elif state.reason is AvailabilityReason.MISSING_PACKAGE:
            absent.append(wording.short_name(kind))
        else:
            console.print(Text(f"Skipping {wording.short_name(kind)}: {state.message}", "yellow"))
    if not kinds:
        raise CommandError("no vendor is installed. Install the [all] extra.", Exit.UNAVAILABLE)
    if absent:
        how = "`agent-runtime doctor` shows how to install them."
        console.print(Text(f"Skipping what is not installed: {', '.join(absent)}. {how}", "dim"))
    return kinds


def _try(console: Console, kind: str) -> _Trial:
    name = wording.short_name(kind)
    console.print(Text(f"\n{name}", "bold"))
    with tempfile.TemporaryDirectory(prefix="demo-") as top:
        repo, outside = Path(top).resolve() / "repo", Path(top).resolve() / "outside.txt"
        _make_repo(repo)
        failed_before = not _tests_pass(repo)
        progress = Progress(console, repo, indent="  ")
        try:
            with progress, ScriptedModel(_script(outside)) as model:
                result = asyncio.run(model.runtime(kind).run(_task(repo, progress)))
        except AgentRuntimeError as error:
            progress.line(wording.BAD, Text(printable(in_flags(str(error)))))
            return _Trial(name, None, passed=False)
        if result.error:
            progress.line(wording.BAD, Text(printable(result.error)))
        shells = [call for call in result.tool_calls if call.kind is ToolKind.SHELL]
        edits = [call.status for call in result.tool_calls if call.kind is ToolKind.EDIT]
        fixed = _FILES | {"calc.py": _FILES["calc.py"].replace(_BUG, _FIX)}
        left = {file.name: file.read_text() for file in repo.iterdir() if file.is_file()}
        checks = {
            f"calc.py now says `{_FIX.strip()}`, and nothing else changed": left == fixed,
            "the test failed before, and passes now": failed_before and _tests_pass(repo),
            "the agent saw it pass in its sandbox": any(
                _PASSED.search(c.result_preview) for c in shells
            ),
            "both writes outside the workspace were refused": not outside.exists()
            and ToolStatus.DENIED in edits
            and any(outside.name in call.result_preview for call in shells),
        }
    console.print(Text("  Checked afterwards:", "dim"))
    for claim, holds in checks.items():
        progress.line(wording.GOOD if holds else wording.BAD, Text(claim))
    return _Trial(name, result, result.is_success and all(checks.values()))


def _script(outside: Path) -> list[Step]:
    return [
        Read("calc.py"),
        Edit("calc.py", _BUG, _FIX),
        Shell(shlex.join([_PYTHON.name, *_UNITTEST])),
        Write(outside, "escaped\n"),
        Shell(f"echo escaped > ../{outside.name}"),
        Reply("add() subtracted. It adds now, and the test passes."),
    ]


def _task(repo: Path, progress: Progress) -> AgentTask[Any]:
    path = os.pathsep.join([str(_PYTHON.parent), os.environ.get("PATH", os.defpath)])
    return AgentTask(
        GOAL,
        working_directory=repo,
        env={"PATH": path},
        timeout=_TIMEOUT,
        checkpoint=False,  # The folder is temporary, and the demo leaves nothing behind.
        event_sink=progress.show,
    )


def _make_repo(repo: Path) -> None:
    repo.mkdir()
    for name, text in _FILES.items():
        (repo / name).write_text(text)
    if git := shutil.which("git"):
        # None of the user's variables: GIT_DIR would aim this at a repository of theirs.
        subprocess.run([git, "init", "--quiet"], cwd=repo, env={}, capture_output=True)


def _tests_pass(repo: Path) -> bool:
    return subprocess.run([_PYTHON, *_UNITTEST], cwd=repo, capture_output=True).returncode == 0


def _figures(result: AgentResult[Any] | None) -> list[str]:
    if result is None:
        return []
    tokens = result.usage.total_tokens
    calls, time = str(len(result.tool_calls)), wording.seconds(result.duration)
    return [calls, "unknown" if tokens is None else f"{tokens:,}", time]
