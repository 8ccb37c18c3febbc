import subprocess
from pathlib import Path

import pytest

from agent_runtime_kit._sandbox.backends.bubblewrap import find_bubblewraps
from agent_runtime_kit.adapter import Access
from tests.sandbox.support import shell

needs_bubblewrap = pytest.mark.skipif(not find_bubblewraps(), reason="Install bubblewrap.")


def write(path, text="s3cret", mode=0o644):
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def program(path, body="echo ran"):
    return write(path, f"#!/bin/sh\n{body}\n", 0o755)


def git(*arguments):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@b", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def readable(drawn, *files):
    """Return the files that a command can read, and check that file tools agree."""
    script = "".join(f"cat '{file}' >/dev/null 2>&1 && echo {n}\n" for n, file in enumerate(files))
    by_shell = [files[int(n)] for n in shell(script, drawn).output.split()]
    assert by_shell == [file for file in files if drawn.access(file) is not Access.NONE]
    return by_shell
