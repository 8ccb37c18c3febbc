"""What an adapter uses of its SDK, read from the adapter's source."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Usage:
    names: frozenset[str]
    """Certain: dotted paths into the SDK. A keyword of a call counts as one more part."""
    words: frozenset[str]
    """Likely: every attribute, keyword and string, since the type of a value is not known here."""


def usage_of(module: str, adapter: Path) -> Usage:
    names: set[str] = set()
    words: set[str] = set()
    for file in adapter.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(file.read_bytes(), file)))
        names.update(name for name in _names(nodes) if f"{name}.".startswith(f"{module}."))
        words.update(_words(nodes))
    return Usage(frozenset(names), frozenset(words))


def _names(nodes: list[ast.AST]) -> Iterator[str]:
    imported: dict[str, str] = {}
    for node in nodes:
        match node:
            case ast.ImportFrom(module=module, names=aliases, level=0):
                imported |= {a.asname or a.name: f"{module}.{a.name}" for a in aliases}
            case ast.Import(names=aliases):
                for alias in aliases:
                    yield alias.name
                    top = alias.name.partition(".")[0]
                    imported[alias.asname or top] = alias.name if alias.asname else top
    yield from imported.values()

    def path(node: ast.AST) -> str | None:
        match node:
            case ast.Name(id=name):
                return imported.get(name)
            case ast.Attribute(value=value, attr=name) if owner := path(value):
                return f"{owner}.{name}"
        return None

    for node in nodes:
        match node:
            case ast.Attribute() if name := path(node):
                yield name
            case ast.Call(func=callee, keywords=keywords) if name := path(callee):
                yield from (f"{name}.{keyword.arg}" for keyword in keywords if keyword.arg)
            case ast.MatchClass(cls=cls, kwd_attrs=attributes) if name := path(cls):
                yield from (f"{name}.{attribute}" for attribute in attributes)


def _words(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        match node:
            case ast.Attribute(attr=word) | ast.keyword(arg=str(word)) | ast.Constant(str(word)):
                yield word
