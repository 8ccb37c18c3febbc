import importlib
import sys
from pathlib import Path

import pytest


@pytest.fixture
def import_example(monkeypatch):
    """Import a released example for one test. Today's examples have the same names."""
    monkeypatch.syspath_prepend(Path(__file__).with_name("0.1.0") / "examples")
    imported = []

    def load(name):
        monkeypatch.delitem(sys.modules, name, raising=False)
        imported.append(name)
        return importlib.import_module(name)

    yield load
    for name in [name for name in sys.modules if name.partition(".")[0] in imported]:
        del sys.modules[name]
