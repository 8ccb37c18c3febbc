"""The README's example, on every agent, with only the runtime's name and login changed."""

import os
import re
import sys
from pathlib import Path

import pytest

from agent_runtime_kit import AgentRuntimeKind
from agent_runtime_kit.testing import Reply, Shell
from tests.testing.conformance.acp_agent import require

README = Path(__file__).parents[2] / "README.md"
AGENTS = [kind.short_name for kind in AgentRuntimeKind if kind is not AgentRuntimeKind.FAKE]
FILES = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": "from calc import add\n\ndef test_add():\n    assert add(2, 3) == 5\n",
    "pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload\n",
}


@pytest.mark.parametrize("agent", AGENTS)
def test_the_readmes_example_runs(agent, scripted_model, tmp_path, monkeypatch, capsys):
    require(agent)
    (repo := tmp_path / "repo").mkdir()
    for name, text in FILES.items():
        (repo / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    report = {"cause": "It subtracted.", "files": ["calc.py"]}
    scripted_model.play([Shell("sed -i 's/a - b/a + b/' calc.py"), Reply(report)])

    options = scripted_model.options(agent)
    login = {name: options[name] for name in ("api_key", "base_url", "env") if name in options}
    example = re.search(r"(?ms)^```python\n(.*?)^```", README.read_text())[1]
    assert example.count('get_runtime("codex")') == 1
    exec(example.replace('get_runtime("codex")', f"get_runtime({agent!r}, **{login!r})"), {})

    cause, cost = capsys.readouterr().out.rsplit(maxsplit=1)
    assert cause == report["cause"] and 0 < float(cost) < 0.50
    assert "a + b" in (repo / "calc.py").read_text()
    assert (repo / ".pytest_cache").exists()  # Only verify_command ran pytest.
