"""Where checkpoints are stored. Every boundary hides this folder."""

import os
from functools import lru_cache
from pathlib import Path

import platformdirs

from .scratch import scratch_root

VARIABLE = "AGENT_RUNTIME_CHECKPOINTS"
JOURNAL = "git.jsonl"
"""The file in a checkpoint that lists what the sandbox changed in the real repositories."""


def new_checkpoint_id() -> str:
    return os.urandom(8).hex()


def store_root() -> Path:
    return _root(*map(os.environ.get, (VARIABLE, "HOME", "XDG_STATE_HOME")))


@lru_cache(maxsize=8)
def _root(named: str | None, *home: str | None) -> Path:
    if named:
        return Path(named).expanduser().resolve()
    root = platformdirs.user_state_path("agent-runtime-kit") / "checkpoints"
    nearest = next(path for path in (root, *root.parents) if os.path.exists(path))  # noqa: PTH110
    # A service often has no home that it can write to.
    return root.resolve() if os.access(nearest, os.W_OK) else scratch_root() / "checkpoints"
