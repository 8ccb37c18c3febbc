"""The two sides of one git folder, and the tools that every part of their exchange needs."""

from dataclasses import dataclass, replace
from typing import Self

from .folder import Folder
from .program import Git
from .record import Record

OID = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"


@dataclass(frozen=True)
class Pair:
    real: Folder
    private: Folder
    git: Git
    """In the real folder."""
    neutral: Git
    """In a repository of the kit's own, which has no settings and sees both sides' objects."""
    record: Record

    def below(self, name: str) -> Self:
        real = self.real / name
        return replace(self, real=real, private=self.private / name, git=self.git.at(real.path))
