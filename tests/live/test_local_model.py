"""A server that we did not write: llama.cpp's, at AGENT_RUNTIME_LLAMA. See docs/local-models.md."""

import os
import re

import httpx2
import pytest

from agent_runtime_kit import AgentTask, PermissionProfile, get_runtime

SERVER = os.environ.get("AGENT_RUNTIME_LLAMA", "").rstrip("/")
KEY = "local-key"
pytestmark = [
    pytest.mark.skipif(not SERVER, reason="It needs a llama-server: see docs/local-models.md."),
    pytest.mark.timeout(1200),
    pytest.mark.anyio,
]
ENDPOINTS = {
    "claude": {"ANTHROPIC_BASE_URL": SERVER},
    "codex": {"OPENAI_BASE_URL": f"{SERVER}/v1"},
    "opencode": {"OPENAI_BASE_URL": f"{SERVER}/v1"},
}
# With all of its tools, OpenCode's prompt takes much longer to read.
TOOLS = {"opencode": ["read"]}


def counted():
    """Return the tokens that the server has read, without cached ones, and those it has written."""
    headers = {"authorization": f"Bearer {KEY}"}
    metrics = httpx2.get(f"{SERVER}/metrics", headers=headers, trust_env=False).text
    names = ("prompt_tokens_total", "tokens_predicted_total")
    return [int(re.search(rf"(?m)^llamacpp:{name} (\d+)$", metrics)[1]) for name in names]


@pytest.mark.parametrize("kind", ENDPOINTS)
async def test_usage_equals_the_servers_own_count(kind, tmp_path):
    for folder in ("home", "work"):
        (tmp_path / folder).mkdir()
    env = {"HOME": str(tmp_path / "home"), **ENDPOINTS[kind]}
    session_id = None
    async with get_runtime(kind, api_key=KEY, env=env, data_dir=tmp_path / "data") as runtime:
        for goal in ("What is the capital of France?", "And of Italy?"):
            read_before, written_before = counted()
            task = AgentTask(
                goal,
                working_directory=tmp_path / "work",
                model="smollm2",
                permissions=PermissionProfile(allowed_tools=TOOLS.get(kind, ())),
                session_id=session_id,
            )
            result = await runtime.run(task)
            read, written = counted()
            print(kind, result.finish_reason, result.usage, repr(result.output[:200]))
            # So small a model may never stop. Its answer is not what is checked.
            assert result.finish_reason in ("done", "max_tokens"), result.error
            assert result.usage.input_tokens == read - read_before > 0
            assert result.usage.output_tokens == written - written_before > 0
            session_id = result.session_id
    assert result.usage.cache_read_tokens > 0
