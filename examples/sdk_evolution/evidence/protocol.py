"""How Codex's wire protocol changed. Its binary writes the schema, so this runs vendor code."""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_snake

from ..checkout import Checkout
from ..stage import StageError
from .api import Change, outermost, used_first
from .usage import Usage

_FIND_BINARY = "import codex_cli_bin; print(codex_cli_bin.bundled_codex_path())"
_BUNDLE = "codex_app_server_protocol.schemas.json"
_REQUEST = "ClientRequest.method."


@dataclass(frozen=True)
class ProtocolDiff:
    missing: list[str]
    """Requests that the adapter sends, and the candidate no longer takes."""
    broken: list[Change]
    added: list[str]


def compare_protocols(pinned: Checkout, candidate: Checkout, usage: Usage) -> ProtocolDiff:
    return compare_schemas(_schema(pinned), _schema(candidate), usage)


def compare_schemas(pinned: Any, candidate: Any, usage: Usage) -> ProtocolDiff:
    old, new = set(_names(pinned)), set(_names(candidate))
    if not any(name.startswith(_REQUEST) for name in old):
        raise StageError("The pinned schema lists no request, so its layout must have changed.")
    types = {name.rpartition(".")[2] for name in usage.names}

    def is_used(name: str) -> bool:
        owner, last = name.partition(".")[0], name.rpartition(".")[2]
        if ".method." in name:
            return last in usage.words
        return owner in types and not {last, to_snake(last)}.isdisjoint(usage.words)

    removed = [Change(name, "Removed", is_used(name)) for name in outermost(old - new)]
    requests = (name.removeprefix(_REQUEST) for name in old - new if name.startswith(_REQUEST))
    missing = sorted(usage.words.intersection(requests))
    return ProtocolDiff(missing, used_first(removed), outermost(new - old))


def _schema(checkout: Checkout) -> Any:
    binary = checkout.run(checkout.python, "-c", _FIND_BINARY).unwrap()
    with tempfile.TemporaryDirectory() as folder:
        command = ("app-server", "generate-json-schema", "--experimental", "--out", folder)
        checkout.run(binary, *command).unwrap()
        try:
            return json.loads(Path(folder, _BUNDLE).read_bytes())
        except ValueError as error:
            raise StageError(f"Codex's schema is not JSON: {error}") from None


def _names(bundle: Any) -> Iterator[str]:
    definitions = dict(bundle.get("definitions", {}))
    newer = definitions.pop("v2", {})
    for name, schema in (*definitions.items(), *newer.items()):
        yield from _flatten(name, schema)


def _flatten(path: str, schema: Any) -> Iterator[str]:
    """Name each type, field and constant: `Type`, `Type.field`, `Type.field.constant`."""
    yield path
    if isinstance(schema, dict):
        yield from (f"{path}.{constant}" for constant in schema.get("enum", ()))
        for field, inner in schema.get("properties", {}).items():
            yield from _flatten(f"{path}.{field}", inner)
        for union in ("oneOf", "anyOf", "allOf"):
            for inner in schema.get(union, ()):
                yield from _flatten(path, inner)
