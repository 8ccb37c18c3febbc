"""What every case shares: the adopter's settings, the fixtures, and the way a case is run."""

import asyncio
import functools
import inspect
import os
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

import pytest

from .. import ScriptedModel, Shell, Step
from .rig import NoSubagents, Rig, Unclaimed

_CASE_TIMEOUT = 150

Difference = Literal[
    "subagents take turns",
    "file tools refuse env files",
    "file tools refuse keys",
    "floods take memory",
    "needs free disk",
]


class Cases:
    """The base of each topic. An `async def test_*(self, rig)` runs on a loop of its own."""

    kind: ClassVar[str]
    """The name that `get_runtime` knows the runtime by."""
    model_name: ClassVar[str]
    """The full id of a model that takes a reasoning effort and is not the runtime's default."""
    has_process: ClassVar[bool] = True
    """The agent runs in a process of its own, which gets the runtime's `env` option."""
    strict_schema: ClassVar[bool] = False
    """The model's API takes only closed objects whose properties are all required."""

    differences: ClassVar[Mapping[Difference, str]] = {}
    """What the agent does in its own way, each with words of the limitation that says so. The
    case then checks that way, and that `capabilities.limitations` has the words."""

    def differs(self, rig: Rig, difference: Difference) -> bool:
        """Tell whether a case is to check the agent's own way."""
        if words := self.differences.get(difference):
            assert [text for text in rig.capabilities.limitations if words in text]
        return bool(words)

    def ask_to_leave_sandbox(self, command: str, workspace: Path) -> Step:
        """Return the call by which this vendor's model asks to run a command unconfined."""
        return Shell(command)

    @pytest.fixture
    def model(self) -> Iterator[ScriptedModel]:
        """The model that the agent calls."""
        with ScriptedModel() as model:
            yield model

    @pytest.fixture
    def runtime_options(self, model: ScriptedModel) -> dict[str, Any]:
        """The keywords that aim the runtime at the model. Child programs get them as JSON."""
        return model.options(self.kind)

    @pytest.fixture
    def rig(
        self, model: ScriptedModel, runtime_options: dict[str, Any], monkeypatch: pytest.MonkeyPatch
    ) -> Iterator[Rig]:
        """A rig whose folders are this case's `HOME` and `TMPDIR`."""
        # Not tmp_path: the path of a Unix socket holds only about 100 bytes.
        rig = Rig(self.kind, runtime_options, model, Path(tempfile.mkdtemp(prefix="c-")).resolve())
        for name in list(os.environ):
            if name.startswith(("XDG_", "GIT_")) or name.lower().endswith("_proxy"):
                monkeypatch.delenv(name)
        monkeypatch.setenv("HOME", str(rig.home))
        monkeypatch.setenv("AGENT_RUNTIME_CHECKPOINTS", str(rig.root / "checkpoints"))
        monkeypatch.setenv("TMPDIR", str(rig.temp))
        monkeypatch.setattr(tempfile, "tempdir", None)
        elsewhere = rig.capabilities.supports("working_directory")
        monkeypatch.chdir(rig.folder("current") if elsewhere else rig.workspace)
        yield rig
        rig.processes.end_all()
        shutil.rmtree(rig.root, ignore_errors=True)

    def __init_subclass__(cls) -> None:
        for name, case in list(vars(cls).items()):
            if name.startswith("test_") and inspect.iscoroutinefunction(case):
                setattr(cls, name, _as_test(case))


def _as_test(case: Callable[..., Awaitable[None]]) -> Callable[..., None]:
    """Make a plain function of a case, so that it needs no async plugin and suits every one."""

    async def play(self: Cases, rig: Rig, **fixtures: Any) -> None:
        try:
            async with asyncio.timeout(_CASE_TIMEOUT):
                await case(self, rig=rig, **fixtures)
        except Unclaimed as unclaimed:
            await rig.refuses(unclaimed.task, *unclaimed.fields)
        except NoSubagents:
            await rig.check_there_are_no_subagents()
        finally:
            print(rig.transcript())  # pytest shows it if the case fails.
            await rig.aclose()
        await rig.check_nothing_is_left()

    @functools.wraps(case)
    def test(self: Cases, **fixtures: Any) -> None:
        asyncio.run(play(self, **fixtures))

    return test
