"""Fixtures for pytest, which loads this module in every run. So each imports only when used."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

from .. import testing

if TYPE_CHECKING:
    from . import FakeAgentRuntime, RecordingEventSink, ScriptedModel


@pytest.fixture
def _agent_runtime_checkpoints(
    tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> None:
    """Keep a test's checkpoints out of the user's own store."""
    monkeypatch.setenv("AGENT_RUNTIME_CHECKPOINTS", str(tmp_path_factory.mktemp("checkpoints")))


@pytest.fixture
def fake_runtime(_agent_runtime_checkpoints: None) -> Iterator[Callable[..., "FakeAgentRuntime"]]:
    """`fake_runtime(kind=None, **options)` makes a fake that `get_runtime` returns in this test.

    With a kind, it stands in for that runtime and refuses what that one refuses. Without, it
    stands in for every built-in. The options are those of `FakeAgentRuntime`.
    """
    from .. import AgentRuntimeKind

    def make(kind: str | None = None, **options: Any) -> "FakeAgentRuntime":
        fake = testing.FakeAgentRuntime(**{"like": kind, **options})
        overrides.callback(fake.close)
        for name in [kind] if kind else AgentRuntimeKind:
            overrides.enter_context(testing.override_runtime(name, fake))
        return fake

    with ExitStack() as overrides:
        yield make


@pytest.fixture
def scripted_model(_agent_runtime_checkpoints: None) -> Iterator["ScriptedModel"]:
    """A model on loopback. Give it steps with `play`, and get a real runtime with `runtime`."""
    with testing.ScriptedModel() as model:
        yield model


@pytest.fixture
def recording_sink() -> "RecordingEventSink":
    """A sink for a task's `event_sink`, which keeps the events in `events`."""
    return testing.RecordingEventSink()
