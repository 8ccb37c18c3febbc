"""The caller's functions as tools: a schema from the signature, and checked arguments."""

import contextlib
import functools
import inspect
import json
import re
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from inspect import Parameter
from types import SimpleNamespace
from typing import Annotated, Any, Self
from weakref import WeakKeyDictionary

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, create_model
from pydantic.fields import FieldInfo
from pydantic_core import to_json

from ..._interface.tools import ToolOutput, ToolSpec
from ..._schema.decode import Decoder
from ..._schema.rewrite import rewrite
from ..._schema.source import first_sentence, source_of_type
from ..._schema.typed import TypedReader
from ..._schema.wire import is_wrapper
from ..._values.errors import FieldError
from ..._values.images import ToolImage
from ..._values.sizes import MAX_IMAGES
from ..._values.text import sendable
from .docstrings import read_docstring

# Vendors allow 64 characters, and some put "mcp__kit__" in front.
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,53}")
_MAX_CACHED = 1024


@dataclass(frozen=True)
class _Shape:
    """What follows from a signature. It does not hold the function, so that can be collected."""

    spec: ToolSpec
    reader: TypedReader
    parameters: tuple[Parameter, ...]


_shapes: WeakKeyDictionary[Any, dict[tuple[object, ...], _Shape]] = WeakKeyDictionary()


@dataclass(frozen=True)
class FunctionTool:
    function: Callable[..., Any]
    is_async: bool
    _shape: _Shape

    @classmethod
    def of(cls, function: Callable[..., Any]) -> Self:
        layers = [function]
        while isinstance(layers[-1], functools.partial):
            layers.append(layers[-1].func)
        inner = layers[-1]
        is_object = not inspect.isroutine(inner) and not inspect.isclass(inner)
        code = type(inner).__call__ if is_object else getattr(inner, "__func__", inner)
        named = next((layer for layer in layers if hasattr(layer, "__name__")), None)
        name = _snake_case(type(inner).__name__) if named is None else named.__name__
        if not _NAME.fullmatch(name):
            raise FieldError(
                "tools",
                f"{name!r} is not a valid name for a tool. Use a function whose name is at most "
                "54 ASCII letters, digits and underscores, or set its __name__.",
            )
        if inspect.isgeneratorfunction(code) or inspect.isasyncgenfunction(code):
            raise _refusal(name, "is a generator. Return the whole result instead")
        # What a partial fixes is the caller's choice, which the model must not override.
        fixed = {k for one in layers if isinstance(one, functools.partial) for k in one.keywords}
        parameters = _parameters(name, function, fixed)
        docs = [vars(layer).get("__doc__") for layer in layers[:-1]]
        docs += [inspect.getdoc(inner)]
        docs += [code.__doc__] if is_object and inspect.isfunction(code) else []
        doc = "\n\n".join(inspect.cleandoc(text) for text in dict.fromkeys(docs) if text)

        annotated = inspect.unwrap(inner if hasattr(inner, "__wrapped__") else code)
        if len(_shapes) > _MAX_CACHED:  # An annotation or a default can lead back to its function.
            _shapes.clear()
        known = _shapes.setdefault(annotated, {}) if inspect.isfunction(annotated) else {}
        # A shape keeps its parameters alive, so these identities cannot be used again.
        key = (name, doc, *((p.name, p.kind, id(p.annotation), id(p.default)) for p in parameters))
        if key not in known:
            known[key] = _shape_of(name, doc, parameters, _namespace(annotated))
        return cls(function, inspect.iscoroutinefunction(code), known[key])

    @property
    def spec(self) -> ToolSpec:
        return self._shape.spec

    def bind(self, arguments: Mapping[str, Any]) -> Callable[[], Any]:
        """Return the call, ready to run, or raise a `ValueError` that tells the model why not."""
        schema = self.spec.schema
        try:
            exact = Decoder(schema, strict=False, digits_from=0).decode(dict(arguments), schema)
            given = self._shape.reader.read(json.dumps(exact))
        except Exception as error:  # From decoding, or a parameter type's own validator.
            raise ValueError(f"Invalid arguments.\n{error}") from error
        positional, named = [], {}
        for parameter, (field, value) in zip(self._shape.parameters, given, strict=True):
            # Pydantic copies a default, and the function expects its very own.
            own = parameter.default
            if field not in given.model_fields_set and not isinstance(own, FieldInfo):
                value = value if own is Parameter.empty else own
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                named[parameter.name] = value
        return functools.partial(self.function, *positional, **named)


