import os

import pytest

from agent_runtime_kit._sandbox.hosts import CA_VARIABLES


@pytest.fixture(autouse=True)
def _no_network_settings(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name in CA_VARIABLES:
            monkeypatch.delenv(name)
