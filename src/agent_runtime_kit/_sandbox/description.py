"""What a model is told of its sandbox."""

from .boundary import Boundary


def describe(boundary: Boundary) -> str | None:
    return None if boundary.network else "Commands cannot reach the network."
