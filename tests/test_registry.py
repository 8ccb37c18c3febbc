import pytest

from agent_runtime_kit import (
    AgentRuntime,
    FakeAgentRuntime,
    RuntimeNotRegisteredError,
    RuntimeRegistry,
    create_default_registry,
    get_runtime,
)
from agent_runtime_kit.testing import override_runtime


def test_an_unknown_runtime_lists_the_known_ones():
    with pytest.raises(RuntimeNotRegisteredError, match="claude, codex, antigravity, gemini-cli"):
        get_runtime("cloud")


def test_an_unknown_option_is_refused():
    with pytest.raises(ValueError, match="Did you mean 'max_retries'"):
        get_runtime("fake", max_retry=1)


def test_register_replaces_only_when_told():
    registry = RuntimeRegistry()
    registry.register("x-mine", FakeAgentRuntime)
    with pytest.raises(ValueError, match="replace=True"):
        registry.register("x-mine", FakeAgentRuntime)
    assert isinstance(registry.resolve("x-mine"), AgentRuntime)
    assert registry.capabilities_for("x-mine").supports("budget_usd")
    registry.unregister("x-mine")
    assert registry.kinds() == ()


def test_entry_points_load_late_fail_softly_and_replace_no_built_in(tmp_path, monkeypatch):
    info = tmp_path / "plugin-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[agent_runtime_kit.runtimes]\nx-good = agent_runtime_kit:FakeAgentRuntime\n"
        "x-broken = no_such_module:make\nfake = no_such_module:make\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    registry = create_default_registry()
    reasons = [registry.availability_for(kind).reason for kind in ("x-good", "x-broken", "fake")]
    assert reasons == ["available", "setup-failed", "available"]


def test_override_holds_inside_its_block_only():
    with override_runtime("codex", FakeAgentRuntime()) as fake:
        assert get_runtime("codex-agent-sdk") is fake
    assert get_runtime("codex").kind == "codex-agent-sdk"
