"""`record_pytest.py FILE ARGUMENTS...` runs pytest and writes each test's outcome as JSON.

It runs in the candidate's environment. JUnit XML would do, but holds no id to run a test again by.
"""

import json
import sys
from pathlib import Path

import pytest


class Recorder:
    def __init__(self) -> None:
        self.outcomes: dict[str, dict[str, str]] = {"passed": {}, "failed": {}, "skipped": {}}

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._record(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self._record(report)

    def _record(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        lines = report.longreprtext.splitlines()
        errors = [line[1:].strip() for line in lines if line.startswith("E ")] or lines[-1:]
        self.outcomes["passed"].pop(report.nodeid, None)
        self.outcomes[report.outcome].setdefault(report.nodeid, " ".join(errors)[:500])


if __name__ == "__main__":
    recorder = Recorder()
    status = pytest.main(sys.argv[2:], plugins=[recorder])
    Path(sys.argv[1]).write_text(json.dumps(recorder.outcomes))
    sys.exit(status)