def render_result(value: object) -> ToolOutput:
    """Return a tool's result for the model: a string as it is, anything else as JSON."""
    images: list[ToolImage] = []

    def as_text(part: object) -> str:
        if not isinstance(part, ToolImage):
            return str(part)
        images.append(part)
        return f"[Image {len(images)}]"

    if isinstance(value, str | ToolImage):
        text = value if isinstance(value, str) else as_text(value)
    else:
        try:
            text = to_json(value, fallback=as_text).decode()
        except ValueError:  # A cycle, or bytes that are not text.
            text = repr(value)
    if len(images) > MAX_IMAGES:
        raise ValueError(f"The tool returned more than {MAX_IMAGES} images. Return fewer.")
    return ToolOutput(sendable(text), images=tuple(images))


def _parameters(name: str, function: Callable[..., Any], fixed: set[str]) -> tuple[Parameter, ...]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError) as error:
        raise _refusal(name, f"has no signature ({error}). Wrap it in a typed function") from None
    for parameter in parameters:
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            raise _refusal(name, f"takes {parameter}. Name each parameter, or take a list or dict")
    return tuple(parameter for parameter in parameters if parameter.name not in fixed)


def _namespace(annotated: Any) -> dict[str, Any]:
    """Return the names that an annotation written as a string can use."""
    home = annotated if inspect.isfunction(annotated) else inspect.getmodule(annotated)
    names = dict(home.__globals__ if inspect.isfunction(home) else vars(home) if home else {})
    if inspect.isfunction(home):
        for name, cell in zip(home.__code__.co_freevars, home.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # Not assigned yet.
                names[name] = cell.cell_contents
    return names


def _shape_of(
    name: str, doc: str, parameters: tuple[Parameter, ...], namespace: dict[str, Any]
) -> _Shape:
    description, notes = read_docstring(doc)
    # Numbered fields, because a parameter may be called `schema`, `model_config` or `_private`.
    fields = {
        f"field_{at}": _field(name, parameter, notes.get(parameter.name), namespace)
        for at, parameter in enumerate(parameters)
    }
    try:
        model, schema = _model_and_schema(fields)
    except Exception as error:  # Building a schema runs the types' own hooks.
        culprits = [p.name for p, f in zip(parameters, fields.items(), strict=True) if _fails(*f)]
        raise _refusal(
            name,
            f"has no JSON Schema for {', '.join(culprits) or 'its parameters'} "
            f"({first_sentence(error)}). Use types that pydantic can read from JSON, or fix the "
            "value with functools.partial",
        ) from error
    spec = ToolSpec(name, description or name.replace("_", " "), schema)
    return _Shape(spec, TypedReader(TypeAdapter(model)), parameters)


def _field(name: str, parameter: Parameter, note: str | None, namespace: dict[str, Any]) -> Any:
    written = Any if parameter.annotation is Parameter.empty else parameter.annotation
    try:
        # One at a time: the return type, or a fixed parameter's, may exist for type checkers only.
        holder: Any = SimpleNamespace(__annotations__={"hint": written})
        hint = typing.get_type_hints(holder, namespace, {}, include_extras=True)["hint"]
    except Exception as error:
        raise _refusal(
            name,
            f"has an annotation on {parameter.name} that cannot be resolved ({error}). Import or "
            "define the type at the top of its module",
        ) from None
    hint, *extras = typing.get_args(hint) if typing.get_origin(hint) is Annotated else (hint,)
    if note := next((extra for extra in extras if isinstance(extra, str)), note):
        extras.insert(0, Field(description=note))
    if isinstance(parameter.default, FieldInfo):
        extras.append(parameter.default)
    elif parameter.default is not Parameter.empty:
        own = parameter.default
        plain = isinstance(own, str | int | float | list | tuple | dict | Enum | None)
        extras.append(Field(default=own) if plain else Field(default_factory=lambda: own))
    return Annotated[(hint, *extras, Field(alias=parameter.name))]


def _model_and_schema(fields: dict[str, Any]) -> tuple[type[BaseModel], dict[str, Any]]:
    model = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
    schema = rewrite(source_of_type(TypeAdapter(model)), strict=False)
    if is_wrapper(schema):
        raise ValueError("a parameter's name must be at most 64 ASCII characters")
    return model, schema


def _fails(field: str, annotation: Any) -> bool:
    try:
        _model_and_schema({field: annotation})
    except Exception:
        return True
    return False


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def _refusal(name: str, reason: str) -> FieldError:
    return FieldError("tools", f"{name} {reason}.")
