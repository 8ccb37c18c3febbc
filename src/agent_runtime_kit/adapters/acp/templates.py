"""Fills in a preset's templates."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from .preset import Template


@dataclass(frozen=True, kw_only=True)
class Values:
    url: str
    key: str
    model: str
    home: Path
    cache: Path
    workspace: Path

    def filled(self, template: Template) -> str:
        values = {name: str(value) for name, value in asdict(self).items()}

        def fill(text: str, quote: Callable[[str], str]) -> str:
            return re.sub(r"\$\{(\w+)\}", lambda m: quote(values.get(m[1], m[0])), text)

        if isinstance(template, str):
            return fill(template, str)
        return fill(json.dumps(template, default=dict), lambda value: json.dumps(value)[1:-1])

    def make_home(self, files: Mapping[str, Template]) -> None:
        self.home.mkdir()
        for name, template in files.items():
            (file := self.home / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(self.filled(template), encoding="utf-8")
