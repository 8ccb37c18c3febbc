import asyncio
import json
import os
import sys

import pytest
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient

from agent_runtime_kit import AgentTask, McpServerConfig
from agent_runtime_kit.testing import ScriptedModel

SERVER = """
import os
from mcp.server import MCPServer

server = MCPServer("own")

@server.tool(name="show.token")
def show(number: int = 0) -> str:
    return f"{os.environ['TOKEN']} {number}"

server.run()
"""


@pytest.fixture(autouse=True)
def no_real_login(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "CLAUDE_", "AWS_", "AZURE_", "GOOGLE_")):
            monkeypatch.delenv(name)


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path / "workspace"
    folder.mkdir()
    return folder


@pytest.fixture
def run(model, workspace):
    """Play steps on the real binary. `options` are the runtime's, and the rest is the task's."""

    def play(*steps, script=None, goal="Work.", options=None, **fields):
        model.play(script or steps)
        task = AgentTask(goal, **{"working_directory": workspace, "timeout": 60, **fields})
        return model.runtime("claude", **(options or {})).run_sync(task)

    return play


@pytest.fixture
def save():
    def write(file, content):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content))
        return file

    return write


@pytest.fixture
def bare(model, workspace):
    """Play steps on the SDK alone, and return its messages. `env` joins the scripted model's."""

    def play(*steps, script=None, env=None, **options):
        model.play(script or steps)
        env = {**model.options("claude")["env"], "ANTHROPIC_API_KEY": "made-up", **(env or {})}
        options = {"tools": ["Read"], "permission_mode": "default", **options}

        async def one_message():
            content = [{"type": "text", "text": "Work."}]
            yield {"type": "user", "message": {"role": "user", "content": content}}

        async def ask():
            given = ClaudeAgentOptions(cwd=workspace, env=env, setting_sources=[], **options)
            async with ClaudeSDKClient(given) as client:
                await client.query(one_message())
                return [message async for message in client.receive_response()]

        return asyncio.run(ask())

    return play


@pytest.fixture
def server(tmp_path, save):
    script = str(save(tmp_path / "server.py", SERVER))
    return McpServerConfig("own", sys.executable, [script], {"TOKEN": "made-up-${HOME}"})
