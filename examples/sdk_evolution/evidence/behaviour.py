"""What the release does: types, contract tests, and the conformance suite on its real binary."""

import json
import logging
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path

from ..checkout import Checkout
from ..programs import Finished
from ..sdks import AcpAgent, Package
from ..stage import Absent, StageError, attempt

log = logging.getLogger(__name__)

_RECORD_PYTEST = Path(__file__).with_name("record_pytest.py")
_CONFORMANCE = "tests/testing/conformance"
# A release that cannot start fails every case, slowly. This many are enough to tell.
_ENOUGH_FAILURES = 15


class Cause(StrEnum):
    REGRESSION = "regression"
    PINNED_TOO = "the pinned release fails too"
    UNSTEADY = "passed on a second try"


@dataclass(frozen=True)
class Failure:
    name: str
    message: str
    cause: Cause


@dataclass(frozen=True)
class Result:
    passed: int
    skipped: int
    failures: list[Failure]


@dataclass(frozen=True)
class Check:
    name: str
    result: Result | Absent


@dataclass(frozen=True)
class _Run:
    """Each maps a test's id to its message."""

    passed: dict[str, str]
    failed: dict[str, str]
    skipped: dict[str, str]


# Runs a check in a checkout, on the given tests or else on all, and writes a log.
_Runner = Callable[[Checkout, Sequence[str], Path], _Run]


def check_behaviour(
    sdk: Package, candidate: Checkout, pinned: Callable[[], Checkout], logs: Path
) -> list[Check]:
    """`pinned` installs the pinned release, which is only needed to explain a failure."""
    logs.mkdir(parents=True, exist_ok=True)
    return [
        Check(name, attempt(_check, runner, candidate, pinned, logs / name))
        for name, runner in _runners(sdk).items()
    ]


def _runners(sdk: Package) -> dict[str, _Runner]:
    if isinstance(sdk, AcpAgent):
        suite = [_CONFORMANCE, str(sdk.tests), "-k", sdk.preset.stem]
        return {"conformance": partial(_pytest, suite, ACP_CASES="all")}
    return {
        "types": partial(_mypy, sdk.adapter),
        "contract": partial(_pytest, [str(sdk.tests / "test_contract.py")]),
        "conformance": partial(_pytest, [_CONFORMANCE, "-k", sdk.vendor]),
    }


def _check(run: _Runner, candidate: Checkout, pinned: Callable[[], Checkout], stem: Path) -> Result:
    log.info("  %s", stem.name)
    first = run(candidate, (), stem.with_suffix(".log"))
    # A test can skip itself because the release lacks something, so a skip is suspect too.
    suspects = first.skipped | first.failed
    if not suspects:
        return Result(len(first.passed), 0, [])

    again = run(candidate, list(suspects), stem.with_suffix(".again.log"))
    before = run(pinned(), list(suspects), stem.with_suffix(".pinned.log"))

    def cause(test: str) -> Cause:
        if test not in again.failed and test not in again.skipped:
            return Cause.UNSTEADY
        return Cause.PINNED_TOO if test in before.failed else Cause.REGRESSION

    always_skipped = (first.skipped.keys() & before.skipped.keys()) - first.failed.keys()
    failures = [
        Failure(test, message, cause(test))
        for test, message in suspects.items()
        if test not in always_skipped
    ]
    return Result(len(first.passed), len(always_skipped), failures)


def _mypy(adapter: Path, checkout: Checkout, _only: Sequence[str], log_file: Path) -> _Run:
    finished = _logged(checkout.run(checkout.python, "-m", "mypy", adapter), log_file)
    errors = [line for line in finished.stdout.splitlines() if ": error: " in line]
    if errors:
        return _Run(passed={}, failed=dict.fromkeys(errors, ""), skipped={})
    finished.unwrap()
    return _Run(passed={str(adapter): ""}, failed={}, skipped={})


def _pytest(
    suite: Sequence[str], checkout: Checkout, only: Sequence[str], log_file: Path, **variables: str
) -> _Run:
    selection = only or (*suite, f"--maxfail={_ENOUGH_FAILURES}")
    with tempfile.NamedTemporaryFile() as record:
        # -P keeps the script's folder off the import path.
        finished = checkout.run(
            checkout.python, "-P", _RECORD_PYTEST, record.name, *selection, **variables
        )
        outcomes = record.read()
    _logged(finished, log_file)
    run = _Run(**json.loads(outcomes)) if outcomes else None
    if run is None or (finished.status != 0 and not run.failed and run.passed):
        raise StageError(f"pytest broke off with status {finished.status}: {finished.ending}")
    if not (run.passed or run.failed or run.skipped):
        raise StageError(f"pytest ran no test: {finished.ending}")
    return run


def _logged(finished: Finished, log_file: Path) -> Finished:
    log_file.write_text(finished.stdout + finished.stderr, encoding="utf-8")
    return finished
