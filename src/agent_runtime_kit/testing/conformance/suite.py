"""Every topic in one class."""

from .basics import Basics
from .boundary import Boundary
from .environment import Environment
from .gate import Gate
from .work import Work


class Conformance(Gate, Environment, Work, Boundary, Basics):
    """Subclass this as `Test...`. `Cases` has the settings and fixtures."""
