import json
import subprocess
import sys
from pathlib import Path

import pytest

from agent_runtime_kit import AgentRuntimeError, AgentTask, McpServerConfig, load_mcp_servers
from agent_runtime_kit.testing import ScriptedModel

URL = "https://wiki.invalid/mcp"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "s3cret")
    monkeypatch.delenv("UNSET", raising=False)

    def load(content, name="mcp.json"):
        text = content if isinstance(content, str) else json.dumps({"mcpServers": content})
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
        return load_mcp_servers(tmp_path / name)

    return load


def test_variables_are_filled_in_and_disabled_servers_left_out(load):
    notes = {
        "command": "py",
        "args": ["${UNSET:-a}", 80, "$KEY"],
        "env": {"K": "${env:KEY}", "P": "$x"},
    }
    off = {"disabled": True, "type": "sse", "url": "${UNSET}"}
    assert load({"My Notes": {**notes, "autoApprove": ["x"], "disabledTools": []}, "off": off}) == (
        McpServerConfig("My-Notes", "py", ["a", "80", "s3cret"], {"K": "s3cret", "P": "$x"}),
    )


@pytest.mark.parametrize(
    "address",
    [
        {"url": URL},
        {"type": "sse", "url": URL},
        {"httpUrl": URL},
        {"serverUrl": URL},
        {"type": "streamable-http", "url": URL},
        {"type": "streamableHttp", "url": URL},
    ],
)
def test_each_spelling_of_an_address_is_read(load, address):
    (server,) = load({"wiki": {**address, "headers": {"X": "${KEY}"}}})
    assert server == McpServerConfig("wiki", url=URL, headers={"X": "s3cret"})


def test_an_editors_file_is_read_as_it_was_saved(load, tmp_path):
    text = '\ufeff{ // mine\r\n"servers": {"a": {"command": "${workspaceFolder}//x,]", /* " */},},}'
    assert load(text, ".vscode/mcp.json") == (McpServerConfig("a", f"{tmp_path}//x,]"),)


def test_toml_is_read(load):
    text = f"""
    model = "m"
    [mcp_servers.notes]
    command = "sh"
    args = ["-c", "echo ${{X}}"]
    env_vars = ["KEY", "UNSET"]
    [mcp_servers.wiki]
    url = "{URL}"
    bearer_token_env_var = "KEY"
    [mcp_servers.off]
    enabled = false
    """
    assert load(text, "config.toml") == (
        McpServerConfig("notes", "sh", ["-c", "echo ${X}"], {"KEY": "s3cret"}),
        McpServerConfig("wiki", url=URL, headers={"Authorization": "Bearer s3cret"}),
    )


def test_a_server_starts_in_its_cwd(load, tmp_path):
    (folder := tmp_path / "a $b").mkdir()
    (server,) = load({"s": {"command": "pwd", "cwd": str(folder)}})
    assert subprocess.check_output([server.command, *server.args], text=True) == f"{folder}\n"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"type": "ws", "url": URL}, "key 'type': use stdio, http or sse"),
        ({"url": URL, "enabledTools": []}, "key 'enabledTools'.*allowed_tools"),
        ({"url": URL, "excludeTools": ["rm"]}, "key 'excludeTools'.*mcp:s/rm.*disallowed_tools"),
        ({"url": URL, "blockedTools": ["rm"]}, "key 'blockedTools': this key is not supported"),
        ({"command": "x", "env": {"A": "${UNSET}"}}, "key 'env.A': the variable UNSET is not set"),
        ({"command": "x", "env": {"A-B": "s3cret"}}, "key 'env': 'A-B' is not a valid"),
        ({"command": "x", "args": ["${input:key}"]}, "key 'args': .*cannot be filled in"),
        ({"command": "x", "args": "a b"}, "key 'args': give a list"),
        ({"command": "x", "disabled": "false"}, "key 'disabled': give true or false"),
        ({"comand": "x"}, "key 'comand'.*Did you mean 'command'"),
        ({}, "either a command or a url"),
    ],
)
def test_a_refusal_names_file_server_and_key(load, entry, message):
    with pytest.raises(ValueError, match=rf"mcp\.json: server 's'.*{message}") as caught:
        load({"s": entry})
    assert isinstance(caught.value, AgentRuntimeError)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('/* a\nb */\n{"mcpServers": x}', "not JSON.*line 3"),
        ("[]", "exactly one of mcpServers"),
        ('{"mcpServers": {"a": {"command": "x"}, "a": {}}}', "'a' is given twice"),
        ('{"mcpServers": {"a b": {"command": "x"}, "a.b": {"command": "x"}}}', "two servers"),
        ('{"mcpServers": {}, "mcp": {"excluded": ["a"]}}', "mcp.excluded restricts"),
        ("[" * 100_000, "too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_broken_file_is_refused(load, text, message):
    with pytest.raises(AgentRuntimeError, match=message):
        load(text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(AgentRuntimeError, match=r"gone\.json: No such file"):
        load_mcp_servers(tmp_path / "gone.json")


def test_servers_may_be_listed_at_the_top_of_the_file(load):
    text = json.dumps({"$schema": "x", "notes": {"command": "notes-server"}, "wiki": {"url": URL}})
    expected = McpServerConfig("notes", "notes-server"), McpServerConfig("wiki", url=URL)
    assert load(text, ".mcp.json") == expected


@pytest.mark.parametrize(
    ("name", "entry", "starts_in"),
    [
        (".mcp.json", {"command": "sh", "args": ["where.sh"]}, "."),
        (".mcp.json", {"command": "./where.sh"}, "."),
        (".mcp.json", {"command": "sh", "args": ["-c", "pwd"]}, "."),
        (".mcp.json", {"command": "pwd", "cwd": "sub"}, "sub"),
        (".cursor/mcp.json", {"command": "sh", "args": ["where.sh"]}, "."),
        ("servers.json", {"command": "sh", "args": ["where.sh"]}, "."),
        ("servers.json", {"command": "sh", "args": ["-c", "pwd"]}, None),
    ],
)
def test_relative_paths_work_from_any_directory(load, tmp_path, name, entry, starts_in):
    (tmp_path / "sub").mkdir()
    (tmp_path / "where.sh").write_text("#!/bin/sh\npwd")
    (tmp_path / "where.sh").chmod(0o700)
    (server,) = load({"s": entry}, name)
    where = subprocess.check_output([server.command, *server.args], text=True).strip()
    assert Path(where) == (tmp_path / starts_in if starts_in else Path.cwd())


def test_a_users_own_file_does_not_start_servers_in_the_home_folder(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    servers = load({"s": {"command": "files", "args": ["."]}}, ".cursor/mcp.json")
    assert servers == (McpServerConfig("s", "files", ["."]),)


@pytest.mark.parametrize("vendor", ["codex"], indirect=True)  # The kit is the client for all.
def test_a_server_that_does_not_start_has_its_stderr_in_the_error(load, vendor, tmp_path):
    servers = load({"s": {"command": sys.executable, "args": ["gone.py"]}}, ".mcp.json")
    with ScriptedModel() as model:
        task = AgentTask("Go", working_directory=tmp_path, mcp_servers=servers)
        result = model.runtime(vendor).run_sync(task)
    assert result.error_kind == "mcp" and str(tmp_path / "gone.py") in result.error


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_named_with_the_way_out(tmp_path, encoding):
    (file := tmp_path / "mcp.json").write_text('{"café": {"command": "x"}}', encoding)
    with pytest.raises(AgentRuntimeError, match=r"mcp\.json: .* Save it as UTF-8"):
        load_mcp_servers(file)
