import io
import os
import pty
import select
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import pytest

from agent_runtime_kit import FakeAgentRuntime
from agent_runtime_kit.cli import main
from agent_runtime_kit.testing import override_runtime

KEYS = {"claude": "ANTHROPIC_API_KEY", "codex": "OPENAI_API_KEY", "antigravity": "GEMINI_API_KEY"}


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Run the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["agent-runtime", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as ended:
            main()
        return Outcome(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def fake():
    """Give `run fake` a script."""
    with ExitStack() as stack:
        yield lambda *script, **options: stack.enter_context(
            override_runtime("fake", FakeAgentRuntime(script=script, **options))
        )


class User:
    """A new user: an empty home folder, no login, and the command in a process of its own."""

    def __init__(self, top, cleanup):
        self.folder = top / "project"
        self.folder.mkdir()
        self.env = {
            "HOME": str(top),
            "PATH": os.environ["PATH"],
            "TERM": "xterm",
            "LANG": "C.UTF-8",
        }
        self.prelude = ""
        self._cleanup = cleanup

    def log_in(self, model, *vendors):
        for vendor in vendors:
            options = model.options(vendor)
            self.env |= options["env"] | {KEYS[vendor]: options["api_key"]}

    def lack(self, *modules):
        self.prelude += f"import sys; sys.modules.update(dict.fromkeys({modules!r}))\n"

    def script_the_fake(self, steps):
        self.prelude += (
            "from agent_runtime_kit import FakeAgentRuntime\n"
            "from agent_runtime_kit.testing import *\n"
            f"held = override_runtime('fake', FakeAgentRuntime(script={steps})); held.__enter__()\n"
        )

    def start(self, *arguments, terminal=None, **streams):
        code = f"{self.prelude}from agent_runtime_kit.cli import main; main()"
        if terminal is not None:  # Make it the controlling one, so that Ctrl-C is a signal.
            code = f"import fcntl, termios; fcntl.ioctl(2, termios.TIOCSCTTY, 0)\n{code}"
        default = subprocess.PIPE if terminal is None else terminal
        process = subprocess.Popen(
            [sys.executable, "-c", code, *map(str, arguments)],
            cwd=self.folder,
            env=self.env,
            start_new_session=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), default) | streams,
        )
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        return process

    def run(self, *arguments, stdin=b""):
        process = self.start(*arguments)
        out, err = process.communicate(stdin, timeout=150)
        return Outcome(process.returncode, out.decode(), err.decode())

    def in_terminal(self, *arguments, **streams):
        ours, theirs = pty.openpty()
        self._cleanup.callback(os.close, ours)
        process = self.start(*arguments, terminal=theirs, **streams)
        os.close(theirs)
        return Terminal(process, ours)


class Terminal:
    def __init__(self, process, descriptor):
        self.process = process
        self.seen = b""
        self._descriptor = descriptor

    def type(self, text):
        os.write(self._descriptor, text.encode())

    def wait_for(self, text, times=1):
        deadline = time.monotonic() + 90
        while self.seen.count(text.encode()) < times:
            assert self._read(deadline), self.seen.decode()

    def wait_until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, self.seen.decode()
            self._read(time.monotonic() + 0.05)

    def finish(self):
        deadline = time.monotonic() + 90
        while self._read(deadline):
            pass
        return self.process.wait(10)

    def _read(self, deadline):
        chunk, left = b"", deadline - time.monotonic()
        if left > 0 and select.select([self._descriptor], [], [], left)[0]:
            with suppress(OSError):  # The other end has closed.
                chunk = os.read(self._descriptor, 65536)
        self.seen += chunk
        return chunk


@pytest.fixture
def user(tmp_path):
    with ExitStack() as cleanup:
        yield User(tmp_path, cleanup)
