"""What the adapter uses of the SDK is there, and a task is refused if it is not."""

import ast
import inspect
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from google.antigravity import models, types
from google.antigravity.connections.connection import Connection
from google.antigravity.conversation.conversation import Conversation

from agent_runtime_kit import UnsupportedTaskInputError
from agent_runtime_kit.adapters import antigravity
from agent_runtime_kit.adapters.antigravity import options, profile

SOURCES = [ast.parse(file.read_text()) for file in Path(antigravity.__file__).parent.glob("*.py")]
MEMBERS = {
    Conversation: "connection",
    Connection: "send receive_steps cancel is_idle",
    types.Step: "type source error content",
    types.ToolCall: "id name args",
    types.ToolResult: "result error",
}
OPTIONS = [(target, option) for target, needed in options.NEEDED.items() for option in needed]


def sdk_names():
    """Yield every dotted name in the adapter's source that starts at an import from the SDK."""
    for tree in SOURCES:
        imported = {
            alias.name: f"{node.module}.{alias.name}"
            for node in ast.walk(tree)
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("google")
            for alias in node.names
        }
        yield from imported.values()
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute):
                root, _, rest = ast.unparse(node).partition(".")
                if root in imported and "(" not in rest:
                    yield f"{imported[root]}.{rest}"


def exists(dotted):
    found = import_module("google")
    for part in dotted.split(".")[1:]:
        try:
            found = getattr(found, part, None) or import_module(f"{found.__name__}.{part}")
        except ImportError:
            return False
    return True


def test_every_name_that_we_use_is_public_and_in_the_sdk():
    used = set(sdk_names())
    assert "google.antigravity.types.HookResult" in used
    assert sorted(name for name in used if not exists(name)) == []
    assert [name for name in used if "._" in name and not name.endswith("__")] == []


def test_every_member_that_we_use_is_in_the_sdk():
    missing = [
        f"{owner.__name__}.{name}"
        for owner, names in MEMBERS.items()
        for name in names.split()
        if name not in {*dir(owner), *getattr(owner, "model_fields", ())}
    ]
    assert missing == []


def test_our_tools_efforts_and_default_model_are_the_sdks():
    assert profile.DEFAULT_MODEL == models.DEFAULT_MODEL
    assert set(profile.OFFERED_TOOLS) - {tool.value for tool in types.BuiltinTools} == set()
    assert set(profile.THINKING_LEVELS.values()) == {level.value for level in types.ThinkingLevel}


def test_every_option_that_we_pass_is_vetted():
    vetted = {target.__name__: set(needed) for target, needed in options.NEEDED.items()}
    passed = [
        (node.func.attr, keyword.arg)
        for node in ast.walk(ast.parse(inspect.getsource(options)))
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
        if node.func.attr != "Image"  # It fails by itself without either of its two fields.
        for keyword in node.keywords
    ]
    assert [(name, option) for name, option in passed if option not in vetted[name]] == []


@pytest.mark.parametrize(("target", "option"), OPTIONS, ids=lambda x: getattr(x, "__name__", x))
def test_a_task_is_refused_if_an_option_is_gone(run, model, monkeypatch, target, option):
    signature = inspect.signature(target)
    left = [parameter for name, parameter in signature.parameters.items() if name != option]
    monkeypatch.setattr(target, "__signature__", signature.replace(parameters=left))
    with pytest.raises(UnsupportedTaskInputError, match=option) as refusal:
        run()
    assert refusal.value.field == options.NEEDED[target][option]
    assert not model.requests


def test_nothing_before_a_run_loads_the_sdk():
    program = """
import sys
from agent_runtime_kit import AgentTask, get_runtime
runtime = get_runtime("antigravity", api_key="made-up")
assert runtime.availability().available and not runtime.validate(AgentTask("Work."))
assert not [name for name in sys.modules if name.startswith(("google.", "mcp"))]
"""
    subprocess.run([sys.executable, "-c", program], check=True)
