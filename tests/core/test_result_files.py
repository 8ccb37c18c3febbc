import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_runtime_kit._core.result_files import ResultFiles
from agent_runtime_kit.adapter import ToolOutput

LIMIT = 2000


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(unit=st.text("a\né語🙂", min_size=1, max_size=7), times=st.integers(2001, 3000))
def test_a_long_result_is_within_the_limit_and_its_pages_join_up(tmp_path_factory, unit, times):
    files, text = ResultFiles(tmp_path_factory.mktemp("r"), LIMIT, "reader"), unit * times
    short = files.shorten(ToolOutput(text)).text
    (file,) = files.folder.iterdir()
    assert len(short.encode()) <= LIMIT
    assert str(file) in short
    read, offset = "", "0"
    while offset:
        page = files.read(str(file), int(offset), "")
        assert len(page.encode()) <= LIMIT
        part, _, note = page.rpartition("\n")
        read, offset = read + part, "".join(re.findall(r"offset (\d+)", note))
    assert read == file.read_text() == text


def test_the_same_result_reads_the_same_so_that_it_counts_as_a_repeat(tmp_path):
    files, output = ResultFiles(tmp_path, LIMIT, None), ToolOutput("x" * 3000, is_error=True)
    assert files.shorten(output) == files.shorten(output)
    assert files.shorten(output).is_error


def test_the_reader_opens_nothing_but_results(tmp_path):
    (tmp_path / "other.txt").write_text("private")
    (folder := tmp_path / "results").mkdir()
    for path in ("../other.txt", str(tmp_path / "other.txt"), "..", ""):
        with pytest.raises(LookupError):
            ResultFiles(folder, LIMIT, "reader").read(path, 0, "")


def test_the_model_is_told_if_no_file_can_be_written(tmp_path):
    short = ResultFiles(tmp_path / "missing", LIMIT, None).shorten(ToolOutput("x" * 3000))
    assert "could not be put in a file" in short.text
