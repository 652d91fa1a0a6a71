"""What a schema's grammar allows. Pydantic and a validator judge what is written under it."""

import datetime
import enum
import itertools
import json
import pathlib
import re
from typing import Annotated, Any, Literal

import jsonschema_rs
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reame.errors import RequestError
from tests.support.grammars import allows, allows_text, loosened, written

STRING, INTEGER = {"type": "string"}, {"type": "integer"}


class Colour(enum.Enum):
    red, green, blue = "red", "green", "blue"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: int = pydantic.Field(ge=0, le=9)


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    puppies: list["Dog"] = []


def pattern(source, **rules):
    return {"type": "string", "pattern": source, **rules}


def an_object(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


@pytest.mark.parametrize(
    "kind",
    [
        *(set[str], set[Colour], tuple[int, str], dict[Colour, int], dict[str, float], Any),
        *(pydantic.UUID4, pathlib.Path, bytes, pydantic.Base64Bytes, pydantic.SecretStr),
        *(datetime.date, datetime.datetime, datetime.time, pydantic.IPvAnyAddress),
        *(pydantic.PositiveFloat, Literal[1, "a", None]),
        Annotated[float, pydantic.Field(gt=0, lt=1)],
        Annotated[int, pydantic.Field(multiple_of=5, gt=0)],
        Annotated[Cat | Dog, pydantic.Field(discriminator="kind")],
    ],
    ids=str,
)
def test_pydantic_reads_whatever_is_written_under_its_schema(kind):
    model = pydantic.create_model("Row", value=(kind, ...))
    schema = model.model_json_schema()
    assert not loosened(schema)
    for seed in range(4):
        model.model_validate_json(written(schema, seed, max_tokens=90))


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (
            pattern(r"^(?!\.)(?!.*\.\.)[\w.]+@[a-z.]+$", format="email"),
            ["a.b@c.de"],
            [".a@c.de", "a..b@c.de", "a@b"],
        ),
        (pattern(r"^(?=.*[A-Z])(?=.*\d).{4,}$"), ["abC1", 'A"1\\'], ["abc1", "abCd", "A1"]),
        (pattern(r"\b[A-Z]{3}\b"), ["ABC"], ["ABCD", "xABC"]),
        (pattern(r"^[\w-.[]+\Z"), ["a-b.["], ["a b"]),
        (pattern(r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"), ["-1.5", ".5"], ["", "-", "+."]),
        (pattern("(?i)^(?!b)[a-c]+$"), ["aB"], ["Ba", "ad"]),
        (pattern("(^|-)a(-|$)"), ["a", "-a-"], ["ba"]),
        (pattern("(^a|b$)"), ["ax", "xb"], ["xa", "bx"]),
        (pattern("^{(?<id>x+)}$"), ["{xx}"], ["xx"]),
        ({"format": "date"}, ["2024-02-29", "2000-02-29"], ["2023-02-29", "1900-02-29", 5]),
        ({"format": "time"}, ["07:00:00.123456Z"], [f"07:00:00.{'0' * 10}Z"]),
        ({"format": "uri"}, ["https://a.example:8080/b?c=d#e", "urn:x:1", "file:///a"], ["a b"]),
        ({"type": "integer", "minimum": -(2**63), "maximum": 2**63 - 1}, [2**63 - 1], [2**63]),
        ({"type": "number", "maximum": 1.7976931348623157e308}, [-0.5, 6.02e23], [10**20]),
        ({"type": "integer", "minimum": 3, "exclusiveMinimum": True}, [4], [3]),
        ({"type": "number", "minimum": 1e30}, [1e30], [5]),
        ({"items": {"enum": ["a", "b"]}}, [["a"] * 32], [["a"] * 33]),
        ({"items": {"enum": ["a", "b"]}, "maxItems": 40}, [["a"] * 40], [["a"] * 41]),
        (
            {"items": {"enum": ["a", "b", "c"]}, "uniqueItems": True, "minItems": 2},
            [["c", "a"], ["b", "c", "a"]],
            [["a"], ["a", "a"], ["a", "b", "a"]],
        ),
        (
            {"items": [STRING, INTEGER], "additionalItems": False},
            [[], ["a", 1]],
            [["a", 1, 2], [1]],
        ),
        ({"type": "array", "maxItems": 2**31 - 1}, [[1, [2]]], [{}]),
        (an_object(a=STRING, b=INTEGER), [{}, {"b": 1}, {"a": "", "b": 1}], [{"c": 1}]),
        (an_object(a=STRING) | {"additionalProperties": True}, [{"a": "", "c": 1}], [{"a": 1}]),
        ({"properties": {"a": STRING}, "required": ["a", "b"]}, [{"a": "", "b": 1}], ["a"]),
        (
            an_object(a=STRING, b=STRING) | {"minProperties": 1, "maxProperties": 1},
            [{"b": ""}],
            [{}],
        ),
        (
            {"allOf": [an_object("a", a=STRING), an_object("b", b=INTEGER)]},
            [{"a": "", "b": 1}],
            [{"a": ""}, {"a": "", "b": 1, "c": 1}],
        ),
        (
            {"propertyNames": pattern("^[a-z]+$"), "additionalProperties": INTEGER},
            [{"ab": 1, "c": 2}],
            [{"A": 1}, {"a": ""}],
        ),
        (
            {"properties": {"x1": STRING}, "patternProperties": {"^x": {"maxLength": 1}}},
            [{"x1": "a", "x2": "b"}],
            [{"x1": "ab"}, {"x2": "ab"}, {"y": "a"}],
        ),
        ({"anyOf": [{"not": {}}, STRING]}, ["a"], [1]),
        ({"enum": [{"a": [1]}, "ab", "abc", 3], "maxLength": 2}, [{"a": [1]}, "ab", 3], ["abc"]),
        ({"$id": "Node", "type": "array", "items": {"$ref": "Node"}}, [[[], [[]]]], [[1]]),
        (an_object(a=False, pattern=STRING), [{"pattern": "("}], [{"a": 1}]),
    ],
)
def test_a_keyword_is_enforced_and_no_more(schema, valid, invalid):
    assert not loosened(schema)
    assert [value for value in valid if not allows(schema, value)] == []
    assert [value for value in invalid if allows(schema, value)] == []


BOUNDS = st.decimals(-1200, 1200, places=2).map(float)


@settings(max_examples=40)
@given(st.lists(BOUNDS, min_size=2, max_size=2, unique=True).map(sorted), st.booleans(), BOUNDS)
def test_a_number_is_allowed_if_and_only_if_it_is_within_its_bounds(bounds, exclusive, other):
    keywords = ("exclusiveMinimum", "exclusiveMaximum") if exclusive else ("minimum", "maximum")
    schema = {"type": "number", **dict(zip(keywords, bounds, strict=True))}
    for centre, step in itertools.product([*bounds, other, 0], [-1, -0.001, 0, 0.001, 1]):
        for number in (round(centre + step, 3) + 0.0, round(centre + step)):
            assert allows(schema, number) == jsonschema_rs.is_valid(schema, number), number


@pytest.mark.parametrize("rules", [{}, {"minimum": 0, "maximum": 1}, {"multipleOf": 0.25}])
def test_a_number_cannot_go_on_for_ever(rules):
    assert allows_text({"type": "number", **rules}, "0.50")
    assert not allows_text({"type": "number", **rules}, "0.5" + "0" * 15)


@pytest.mark.parametrize(
    ("keyword", "schema", "valid", "invalid"),
    [
        ("pattern", pattern(r"^(a|b)\1$", maxLength=2), "aa", "aaa"),
        ("pattern", pattern(r"^\d(?!0)\d$"), "11", "ab"),
        ("pattern", pattern("(", format="date"), "2024-01-31", "x"),
        ("format", {"type": "string", "format": "colour", "minLength": 3}, "red", "r"),
        ("format", pattern(r"^\d\d:\d\d$", format="time"), "07:30", "25:00"),
        ("contains", {"items": INTEGER, "contains": {"const": 1}}, [1], ["a"]),
        ("uniqueItems", {"items": an_object(a=INTEGER), "uniqueItems": True}, [{"a": 1}], [1]),
        ("oneOf", {"oneOf": [INTEGER, {"type": "number", "minimum": 2}]}, 2.5, "a"),
        ("not", {"type": "string", "not": {"const": "a"}}, "b", 1),
        ("if", INTEGER | {"if": {"minimum": 5}, "then": {"multipleOf": 5}}, 10, 0.5),
        ("dependentRequired", an_object(a=STRING) | {"dependentRequired": {}}, {}, {"b": 1}),
    ],
)
def test_only_the_keyword_that_cannot_be_enforced_is_loosened(keyword, schema, valid, invalid):
    whole = an_object(["value", "age"], value=schema, age={**INTEGER, "maximum": 99})
    assert loosened(whole) == [keyword]
    assert allows(whole, {"value": valid, "age": 99})
    assert not allows(whole, {"value": valid, "age": 100})
    assert not allows(whole, {"value": invalid, "age": 99})


def test_an_object_may_have_as_many_optional_properties_as_the_limit_says():
    def optional(count):
        return an_object(**{f"key{number}": INTEGER for number in range(count)})

    schema = optional(2000)
    assert all(jsonschema_rs.is_valid(schema, json.loads(written(schema, n, 60))) for n in range(3))
    assert allows(schema, {"key0": 1, "key1": 1, "key1999": 2})
    with pytest.raises(RequestError, match="2,001 optional properties, and 2,000 is the most"):
        allows(optional(2001), {})


def test_long_chains_of_references_do_not_overflow_the_compilers_stack():
    chain = {str(n): an_object(a={"$ref": f"#/$defs/{n + 1}"}) for n in range(1500)}
    assert allows({"$ref": "#/$defs/0", "$defs": chain | {"1500": {}}}, {"a": {"a": {}}})
    with pytest.raises(RequestError, match="contains itself has too many properties or levels"):
        allows({"$ref": "#/$defs/0", "$defs": chain | {"1500": {"$ref": "#"}}}, {})


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"$ref": "#"}, "it refers to itself, and never says what the value is"),
        (an_object("a", a={"$ref": "#"}), "must contain itself"),
        (an_object("a", a={"type": "text"}), "at #/properties/a, 'text' is not a type"),
        (an_object("a", a=STRING | {"minLength": 2, "maxLength": 1}), "`minLength` is more than"),
        (an_object(a={"enum": "red"}), "`enum` must be a list"),
        (an_object(a="string"), "'string' stands where a schema should"),
        ({"$ref": "https://example.com/a.json"}, "not a part of the schema"),
        ({"allOf": [{"anyOf": [STRING, INTEGER]}] * 13}, "more than 5,000 alternatives"),
    ],
)
def test_a_schema_that_no_answer_can_follow_is_refused_in_its_own_terms(schema, words):
    with pytest.raises(RequestError, match=re.escape(words)):
        allows(schema, None)
