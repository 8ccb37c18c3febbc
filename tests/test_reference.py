"""The public API is what the reference's pages show, and all of it has docstrings."""

import importlib
import pydoc
import re
import subprocess
import sys
from pathlib import Path

import pytest

import agent_runtime_kit

PAGES = Path(__file__).parents[1].glob("docs/reference/*.md")
MODULES = sorted(name for page in PAGES for name in re.findall(r"(?m)^::: (.+)", page.read_text()))
FILLER = {"a", "an", "the", "of", "its", "this", "return", "is"}


@pytest.fixture(scope="module")
def source():
    """A field's docstring exists only in the source, so read that, as the site does."""
    griffe = pytest.importorskip("griffe")
    folder = Path(agent_runtime_kit.__file__).parents[1]
    return griffe.load("agent_runtime_kit", search_paths=[folder]).modules_collection


def with_members(item):
    yield item
    for name, member in item.all_members.items() if item.is_class else ():
        if not name.startswith(("_", "test_")):
            yield from with_members(member)


def words(text):
    return set(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", text.replace("_", " ").lower()))


def says_more_than_its_name(item):
    return item.docstring and words(item.docstring.value) - words(item.name) - FILLER


@pytest.mark.parametrize("name", MODULES)
def test_every_public_name_method_and_field_has_a_docstring(source, name):
    module = source[name]
    items = [module, *(item for export in module.exports for item in with_members(module[export]))]
    assert [item.path for item in items if not says_more_than_its_name(item)] == []


def test_the_reference_has_every_package_but_the_command_line(source):
    packages = {item.path for item in source["agent_runtime_kit"].modules.values()}
    public = {path for path in packages if "._" not in path} - {"agent_runtime_kit.cli"}
    assert [path for path in public if not any(name.startswith(path) for name in MODULES)] == []


@pytest.mark.parametrize("package", ["", ".adapters", ".testing", ".temporal"])
def test_dir_lists_the_public_names_without_loading_them(package):
    program = f"""
import sys, agent_runtime_kit{package} as package
assert [name for name in dir(package) if name[0] != "_"] == sorted(package.__all__)
assert "pydantic" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("package", ["", ".adapters", ".testing"])
def test_help_describes_the_public_names(package):
    module = importlib.import_module(f"agent_runtime_kit{package}")
    text = pydoc.plaintext.docmodule(module)
    described = set(re.findall(r"(?m)^    (?:class )?(\w+)\b", text))
    assert set(module.__all__) <= described
