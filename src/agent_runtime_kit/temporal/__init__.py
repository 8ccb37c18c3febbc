"""Run tasks on Temporal workers. Needs the `temporal` extra."""

from typing import TYPE_CHECKING

from .._lazy import lazy_exports

if TYPE_CHECKING:
    from .ceiling import Ceiling
    from .plugin import AgentPlugin
    from .workflow import run_agent
else:
    __getattr__, __dir__ = lazy_exports(
        __name__, {".ceiling": "Ceiling", ".plugin": "AgentPlugin", ".workflow": "run_agent"}
    )

__all__ = ["AgentPlugin", "Ceiling", "run_agent"]
