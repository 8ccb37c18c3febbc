"""The options that say who a runtime is to its vendor, with one rule for keys."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from .._interface.profile import LoginProblem
from .._values.base import FrozenDict


def clean_key(key: str | None, source: str) -> str | None:
    """Return a key without the white space that a file or a paste adds, or None if it is blank."""
    if not isinstance(key, str | None):
        raise TypeError(
            f"{source} must be a string, not {type(key).__name__}. Pass the key's text."
        )
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise LoginProblem(
            f"{source} contains a line break or another character that a key cannot have. "
            "Copy the key again."
        )
    return key or None


@dataclass(frozen=True)
class VendorOptions:
    """A runtime's `api_key`, `data_dir` and `env`, checked."""

    api_key: str | None = field(repr=False)
    """The key without surrounding white space, or None to use the vendor's own login."""
    data_dir: Path | None
    """The absolute path of the folder for sessions, or None for the vendor's default."""
    env: Mapping[str, str] = field(repr=False)
    """Variables for the vendor's process, which win over the program's own."""

    @classmethod
    def of(
        cls,
        api_key: str | None,
        data_dir: str | os.PathLike[str] | None,
        env: Mapping[str, str] | None,
    ) -> Self:
        """Check and normalise a runtime's keywords. Raises `ValueError` for an unusable key."""
        key = clean_key(api_key, "api_key")
        if api_key is not None and key is None:
            raise ValueError("api_key is blank. Give a key, or None to use the vendor's own login.")
        folder = None if data_dir is None else Path(data_dir).expanduser().absolute()
        return cls(key, folder, FrozenDict(env or {}))

    def variables(self) -> dict[str, str]:
        """Return the program's variables as they are now, with `env` over them."""
        return {**os.environ, **self.env}

    def variable(self, name: str) -> str:
        """Return a variable from `env`, else from the program's own. An unset one is empty."""
        return self.env.get(name, os.environ.get(name, ""))

    def key(self, name: str) -> str | None:
        """Return the key in a variable. A blank one counts as unset."""
        return clean_key(self.variable(name), name)

    @property
    def home(self) -> Path:
        """Where the vendor looks for its login: `HOME` in `env`, or else the user's home."""
        return Path(self.env.get("HOME") or Path.home())
