"""One rule for keys, on every vendor."""

import pytest

from agent_runtime_kit import get_runtime
from agent_runtime_kit.adapter import LoginProblem, VendorOptions


@pytest.mark.parametrize("kind", ["claude", "codex", "antigravity"])
@pytest.mark.parametrize("key", ["", " \n", "sk-a\nb", "sk-\u200bpasted"])
def test_a_blank_or_broken_key_is_refused_at_once(kind, key):
    with pytest.raises(ValueError, match="api_key"):
        get_runtime(kind, api_key=key)


def test_a_key_loses_the_line_end_of_its_file_and_a_blank_variable_is_unset(monkeypatch):
    monkeypatch.setenv("SAVED", "sk-saved\r\n")
    options = VendorOptions.of(" sk-given\n", None, {"BLANK": " ", "TORN": "sk-a\nb"})
    assert (options.api_key, options.key("SAVED")) == ("sk-given", "sk-saved")
    assert options.key("BLANK") is None
    with pytest.raises(LoginProblem, match="TORN") as problem:
        options.key("TORN")
    assert "sk-a" not in f"{problem.value} {options!r}"
