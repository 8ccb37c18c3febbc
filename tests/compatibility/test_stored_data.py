"""What the first release stored still opens. `record.py` ran on that release's code to make it."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from agent_runtime_kit import AgentResult, AgentTask, FakeAgentRuntime, JournalSink, read_journal
from agent_runtime_kit.temporal import AgentPlugin
from agent_runtime_kit.testing import Reply, ScriptedModel, Shell
from tests.values.test_values import holds_all

RELEASE = Path(__file__).with_name("0.1.0")


@pytest.mark.parametrize("name", ["task", "claude", "codex", "antigravity"])
def test_a_task_and_each_vendors_result_open_whole(name):
    text = (RELEASE / f"{name}.json").read_text()
    value = (AgentTask if name == "task" else AgentResult).from_json(text)
    assert holds_all(json.loads(value.to_json()), json.loads(text))


def test_a_journal_opens_whole_and_its_chain_goes_on(tmp_path):
    journal = shutil.copy(RELEASE / "journal.jsonl", tmp_path)
    stored = [json.loads(line)["event"] for line in Path(journal).read_text().splitlines()]
    FakeAgentRuntime().run_sync(AgentTask("Go on.", event_sink=JournalSink(journal)))
    events = read_journal(journal)
    assert holds_all([json.loads(event.to_json()) for event in events[: len(stored)]], stored)
    assert events[-1].result.output == "Done."


def test_a_session_resumes_with_its_history_and_works_on(vendor, tmp_path):
    with tarfile.open(RELEASE / f"{vendor}.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # From Python 3.11.4.
        archive.extractall(tmp_path / "data")
    (workspace := tmp_path / "repo").mkdir()
    earlier = AgentResult.from_json((RELEASE / f"{vendor}.json").read_text())
    task = AgentTask("Go on.", working_directory=workspace, session_id=earlier.session_id)

    with ScriptedModel([Shell("touch resumed"), Reply("Went on.")]) as model:
        result = model.runtime(vendor, data_dir=tmp_path / "data").run_sync(task)

    assert (result.unwrap(), result.session_id) == ("Went on.", earlier.session_id)
    assert (workspace / "resumed").exists()
    request = model.requests[0]
    assert "Remember the lighthouse." in request.user_text
    assert "on the 42nd rock" in request.tool_results[0]
    assert "harbour" in json.dumps(request.body)


@pytest.mark.anyio
async def test_a_history_of_the_fleet_example_replays(import_example):
    workflow = import_example("fleet").Migrate
    history = WorkflowHistory.from_json("1", (RELEASE / "fleet.json").read_text())
    await Replayer(workflows=[workflow], plugins=[AgentPlugin()]).replay_workflow(history)
