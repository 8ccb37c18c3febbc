"""Every topic in one class."""

from .answers import Answers
from .basics import Basics
from .boundary import Boundary
from .budgets import Budgets
from .changes import Changes
from .commands import Commands
from .compaction import Compaction
from .environment import Environment
from .faults import Faults
from .functions import Functions
from .gate import Gate
from .git import Git
from .leftovers import Leftovers
from .packages import Packages
from .project import Project
from .results import Results
from .rules import Rules
from .servers import Servers
from .sessions import Sessions
from .sizes import Sizes
from .stopping import Stopping
from .subagents import Subagents
from .undo import Undo
from .view import View
from .warm import Warm
from .work import Work


class Conformance(
    Subagents,
    Compaction,
    Undo,
    Changes,
    Warm,
    Sizes,
    Leftovers,
    Stopping,
    Faults,
    Sessions,
    Results,
    Servers,
    Functions,
    Answers,
    Budgets,
    Project,
    Rules,
    Gate,
    Environment,
    Packages,
    Commands,
    Git,
    Work,
    View,
    Boundary,
    Basics,
):
    """Subclass this as `Test...`. `Cases` has the settings and fixtures."""
