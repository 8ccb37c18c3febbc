import pytest


@pytest.fixture(autouse=True)
def _beside_tmp_path(_in_an_empty_folder, tmp_path, monkeypatch):
    """These tests reach for the workspace's neighbours."""
    (tmp_path / "workspace").mkdir()
    monkeypatch.chdir(tmp_path / "workspace")
