"""Programs that were written for the first release still run. `record.py` copied them."""

import io
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from agent_runtime_kit import AgentTask, FakeAgentRuntime, Usage
from agent_runtime_kit.testing import Reply, ScriptedModel, Shell, Write, override_runtime
from tests import test_docs
from tests.compatibility import record

RELEASE = Path(__file__).with_name("0.1.0")


def test_each_name_and_flag_is_still_there_or_in_the_changelog():
    api, gone = record.public_api(), []
    for line in (RELEASE / "api.txt").read_text().splitlines():
        name, _, parts = line.partition(":")
        short = name.rpartition(".")[2]
        if name not in api:
            gone.append(short)
        else:
            gone += [f"{short}.{part}" for part in parts.split() if part not in api[name]]
    changelog = (test_docs.PROJECT / "CHANGELOG.md").read_text()
    assert [name for name in gone if f"`{name}`" not in changelog] == []


@pytest.mark.parametrize("page", sorted(RELEASE.glob("docs/*.md")), ids=lambda page: page.name)
def test_the_manuals_examples_run(page, tmp_path, monkeypatch):
    test_docs.test_the_examples_run(page, tmp_path, monkeypatch)


@pytest.mark.parametrize("vendor", ["codex"], indirect=True)
def test_the_manuals_example_of_the_scripted_model_runs(vendor, tmp_path, monkeypatch):
    blocks = re.findall(r"(?ms)^```py\n(.*?)^```", (RELEASE / "docs/testing.md").read_text())
    monkeypatch.chdir(tmp_path)
    Path("repo").mkdir()
    exec(blocks[0], {})
    assert Path("repo/inside").exists()


def test_the_manuals_commands_run():
    def command(*arguments):
        program = [sys.executable, "-m", "agent_runtime_kit.cli"]
        return subprocess.check_output([*program, *arguments], text=True).strip()

    assert command("run", "fake", "Say hello", "--journal", "runs.jsonl") == "Done."
    last_hash = command("log", "verify", "runs.jsonl")
    assert command("log", "verify", "runs.jsonl", "--expect", last_hash) == last_hash


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, script, *arguments):
        monkeypatch.setattr("sys.argv", [name, "codex", *arguments])
        fake = FakeAgentRuntime(script=script, like="codex")
        with override_runtime("codex", fake), pytest.raises(SystemExit) as ended:
            runpy.run_path(str(RELEASE / "examples" / name), run_name="__main__")
        return ended.value.code, capsys.readouterr().out

    return run


def test_the_review_bot_runs(example):
    finding = {"path": "a.py", "line": 3, "severity": "error", "message": "Off by one."}
    outcome = example("review_bot.py", [Reply([finding])], ".")
    assert outcome == (1, "error: 'a.py', line 3: 'Off by one.'\n")


def test_the_batch_runs(example):
    Path("shop").mkdir()
    script = [Write("LICENSE", "MIT\n"), Reply(usage=Usage(output_tokens=1, cost_usd=0.25))]
    code, output = example("batch.py", script, "Add a licence.", "shop")
    assert (code, output.splitlines()[0]) == (0, "shop: done, changed ['LICENSE']")
    assert float(output.rpartition("$")[2]) == 0.25


def test_the_approval_example_runs(example, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("n\ny\n"))
    code, _ = example("approval.py", [Write("first", ""), Write("second", "")], "Make files.")
    assert (code, [file.name for file in Path().iterdir()]) == (0, ["second"])


@pytest.mark.binary
def test_the_third_party_adapter_works_and_is_confined(import_example, tmp_path):
    runtime_type = import_example("tiny_agent").TinyAgentRuntime
    (workspace := tmp_path / "repo").mkdir()
    task = AgentTask("Make two files.", working_directory=workspace, max_turns=5)
    with ScriptedModel([Shell("touch inside ../outside"), Reply("Tried.")]) as model:
        result = runtime_type(api_key="a-made-up-key", base_url=model.url).run_sync(task)
    assert (result.unwrap(), result.rounds) == ("Tried.", 2)
    assert ((workspace / "inside").exists(), (tmp_path / "outside").exists()) == (True, False)
