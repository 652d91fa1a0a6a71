"""Schemas as fields, and the values that examples give them."""

import pytest

from reame.errors import RequestError
from reame_gateway.tasks.schema import Schema

ORDER = Schema(
    {
        "$defs": {"size": {"enum": ["Small", "Extra large"]}},
        "properties": {
            "item": {
                "type": "object",
                "properties": {"size": {"$ref": "#/$defs/size"}, "count": {"type": "integer"}},
                "required": ["size"],
            },
            "gift": {"type": "boolean"},
            "note": {"anyOf": [{"type": "string", "minLength": 1}, {"type": "null"}]},
            "tags": {"type": "array", "items": {"oneOf": [{"const": "new"}, {"const": "sale"}]}},
            "code": {"type": "string"},
        },
        "required": ["item", "gift", "note"],
    }
)


def test_values_as_people_type_them_become_valid_ones():
    typed = {"item": {"size": " extra  LARGE", "count": "12"}, "gift": "Yes", "note": ""}
    output = ORDER.output_of(ORDER.values_of(typed | {"tags": ["Sale", "sale"], "code": 7}))
    assert output == {
        "item": {"size": "Extra large", "count": 12},
        "gift": True,
        "note": None,
        "tags": ["sale"],
        "code": "7",
    }


def test_an_optional_field_that_is_blank_is_left_out():
    assert ORDER.output_of(ORDER.values_of({"item": {"count": ""}})) == {"item": {}}


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ({"item": {"size": "Medium"}}, "'item.size' does not fit"),
        ({"item": {"size": ""}}, "'item.size' does not fit"),
        ({"item": "Small"}, "'item' must be an object"),
        ({"colour": "red"}, "'colour' is not one of"),
    ],
)
def test_a_value_that_does_not_fit_is_named(output, words):
    with pytest.raises(ValueError, match=words):
        ORDER.values_of(output)


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"type": "string"}, "must be an object with fields"),
        ({"properties": {"a": {"type": "text"}}}, "is not a JSON Schema"),
        ({"properties": {"a": {"$ref": "#"}}}, "refers to itself"),
        ({"properties": {"a": {"$ref": "other.json"}}}, "not a part of it"),
        ({"properties": {str(n): {} for n in range(65)}}, "64 is the most"),
        ({"properties": {"a.b": {}, "a": {"properties": {"b": {}}}}}, "a dot in its name"),
    ],
)
def test_a_schema_that_no_task_can_have_is_refused(schema, words):
    with pytest.raises(RequestError, match=words):
        Schema(schema)
