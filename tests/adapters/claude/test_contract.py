"""Every name and option that the adapter uses is in the installed SDK, or the task is refused."""

import ast
import dataclasses
import inspect
from importlib import import_module
from pathlib import Path
from typing import get_args

import claude_agent_sdk as sdk
import pytest

from agent_runtime_kit import UnsupportedTaskInputError, adapters
from agent_runtime_kit.adapters.claude.options import HARMLESS, NEEDED
from agent_runtime_kit.adapters.claude.profile import PROFILE
from agent_runtime_kit.testing import Reply

SESSION = "00000000-0000-4000-8000-000000000000"
MEMBERS = {
    "ClaudeAgentOptions": " ".join([*NEEDED, *HARMLESS]),
    "HookMatcher": "hooks timeout on_failure",
    "ClaudeSDKClient": "connect disconnect query receive_response interrupt get_server_info",
    "ResultMessage": "subtype is_error result errors session_id terminal_reason user_message_uuids",
    "AssistantMessage": "content parent_tool_use_id",
    "UserMessage": "content parent_tool_use_id",
    "TaskStartedMessage": "task_id task_type tool_use_id",
    "SystemMessage": "subtype data",
    "ToolUseBlock": "id name input",
    "ToolResultBlock": "tool_use_id content is_error",
    "ToolPermissionContext": "tool_use_id agent_id",
}


def test_imported_names_exist():
    missing = [
        f"{node.module}.{alias.name}"
        for file in Path(adapters.__file__).with_name("claude").glob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith(("claude_agent_sdk", "mcp"))
        for alias in node.names
        if not hasattr(import_module(node.module), alias.name)
    ]
    assert missing == []


def test_used_members_exist():
    missing = []
    for name, members in MEMBERS.items():
        cls = getattr(sdk, name)
        fields = [f.name for f in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
        missing += [f"{name}.{m}" for m in members.split() if m not in (*fields, *dir(cls))]
    assert missing == []


def test_hook_events_and_efforts_exist():
    events = {event for literal in get_args(sdk.types.HookEvent) for event in get_args(literal)}
    assert {"PreToolUse", "Stop"} - events == set()
    assert set(PROFILE.reasoning_efforts) - set(get_args(sdk.EffortLevel)) == set()


def ping() -> str:
    return "pong"


def take_away(monkeypatch, cls, option):
    real = inspect.signature(cls)
    rest = [parameter for parameter in real.parameters.values() if parameter.name != option]
    monkeypatch.setattr(cls, "__signature__", real.replace(parameters=rest), raising=False)


@pytest.mark.parametrize(
    ("cls", "option", "field"),
    [(sdk.ClaudeAgentOptions, option, field) for option, field in NEEDED.items()]
    + [(sdk.HookMatcher, option, "permissions") for option in ("hooks", "timeout", "on_failure")],
)
def test_task_is_refused_without_a_needed_option(run, model, monkeypatch, cls, option, field):
    take_away(monkeypatch, cls, option)
    fields = {"reasoning_effort": "low", "output_type": int, "tools": [ping]}
    with pytest.raises(UnsupportedTaskInputError, match=repr(option)) as refusal:
        run(**fields, session_id=SESSION, fork_session=True)
    assert refusal.value.field == field
    assert model.requests == []


@pytest.mark.parametrize("option", HARMLESS)
def test_a_missing_harmless_option_is_listed(run, monkeypatch, option):
    take_away(monkeypatch, sdk.ClaudeAgentOptions, option)
    result = run(Reply("fine"))
    assert result.output == "fine"
    assert list(result.metadata["dropped_options"]) == [option]
