"""Every name of the SDK and of its binary that the adapter uses is there."""

import ast
import inspect
import json
import subprocess
from importlib import import_module
from pathlib import Path

import pytest
from codex_cli_bin import bundled_codex_path
from openai_codex.client import CodexClient, CodexConfig
from openai_codex.generated import v2_all

from agent_runtime_kit.adapters import codex
from agent_runtime_kit.adapters.codex.plan import FIXED_FEATURES

NODES = [
    node
    for file in Path(codex.__file__).parent.glob("*.py")
    for node in ast.walk(ast.parse(file.read_text()))
]
CLIENT_METHODS = ("start", "close", "initialize", "request", "next_notification")
THREAD = {"cwd", "sandbox", "approvalPolicy", "approvalsReviewer", "config", "model"}
THREAD |= {"modelProvider", "developerInstructions"}
REQUESTS = {
    "thread/start": THREAD | {"historyMode", "environments", "experimentalRawEvents"},
    "thread/resume": THREAD | {"threadId", "excludeTurns"},
    "thread/fork": THREAD | {"threadId", "excludeTurns"},
    "thread/inject_items": {"threadId", "items"},
    "account/read": set(),
    "thread/unsubscribe": {"threadId"},
    "thread/increment_elicitation": {"threadId"},
    "thread/decrement_elicitation": {"threadId"},
    "turn/start": {"threadId", "input", "sandboxPolicy", "environments", "effort", "outputSchema"},
    "environment/add": {"environmentId", "execServerUrl", "authBearerToken"},
    "environment/info": {"environmentId"},
    "environment/status": {"environmentId"},
    "config/read": set(),
    "hooks/list": {"cwds"},
    "skills/list": {"cwds", "forceReload"},
    "experimentalFeature/list": {"threadId"},
    "model/list": {"includeHidden"},
    "thread/compact/start": {"threadId"},
    "thread/loaded/list": set(),
    "turn/steer": {"threadId", "expectedTurnId", "input"},
    "turn/interrupt": {"threadId", "turnId"},
}


@pytest.fixture
def binary(tmp_path):
    def run(*arguments):
        env = {"HOME": str(tmp_path), "CODEX_HOME": str(tmp_path)}
        command = [bundled_codex_path(), *arguments]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout

    return run


def test_the_sdk_has_every_name_that_the_source_uses():
    used = set()
    for node in NODES:
        match node:
            case ast.ImportFrom(module=str(module)) if module.startswith("openai_codex"):
                used |= {(import_module(module), alias.name) for alias in node.names}
            case ast.Attribute(value=ast.Name(id="v2")):
                used.add((v2_all, node.attr))
    used |= {(CodexClient, name) for name in CLIENT_METHODS}
    used |= {(CodexClient(), "_proc"), (CodexClient()._router, "route_notification")}
    assert len(used) > 30
    assert sorted(name for owner, name in used if not hasattr(owner, name)) == []


def test_the_client_takes_every_option_that_we_pass():
    assert {"config_overrides", "cwd", "env"} - set(
        inspect.signature(CodexConfig).parameters
    ) == set()
    assert "approval_handler" in inspect.signature(CodexClient).parameters


def test_the_binary_takes_every_request_that_we_send(binary, tmp_path):
    binary("app-server", "generate-json-schema", "--experimental", "--out", tmp_path / "schema")
    schema = json.loads((tmp_path / "schema" / "ClientRequest.json").read_text())
    known = {}
    for request in (variant["properties"] for variant in schema["oneOf"]):
        name = request.get("params", {}).get("$ref", "").rpartition("/")[2]
        known[request["method"]["enum"][0]] = (
            schema["definitions"].get(name, {}).get("properties", {})
        )
    assert sorted(REQUESTS.keys() - known.keys()) == []
    assert [(m, p) for m, params in REQUESTS.items() for p in params if p not in known[m]] == []


def test_the_binary_has_every_feature_that_we_switch(binary):
    listed = [line.split() for line in binary("features", "list").splitlines()]
    known = {f"features.{words[0]}" for words in listed if "removed" not in words}
    switched = {
        *FIXED_FEATURES,
        "features.shell_tool",
        "features.view_image",
        "features.sleep_tool",
    }
    assert sorted(switched - known) == []
