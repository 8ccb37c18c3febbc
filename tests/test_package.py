import importlib
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import agent_runtime_kit
from agent_runtime_kit import get_runtime

PACKAGE = Path(agent_runtime_kit.__file__).parent
PROJECT = Path(__file__).parents[1]
VENDORS = ["claude", "codex", "antigravity"]


@pytest.mark.parametrize("name", ["", ".adapter", ".adapters", ".testing"])
def test_every_public_name_loads(name):
    module = importlib.import_module(f"agent_runtime_kit{name}")
    assert [export for export in module.__all__ if not hasattr(module, export)] == []


def test_diagnostics_load_no_sdk_and_the_import_loads_nothing():
    program = """
import sys, agent_runtime_kit
assert "pydantic" not in sys.modules
for kind in sys.argv[1:]:
    runtime = agent_runtime_kit.get_runtime(kind)
    runtime.availability(), runtime.validate(agent_runtime_kit.AgentTask("g"))
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", program, *VENDORS], text=True).split()
    heavy = {"claude_agent_sdk", "openai_codex", "google.antigravity", "mcp", "genai_prices"}
    assert heavy.isdisjoint(loaded)


def test_the_core_names_no_vendor():
    for file in (PACKAGE / "_core").rglob("*.py"):
        assert not re.search("Claude|Codex|Antigravity|codex|antigravity", file.read_text()), file


@pytest.mark.parametrize("vendor", VENDORS)
def test_an_adapter_accepts_the_versions_that_its_extra_installs(vendor):
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    profile = get_runtime(vendor).adapter.profile
    assert profile.package + profile.versions in project["optional-dependencies"][vendor]
