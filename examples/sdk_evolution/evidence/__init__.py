"""Facts about a release, gathered by code. No model takes part."""

from dataclasses import dataclass

from ..stage import Absent
from .api import ApiDiff
from .behaviour import Check
from .notes import Notes
from .protocol import ProtocolDiff


@dataclass(frozen=True)
class Evidence:
    api: ApiDiff | Absent | None
    """None for an ACP agent."""
    protocol: ProtocolDiff | Absent | None
    """None for an SDK whose binary publishes no schema."""
    behaviour: list[Check] | Absent
    notes: Notes | Absent
