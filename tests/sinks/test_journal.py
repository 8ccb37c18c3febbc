import asyncio
import codecs
import fcntl
import hashlib
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import get_args

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_runtime_kit import (
    AgentEvent,
    AgentTask,
    Compacted,
    FakeAgentRuntime,
    JournalSink,
    OutputDelta,
    TaskFailed,
    Verified,
    read_journal,
)
from agent_runtime_kit.sinks.chain import continuation, follow
from agent_runtime_kit.sinks.journal import JournalError
from agent_runtime_kit.testing import Hang, RecordingEventSink, Reply, Shell

VERSION_1 = Path(__file__).with_name("version-1.jsonl")


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param


@pytest.fixture
def path(tmp_path):
    return tmp_path / "journal.jsonl"


def delta(text):
    return OutputDelta(task_id="t", runtime_kind="fake", seq=0, text=text)


def append(path, *texts):
    for text in texts:
        asyncio.run(JournalSink(path).emit(delta(text)))


def texts_in(path):
    return [event.text for event in read_journal(path)]


@pytest.mark.anyio
async def test_a_run_reads_back_as_the_events_that_were_sent(path):
    recording = RecordingEventSink()
    script = [Shell("ls"), Reply("Größe \u2028 \n 🙂", reasoning="Hm.")]
    task = AgentTask("Go", event_sink=[JournalSink(path), recording])
    await FakeAgentRuntime(script=script).run(task)
    assert read_journal(path) == recording.events


@pytest.mark.anyio
async def test_a_cancelled_run_gets_its_ending(path):
    task = AgentTask("Go", event_sink=JournalSink(path))
    async with FakeAgentRuntime(script=[Hang("Half")]).stream(task) as run:
        async for event in run:
            if isinstance(event, OutputDelta):
                await run.cancel()
    assert isinstance(read_journal(path)[-1], TaskFailed)


@pytest.mark.anyio
async def test_waiting_for_another_writer_leaves_the_loop_free(path):
    sink = JournalSink(path)
    with path.open() as other:
        fcntl.flock(other, fcntl.LOCK_EX)
        async with anyio.create_task_group() as group:
            group.start_soon(sink.emit, delta("late"))
            await anyio.sleep(0.05)
            assert path.read_bytes() == b""
            fcntl.flock(other, fcntl.LOCK_UN)
    assert texts_in(path) == ["late"]


@pytest.mark.anyio
async def test_a_stopped_run_neither_waits_for_a_lagging_journal_nor_loses_events(path):
    task = AgentTask("Go", event_sink=JournalSink(path), timeout=0.2)
    with path.open() as other:
        fcntl.flock(other, fcntl.LOCK_EX)
        async with FakeAgentRuntime(script=[Shell("ls"), Hang("Half")]).stream(task) as run:
            events = [event async for event in run]
        assert path.read_bytes() == b""
    for thread in threading.enumerate():
        if thread.name == "agent-runtime-journal":
            thread.join()
    assert read_journal(path) == events


def test_version_1_is_still_read_and_continued(path):
    events = read_journal(VERSION_1)
    assert {type(event) for event in events} == set(get_args(AgentEvent)) - {Compacted, Verified}
    assert [e.result.output for e in events if e.name == "agent.task.completed"] == ["Fixed it."]
    path.write_bytes(VERSION_1.read_bytes())
    append(path, "more")
    assert read_journal(path)[:-1] == events


def test_the_hash_is_the_documented_one(path):
    append(path, "a", "b")
    link = "0" * 64
    for line in path.read_bytes().splitlines():
        entry = json.loads(line)
        assert (entry["version"], entry["prev"]) == (1, link)
        link = hashlib.sha256(line.rpartition(b',"hash"')[0]).hexdigest()
        assert entry["hash"] == link


def test_the_file_is_private_even_if_it_was_not(path):
    JournalSink(path)
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o644)
    append(path, "a")
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("order", "line"), [([1, 2], 1), ([0, 2], 2), ([0, 2, 1], 2), ([0, 1, 1, 2], 3)]
)
def test_a_removed_moved_or_repeated_line_shows(path, order, line):
    append(path, "a", "b", "c")
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[index] for index in order))
    with pytest.raises(JournalError, match="removed, added or moved") as caught:
        read_journal(path)
    assert caught.value.line == line


def extended(data, event):
    return data + continuation(reversed(data.splitlines(keepends=True)), event)


def events_in(data):
    return [entry.event for entry in follow(data.splitlines(keepends=True)) if entry.event]


