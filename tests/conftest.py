import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from agent_runtime_kit import get_runtime
from agent_runtime_kit.adapter import cache_folder

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A background job starts with Ctrl-C ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Most tests have a home of their own, and would each fill the ACP agents' caches anew.
os.environ.setdefault("AGENT_RUNTIME_STARTUP_CACHE", str(cache_folder() / "start-up"))


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session", autouse=True)
def _checkpoints_of_their_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AGENT_RUNTIME_CHECKPOINTS", str(tmp_path_factory.mktemp("checkpoints")))
        yield


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path_factory, request, monkeypatch):
    """A task's default workspace is the current folder, which must not be this checkout."""
    if not request.node.get_closest_marker("binary"):
        folder = tmp_path_factory.mktemp("current") / "workspace"
        folder.mkdir()
        monkeypatch.chdir(folder)


@pytest.fixture(params=["claude", "codex", "antigravity"])
def vendor(request):
    """Each vendor in turn. In CI a missing SDK fails, so that no proof is skipped unseen."""
    state = get_runtime(request.param).availability()
    if state.reason == "missing-package":
        (pytest.fail if os.environ.get("CI") else pytest.skip)(state.message)
    return request.param


# Where every test starts a vendor's binary, a Temporal server or a package installer.
BINARY_FOLDERS = (
    *("adapters/", "testing/conformance/", "temporal/", "examples/", "live/"),
    *("test_docs.py", "test_soak.py", "cli/test_vendors.py"),
)


def pytest_itemcollected(item):
    if "vendor" in item.fixturenames or item.nodeid.removeprefix("tests/").startswith(
        BINARY_FOLDERS
    ):
        item.add_marker(pytest.mark.binary)
