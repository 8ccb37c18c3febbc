import os
import shutil
from pathlib import Path

import pytest

from tests.sandbox.git.support import user

FOLDERS = [str(Path(found).parent) for found in map(shutil.which, ("git", "git-lfs")) if found]


@pytest.fixture(autouse=True)
def _as_a_user_with_no_settings(home, monkeypatch):
    monkeypatch.setenv("PATH", ":".join([*FOLDERS, os.environ["PATH"]]))


@pytest.fixture
def repo():
    """The workspace, with two commits on `main`, a branch, a tag and a stash."""
    user(
        "git init -b main; echo 1 > a; echo 1 > b; git add .; git commit -m one; git tag -m v1 v1;"
        "git switch -c side; echo side > s; git add s; git commit -m side; git switch main;"
        "echo 2 > a; git commit -am two; echo stashed > b; git stash push -m mine"
    )
