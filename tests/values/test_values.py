import ast
import copy
import dataclasses
import inspect
import json
import pickle
from pathlib import Path

import pytest

from agent_runtime_kit import (
    AgentResult,
    AgentRunError,
    AgentRuntimeKind,
    AgentTask,
    FilesystemAccess,
    McpServerConfig,
    PermissionProfile,
    SharedBudget,
    UnsupportedTaskInputError,
    Usage,
    event_from_json,
    get_runtime,
    runtime_kind_value,
)
from agent_runtime_kit.testing import Fail, Reply

STORED = Path(__file__).parent / "stored_v1"


def full_task():
    return AgentTask(
        "Fix it",
        metadata={"job": 1},
        working_directory="repo",
        permissions=PermissionProfile(filesystem="read-only", hidden_paths=["secrets"]),
        env={"TOKEN": "hunter2-env"},
        mcp_servers=[
            McpServerConfig("notes", "python", ["notes.py"], {"KEY": "hunter2-mcp"}),
            McpServerConfig("wiki", url="https://example.com", headers={"X": "hunter2-header"}),
        ],
        output_schema={"type": "object"},
    )


def test_strings_and_lists_become_enums_paths_and_tuples():
    task = full_task()
    assert task.working_directory == Path("repo")
    assert task.permissions.filesystem is FilesystemAccess.READ_ONLY
    assert task.permissions.hidden_paths == (Path("secrets"),)


def test_mappings_are_copied_and_read_only():
    env, schema = {"A": "1"}, {"properties": {}}
    task = AgentTask("g", env=env, output_schema=schema)
    env["A"] = schema["properties"]["x"] = "2"
    assert (task.env, task.output_schema) == ({"A": "1"}, {"properties": {}})
    with pytest.raises(TypeError, match="read-only"):
        task.env["B"] = "2"
    with pytest.raises(dataclasses.FrozenInstanceError):
        task.goal = "other"


def test_a_task_survives_copies_pickle_and_json():
    task = full_task()
    assert copy.deepcopy(task) == pickle.loads(pickle.dumps(task)) == task
    assert AgentTask.from_json(task.to_json()) == task
    assert dataclasses.asdict(task)["env"] == {"TOKEN": "hunter2-env"}


def test_secrets_stay_out_of_repr_and_validation_errors():
    assert "hunter2" not in repr(full_task())
    with pytest.raises(ValueError, match="not a valid variable name") as caught:
        AgentTask("g", env={"A B": "hunter2"})
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"goal": " \n"}, "blank. The goal must say"),
        ({"model": ""}, r"model\n.*blank. Give it a value, or leave it out"),
        ({"tools": print}, r"Write tools=\[...\]"),
        ({"images": "shot.png"}, "images takes a list"),
        ({"budget": 1}, "Did you mean 'budget_usd'"),
        ({"budget_usd": float("nan")}, "finite"),
        ({"timeout": 0}, "greater than 0"),
        ({"fork_session": True}, "needs the session_id"),
        ({"output_type": int, "output_schema": {}}, "not both"),
        ({"event_sink": 3}, "A sink is"),
        ({"mcp_servers": [McpServerConfig("a", "x")] * 2}, "are named 'a'"),
    ],
)
def test_bad_fields_are_named_also_by_replace(fields, message):
    with pytest.raises(ValueError, match=message):
        AgentTask(**{"goal": "g", **fields})
    with pytest.raises(ValueError, match=message):
        dataclasses.replace(AgentTask("g"), **fields)


