import pytest

from agent_runtime_kit._sandbox.view import draw


@pytest.fixture(autouse=True)
def _beside_tmp_path(_in_an_empty_folder, tmp_path, monkeypatch):
    """These tests reach for the workspace's neighbours."""
    (tmp_path / "workspace").mkdir()
    monkeypatch.chdir(tmp_path / "workspace")


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home folder, with no variable that leads to the real one's files."""
    (folder := tmp_path / "home").mkdir()
    for name in draw._VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("PATH", "/usr/local/bin:/usr/bin:/bin")
    return folder
