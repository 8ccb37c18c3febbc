from __future__ import annotations

import functools
import gc
import socket
import weakref
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import pytest
from pydantic import Field

from agent_runtime_kit import ToolImage
from agent_runtime_kit._core.tools.functions import FunctionTool, render_result
from agent_runtime_kit._values.errors import FieldError
from agent_runtime_kit.adapter import ToolOutput

if TYPE_CHECKING:
    from sqlite3 import Connection


@dataclass
class Span:
    start: int
    day: date | None = None


def call(function, **arguments):
    return FunctionTool.of(function).bind(arguments)()


def echo(n: int) -> int:
    return n


@pytest.mark.parametrize(
    "notes",
    [
        "Args:\n    city (str): Where: the\n        town.\n\n    days: How long.",
        "Parameters\n----------\ncity : str\n    Where: the\n    town.\ndays\n    How long.",
        ":param str city: Where: the\n    town.\n:param days: How long.\n:type days: int",
    ],
)
def test_the_spec_comes_from_signature_and_docstring(notes):
    def forecast(city: str, days: int = 3): ...

    forecast.__doc__ = f"Tell the weather.\n\n{notes}"
    spec = FunctionTool.of(forecast).spec
    assert (spec.name, spec.description) == ("forecast", "Tell the weather.")
    assert spec.schema == {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "Where: the town."},
            "days": {"type": "integer", "description": "How long.\nDefault: 3"},
        },
        "required": ["city"],
        "additionalProperties": False,
    }


def test_arguments_are_converted_and_nothing_runs_until_called():
    seen = []

    def plan(first: Path, /, spans: list[Span], *, schema: tuple[int, str] = (0, ""), _x=None):
        seen.append((first, spans, schema, _x))

    arguments = {"first": "a", "spans": [{"start": 1.0, "day": "2030-01-02"}], "_x": 2.5}
    ready = FunctionTool.of(plan).bind(arguments)
    assert seen == []
    ready()
    assert seen == [(Path("a"), [Span(1, date(2030, 1, 2))], (0, ""), 2.5)]


@pytest.mark.parametrize(("sent", "got"), [(3.0, 3), (str(2**70 + 1), 2**70 + 1), ("-4", -4)])
def test_integers_are_exact(sent, got):
    assert repr(call(echo, n=sent)) == repr(got)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n": float(2**53)}, r"\$\.n: .*as a string"),
        ({"n": 1.5}, r"\$\.n: .*integer"),
        ({"n": float("nan")}, "finite"),
        ({}, r"\$\.n: Field required"),
        ({"n": 1, "m": 2}, r"\$\.m: "),
    ],
)
def test_bad_arguments_get_a_message_for_the_model(arguments, message):
    with pytest.raises(ValueError, match=message):
        FunctionTool.of(echo).bind(arguments)


def test_annotations_describe_and_constrain():
    def page(size: Annotated[int, "Rows"], start: int = Field(1, ge=1, description="First")):
        return size, start

    properties = FunctionTool.of(page).spec.schema["properties"]
    assert properties["size"]["description"] == "Rows"
    assert properties["start"]["description"].startswith("First")
    assert call(page, size=2) == (2, 1)
    with pytest.raises(ValueError, match="greater than or equal to 1"):
        call(page, size=2, start=0)


def test_a_default_is_the_functions_own_object():
    unset, log = object(), []

    def note(text: str = unset, into: list[str] = log, limit: float = float("inf")):
        return text is unset and into is log

    assert call(note)


def test_what_a_partial_fixes_is_hidden_from_the_model():
    async def query(database: Connection, text: str, tenant: str) -> Connection:
        """Look it up."""

    tool = FunctionTool.of(functools.partial(query, object(), tenant="acme"))
    assert (tool.spec.name, tool.spec.description, tool.is_async) == ("query", "Look it up.", True)
    assert list(tool.spec.schema["properties"]) == ["text"]
    with pytest.raises(ValueError, match="tenant"):
        tool.bind({"text": "x", "tenant": "other"})


def test_methods_callable_objects_and_decorated_functions_work():
    class AddTo:
        """Add a number."""

        def __init__(self, base):
            self.base = base

        def plus(self, span: Span):
            return self.base + span.start

        async def __call__(self, span: Span): ...

    assert [call(AddTo(base).plus, span={"start": 1}) for base in (1, 5)] == [2, 6]
    tool = FunctionTool.of(AddTo(1))
    assert (tool.spec.name, tool.spec.description) == ("add_to", "Add a number.")
    assert tool.is_async
    assert call(functools.cache(echo), n=2) == 2


def test_the_cache_keeps_no_closure_alive():
    def make():
        held = Span(1)

        def read(n: int):
            return held

        assert FunctionTool.of(read).spec is FunctionTool.of(read).spec
        return weakref.ref(held)

    held = make()
    gc.collect()
    assert held() is None


def many(*names: str): ...
def opaque(text: str, peer: socket.socket): ...
def unresolved(database: Connection): ...
def stream():
    yield


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: 1, "'<lambda>' is not a valid name"),
        (many, r"many takes \*names"),
        (opaque, "opaque has no JSON Schema for peer "),
        (unresolved, "annotation on database"),
        (stream, "generator"),
    ],
)
def test_a_signature_that_cannot_work_is_refused(function, message):
    with pytest.raises(FieldError, match=f"tools: .*{message}"):
        FunctionTool.of(function)


def test_any_result_becomes_text():
    cycle = []
    cycle.append(cycle)
    values = ["é", None, 2**70, Span(1), {"p": Path("a")}, b"\xff", "\udcff", cycle]
    assert [render_result(value).text for value in values] == [
        "é",
        "null",
        str(2**70),
        '{"start":1,"day":null}',
        '{"p":"a"}',
        r"b'\xff'",
        r"\udcff",
        "[[...]]",
    ]


def test_images_are_found_anywhere_in_a_result(tmp_path):
    (tmp_path / "shot").write_bytes(b"\xff\xd8\xff...")
    first, second = ToolImage(b"\x89PNG\r\n\x1a\n..."), ToolImage.from_file(tmp_path / "shot")
    assert render_result(first) == ToolOutput("[Image 1]", images=(first,))
    both = render_result({"before": first, "after": ["now", second]})
    assert both.text == '{"before":"[Image 1]","after":["now","[Image 2]"]}'
    assert [image.media_type for image in both.images] == ["image/png", "image/jpeg"]


@pytest.mark.parametrize(
    ("data", "way_out"),
    [("shot.png", "from_file"), (b"GIF89a", "Convert"), (b"\xff\xd8\xff" * 2_000_000, "Scale")],
    ids=["a path", "a GIF", "too large"],
)
def test_an_unusable_image_is_refused_with_the_way_out(data, way_out):
    with pytest.raises((TypeError, ValueError), match=way_out):
        ToolImage(data)