def test_any_changed_byte_shows_and_a_later_write_does_not_hide_it():
    data = extended(extended(extended(b"", b"1")[:-9], b"2"), b"3")
    for place in range(len(data) - 1):
        changed = data[:place] + b"#" + data[place + 1 :]
        for version in (changed, extended(changed, b"4")):
            with pytest.raises(JournalError):
                events_in(version)


@given(st.lists(st.none() | st.integers(0, 12) | st.integers(0, 200), max_size=8))
def test_crashes_at_any_byte_lose_only_the_lines_that_they_cut(cuts):
    data, kept = b"", []
    for number, cut in enumerate([*cuts, None]):
        whole = extended(data, b"%d" % number)
        data = whole if cut is None else whole[: len(data) + cut]
        if len(data) >= len(whole) - 1:
            kept.append(b"%d" % number)
        assert events_in(data) == kept


@pytest.mark.parametrize("zeros", [b"", b"\0" * 100])
def test_writing_after_a_crash_rewrites_nothing(path, zeros):
    append(path, "a", "b" * 100_000)
    path.write_bytes(crashed := path.read_bytes()[:-50] + zeros)
    assert texts_in(path) == ["a"]
    append(path, "c")
    assert path.read_bytes().startswith(crashed)
    assert texts_in(path) == ["a", "c"]


def test_an_append_reads_little_of_a_long_file(path, monkeypatch):
    append(path, *["x" * 100_000] * 10, "short")
    sink, sizes, pread = JournalSink(path), [], os.pread
    monkeypatch.setattr(os, "pread", lambda fd, n, at: sizes.append(n) or pread(fd, n, at))
    asyncio.run(sink.emit(delta("next")))
    assert 0 < sum(sizes) < 10_000


WRITER = """
import asyncio, sys
from agent_runtime_kit import AgentTask, FakeAgentRuntime, JournalSink
from agent_runtime_kit.testing import Reply

async def main():
    runtime = FakeAgentRuntime(script=[Reply("x" * 20, chunk_size=1)])
    task = AgentTask("Go", event_sink=JournalSink(sys.argv[1]))
    await asyncio.gather(*(runtime.run(task) for _ in range(5)))

asyncio.run(main())
"""


def test_tasks_threads_and_processes_share_one_chain(path):
    others = [subprocess.Popen([sys.executable, "-c", WRITER, path]) for _ in range(2)]
    runtime = FakeAgentRuntime(script=[Reply("x" * 20, chunk_size=1)])
    task, ours = AgentTask("Go", event_sink=JournalSink(path)), 0
    with ThreadPoolExecutor(3) as threads:
        while any(other.poll() is None for other in others):
            ours += len(list(threads.map(runtime.run_sync, [task] * 3)))
    assert [other.wait() for other in others] == [0, 0]
    runs = {}
    for event in read_journal(path):
        runs.setdefault(event.run_id, []).append(event.seq)
    assert list(runs.values()) == [list(range(24))] * (10 + ours)


@pytest.mark.parametrize("end", [b"\r\n\r\n", b"\r"])
def test_a_journal_saved_by_an_editor_works_like_a_clean_one(path, end):
    append(path, "a", "b")
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", end).rstrip())
    assert texts_in(path) == ["a", "b"]
    append(path, "c")
    assert texts_in(path) == ["a", "b", "c"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_a_journal_in_another_encoding_is_named(path, encoding):
    append(path, "a")
    path.write_text(path.read_text().rstrip(), encoding)
    with pytest.raises(JournalError, match="save it as UTF-8"):
        read_journal(path)


def test_lines_that_were_joined_do_not_pass_for_a_crash(path):
    append(path, "a", "b")
    path.write_bytes(path.read_bytes().replace(b"\n", b" "))
    with pytest.raises(JournalError, match="line 1 was edited"):
        read_journal(path)


@pytest.mark.parametrize(
    ("content", "fix"),
    [
        (b"# Notes\n", "Name a journal"),
        (b"{\n}\n", "Name a journal"),
        (b'{"version": 1, "name": "agent.usage"}\n', "Name a journal"),
        (b'{"version":2,"prev":"00"}\n', "Upgrade"),
    ],
)
def test_another_kind_of_file_is_refused_and_left_alone(path, content, fix):
    path.write_bytes(content)
    before = path.stat().st_mode
    for use in (JournalSink, read_journal):
        with pytest.raises(JournalError, match=fix):
            use(path)
    assert (path.read_bytes(), path.stat().st_mode) == (content, before)


def test_a_link_put_in_its_place_is_not_followed(path, tmp_path):
    sink = JournalSink(path)
    path.unlink()
    path.symlink_to(tmp_path / "elsewhere")
    with pytest.raises(JournalError, match="link"):
        asyncio.run(sink.emit(delta("a")))
    assert not (tmp_path / "elsewhere").exists()