@pytest.mark.parametrize(
    "fields",
    [{"approve": print}, {"tools": [print]}, {"output_type": int}, {"event_sink": print}],
    ids=lambda fields: next(iter(fields)),
)
def test_a_task_with_code_refuses_json_and_names_the_field(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        AgentTask("g", **fields).to_json()


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: PermissionProfile(allowed_tools="read"), ValueError, "allowed_tools takes a list"),
        (lambda: SharedBudget(), ValueError, "needs a limit"),
        (lambda: SharedBudget(usd="5"), ValueError, "usd is '5'"),
        (lambda: SharedBudget(usd=1, tokens=0), ValueError, "tokens is 0"),
        (lambda: McpServerConfig("a b", "x"), ValueError, "not a valid name"),
        (lambda: AgentTask.from_json(Path("task.json")), TypeError, r"Use path.read_text\(\)"),
        (lambda: get_runtime("fake", model="x"), ValueError, "RuntimeOptions has no field 'model'"),
        (lambda: get_runtime("claude", api_key=b"x"), TypeError, "api_key must be a string"),
        (lambda: get_runtime("fake", script=Reply()), TypeError, "A script is a list"),
        (lambda: Fail("ratelimit"), ValueError, "Use one of: authentication, rate_limit"),
    ],
)
def test_a_newcomers_mistake_gets_its_fix(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def test_json_with_a_byte_order_mark_loads():
    text = "\ufeff" + full_task().to_json() + "\r\n"
    assert AgentTask.from_json(text) == AgentTask.from_json(text.encode())


def test_copies_of_a_task_share_its_budget_and_pickle_refuses_it():
    task = AgentTask("g", shared_budget=SharedBudget(usd=1))
    assert copy.deepcopy(task).shared_budget is task.shared_budget
    with pytest.raises(TypeError, match="shared_budget"):
        pickle.dumps(task)


def test_unknown_usage_is_none_and_an_unpriced_call_makes_the_cost_unknown():
    priced = Usage(input_tokens=1, cache_read_tokens=2, cost_usd=0.1)
    assert Usage().total_tokens is None
    assert sum([priced] * 9, priced) == Usage(input_tokens=10, cache_read_tokens=20, cost_usd=1)
    assert (priced + Usage(output_tokens=1)).cost_usd is None


def test_unwrap_tells_a_null_answer_from_text_and_from_failure():
    assert AgentResult("null", has_parsed_output=True).unwrap() is None
    assert AgentResult("text").unwrap() == "text"
    failed = AgentResult(finish_reason="failed", error="boom", error_kind="server")
    with pytest.raises(AgentRunError, match=r"failed \(server\): boom") as caught:
        failed.unwrap()
    assert pickle.loads(pickle.dumps(caught.value)).result == failed


def test_errors_pickle():
    error = pickle.loads(pickle.dumps(UnsupportedTaskInputError("fake", "env", "no.")))
    assert str(error) == "fake cannot honor env: no."


def test_kinds_take_short_names_and_pass_third_parties():
    assert AgentRuntimeKind.coerce("codex") is AgentRuntimeKind.CODEX_AGENT_SDK
    assert runtime_kind_value("claude") == "claude-agent-sdk"
    assert runtime_kind_value("x-myorg-agent") == "x-myorg-agent"


def holds_all(loaded, stored):
    """Values may have gained fields since."""
    if isinstance(stored, list):
        return len(loaded) == len(stored) and all(map(holds_all, loaded, stored))
    if not isinstance(stored, dict):
        return loaded == stored
    return all(name in loaded and holds_all(loaded[name], value) for name, value in stored.items())


def test_stored_json_of_version_1_opens_whole():
    loaders = {"task": AgentTask.from_json, "result": AgentResult.from_json}
    for name, load in {**loaders, "events": event_from_json}.items():
        for line in (STORED / f"{name}.jsonl").read_text().splitlines():
            assert holds_all(json.loads(load(line).to_json()), json.loads(line))


def test_json_of_a_later_version_is_refused():
    with pytest.raises(ValueError, match="Upgrade"):
        AgentTask.from_json('{"version": 2, "goal": "g"}')


@pytest.mark.parametrize("cls", [AgentTask, PermissionProfile, McpServerConfig])
def test_the_signature_that_type_checkers_see_has_every_field(cls):
    nodes = ast.walk(ast.parse(inspect.getsource(cls)))
    init = next(n for n in nodes if isinstance(n, ast.FunctionDef) and n.name == "__init__")
    names = [argument.arg for argument in (*init.args.args[1:], *init.args.kwonlyargs)]
    assert names == [field.name for field in dataclasses.fields(cls)]
