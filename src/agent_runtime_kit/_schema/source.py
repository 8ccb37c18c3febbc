"""The caller's own schema, ready to be rewritten."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, JsonSchemaWarningKind
from pydantic_core.core_schema import StringSchema

from .pattern_syntax import with_pythons_meaning
from .wire import DEFS, Schema

Node = Schema | bool


class UnusableSchema(ValueError):
    """A schema that cannot be put on the wire. The message ends with the way out."""


@dataclass(frozen=True)
class Source:
    root: Schema
    follow: Callable[[Schema], Node]
    """Return the target of a node's `$ref`."""
    fills_defaults: bool = False
    """The validator puts in a missing field's default."""
    conditional: bool = False
    """Some rule may call for a property that its object does not declare."""


class _QuietSchema(GenerateJsonSchema):
    ignored_warning_kinds: set[JsonSchemaWarningKind] = {  # noqa: RUF012
        "skipped-choice",
        "skipped-discriminator",
        "non-serializable-default",
    }


class _StandInSchema(_QuietSchema):
    def str_schema(self, schema: StringSchema) -> JsonSchemaValue:
        made = super().str_schema(schema)
        if "pattern" in schema:
            made["pattern"] = with_pythons_meaning(schema["pattern"])
        return made


def stand_in_for(adapter: TypeAdapter[Any]) -> dict[str, Any]:
    r"""Return an `output_schema` to check in a type's place. To pydantic, \w is not only ASCII."""
    return adapter.json_schema(schema_generator=_StandInSchema)


def source_of_type(adapter: TypeAdapter[Any]) -> Source:
    root = adapter.json_schema(schema_generator=_QuietSchema)
    return Source(
        root, lambda node: root["$defs"][node["$ref"].removeprefix(DEFS)], fills_defaults=True
    )


def first_sentence(error: Exception) -> str:
    """Pydantic goes on with advice on settings that the caller does not hold here."""
    return str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
