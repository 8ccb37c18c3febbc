"""Every `python` block of a page runs, in order, on the fake. A `py` block is only compiled."""

import ast
import inspect
import re
import subprocess
import sys
import types
from contextlib import ExitStack
from pathlib import Path

import anyio
import pytest

from agent_runtime_kit import FakeAgentRuntime, get_runtime
from agent_runtime_kit.testing import override_runtime

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/**/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT)))


@every_page
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run(["git", "init", "-q", "repo"], check=True)
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    with ExitStack() as fakes:
        for vendor in ("claude", "codex", "antigravity"):
            fakes.enter_context(override_runtime(vendor, FakeAgentRuntime(like=vendor)))
        assert isinstance(get_runtime("codex"), FakeAgentRuntime)
        for language, source in re.findall(r"(?ms)^```(python|py)\n(.*?)^```", page.read_text()):
            code = compile(source, page.name, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if language == "python" and inspect.iscoroutine(rest := eval(code, vars(module))):
                anyio.run(lambda: rest)


@every_page
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", file.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
