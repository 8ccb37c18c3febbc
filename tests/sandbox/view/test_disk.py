import time
from concurrent.futures import ThreadPoolExecutor

from agent_runtime_kit._sandbox.view.disk import remembered


def test_tasks_that_start_together_look_once_and_again_after_a_change(tmp_path):
    looks = []

    @remembered
    def exists(disk, path):
        looks.append(path)
        time.sleep(0.05)
        return bool(disk.mode(path))

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(exists, [f"{tmp_path}/file"] * 8)) == {False}
        assert len(looks) == 1
        (tmp_path / "file").touch()
        assert set(threads.map(exists, [f"{tmp_path}/file"] * 8)) == {True}
        assert len(looks) == 2
