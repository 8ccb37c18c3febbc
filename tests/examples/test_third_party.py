"""The example adapter, installed as its users would and held to the suite."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "third_party_adapter"


@pytest.mark.timeout(900)
def test_the_example_is_found_by_its_entry_point_and_passes_the_suite(tmp_path):
    site = tmp_path / "site"
    install = [sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable]
    offline = ["--offline", "--no-build-isolation", "--no-deps", "--no-sources"]
    subprocess.run([*install, *offline, "--target", site, EXAMPLE], check=True)
    # An empty config keeps this project's pytest settings out, as they are for a third party.
    (tmp_path / "pytest.ini").touch()
    ran = subprocess.run(
        [sys.executable, "-B", "-m", "pytest", "-q", "--tb=short", "-c", "pytest.ini", EXAMPLE],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    summary = ran.stdout.splitlines()[-1]
    assert re.match(r"\d{3} passed(, \d\d? skipped)? in", summary), ran.stdout + ran.stderr


def test_the_example_uses_only_the_public_api():
    sources = "".join(path.read_text() for path in EXAMPLE.rglob("*.py"))
    assert set(re.findall(r"(?:from|import) (agent_runtime_kit\S*)", sources)) == {
        "agent_runtime_kit",
        "agent_runtime_kit.adapter",
        "agent_runtime_kit.testing.conformance",
    }
