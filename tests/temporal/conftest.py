import asyncio
import os
import shutil
import uuid
from contextlib import asynccontextmanager

import pytest
from temporalio.client import Client
from temporalio.testing import WorkflowEnvironment
from temporalio.worker import Worker

from agent_runtime_kit.temporal import AgentPlugin, Ceiling
from tests.temporal.workflows import ALL


@pytest.fixture(scope="session")
def address():
    """A real dev server on loopback."""
    if not (program := shutil.which("temporal")):
        fix = "No `temporal` program is on PATH. Install conda-forge's temporalio-cli."
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(fix)
    offline = ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
    server = asyncio.run(
        WorkflowEnvironment.start_local(
            dev_server_existing_path=program,
            dev_server_extra_args=offline,
            dev_server_log_level="never",
        )
    )
    yield server.client.service_client.config.target_host
    asyncio.run(server.shutdown())


@pytest.fixture
async def client(address):
    return await Client.connect(address, plugins=[AgentPlugin()])


@pytest.fixture
def queue():
    return uuid.uuid4().hex


@pytest.fixture
def start(client, queue):
    def start(workflow, *args):
        return client.start_workflow(workflow.run, args=args, id=uuid.uuid4().hex, task_queue=queue)

    return start


@pytest.fixture
def execute(start):
    async def execute(workflow, *args):
        return await (await start(workflow, *args)).result()

    return execute


@pytest.fixture
def repos(tmp_path):
    (folder := tmp_path / "repos").mkdir()
    return folder


@pytest.fixture
def serve(address, queue, repos, tmp_path, monkeypatch):
    """A worker in this process, which serves one runtime as `fake`."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    @asynccontextmanager
    async def serve(runtime, **options):
        plugin = AgentPlugin({"fake": runtime}, **{"ceiling": Ceiling([repos]), **options})
        client = await Client.connect(address, plugins=[plugin])
        # With no cache, every step of a workflow is a replay.
        async with Worker(client, task_queue=queue, workflows=ALL, max_cached_workflows=0):
            yield runtime

    return serve
