import asyncio

import pytest

from agent_runtime_kit.adapter import FileLock


def test_readers_share_a_folder_and_only_the_last_may_tidy_up(tmp_path):
    with FileLock.try_take(tmp_path, shared=True) as first:
        with FileLock.try_take(tmp_path, shared=True) as second:
            assert FileLock.try_take(tmp_path) is None
            assert not second.is_last_holder()
        assert first.is_last_holder()


def test_waiting_for_a_lock_has_an_end(tmp_path):
    async def contend(path):
        held = FileLock.try_take(path, create=True)
        assert await FileLock.take(path, patience=0.05) is None
        asyncio.get_running_loop().call_later(0.02, held.release)
        (await FileLock.take(path, patience=10)).release()

    with pytest.raises(FileNotFoundError):
        FileLock.try_take(tmp_path / "lock")
    asyncio.run(contend(tmp_path / "lock"))
