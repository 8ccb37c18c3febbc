from pathlib import Path

import pytest

from agent_runtime_kit import AgentTask, FakeAgentRuntime


@pytest.fixture
def repo(tmp_path):
    """Return a function that saves files in a repository. A `Path` as content makes a link."""

    def save(files):
        for name, content in {".git/HEAD": "ref: refs/heads/main\n", **files}.items():
            (file := tmp_path / "repo" / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                file.symlink_to(content)
            else:
                file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "repo"

    return save


@pytest.fixture
def told():
    """Return a function that gives what the model was told, and the `ignored_config`."""

    def run(workspace, **fields):
        runtime = FakeAgentRuntime()
        result = runtime.run_sync(AgentTask("goal", working_directory=workspace, **fields))
        return runtime.requests[0].user_text, result.metadata.get("ignored_config")

    return run
