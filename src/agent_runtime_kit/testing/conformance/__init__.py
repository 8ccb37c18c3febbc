"""The kit's promises as a pytest suite, judged by files, sockets, processes and model requests.

    class TestMyAgent(Conformance):
        kind = "x-myorg-agent"
        model_name = "my-model"

        @pytest.fixture
        def runtime_options(self, model):
            return {"api_key": "made-up", "base_url": model.url}

Nothing is skipped. A case that needs a field which the runtime does not claim checks instead that
the field is refused.
"""

import pkgutil

import pytest

pytest.register_assert_rewrite(*(f"{__name__}.{m.name}" for m in pkgutil.iter_modules(__path__)))

from .cases import Cases  # noqa: E402
from .rig import Rig  # noqa: E402
from .suite import Conformance  # noqa: E402

__all__ = ["Cases", "Conformance", "Rig"]
