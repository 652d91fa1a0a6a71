"""Schemas as libraries and other servers' clients send them, on the real model."""

import json

import jsonschema_rs
import pytest

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
YES_OR_NO = 'root ::= "yes" | "no"'


def row(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def formatted(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}


@pytest.mark.parametrize(
    ("question", "value"),
    [
        ("What is the boiling point of water?", {"type": "number"}),
        ("How likely is rain in April?", {"type": "number", "minimum": 0, "maximum": 1}),
        ("When does a bakery open?", {"type": "string", "format": "time"}),
        ("Which colours has a traffic light?", {"items": {"enum": ["red", "amber", "green"]}}),
    ],
)
def test_a_small_model_ends_its_answer_by_itself(api, question, value):
    reply = api.chat(question, max_tokens=200, show_schema=False, **formatted(row(value=value)))
    assert reply.json["choices"][0]["finish_reason"] == "stop"
    assert jsonschema_rs.is_valid(row(value=value), json.loads(reply.text), validate_formats=True)


@pytest.mark.parametrize(
    "fields",
    [
        {"guided_json": CITY},
        {"guided_json": json.dumps(CITY), "response_format": {"type": "json_object"}},
        {"structured_outputs": {"json": CITY}},
        {"json_schema": CITY, "grammar": ""},
        {"response_format": {"type": "json_object", "schema": CITY}},
    ],
)
def test_another_servers_way_to_ask_for_a_schema(api, fields):
    assert json.loads(api.chat("Name a city.", max_tokens=20, **fields).text).keys() == {"city"}


@pytest.mark.parametrize(
    "fields",
    [
        {"guided_choice": ["yes", "no"]},
        {"guided_regex": "yes|no"},
        {"structured_outputs": {"choice": ["yes", "no"]}},
        {"grammar": YES_OR_NO},
        {"guided_grammar": 'start: "yes" | "no"'},
    ],
)
def test_another_servers_way_to_ask_for_a_text(api, fields):
    assert api.chat("Tell me about water.", **fields).text in ("yes", "no")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"guided_json": CITY, "guided_regex": "a"}, "`guided_json` and `guided_regex`"),
        ({"guided_json": "{"}, "`guided_json` must be a JSON Schema"),
        ({"grammar": "root ::= missing"}, "The grammar cannot be compiled"),
        ({"structured_outputs": {"structural_tag": "{}"}}, "`structural_tag`"),
    ],
)
def test_a_form_that_cannot_be_honoured_is_refused(api, fields, words):
    reply = api.chat("Hi", **fields)
    assert reply.status == 400 and words in reply.json["error"]["message"]


def test_the_header_names_what_was_loosened_in_streams_stored_answers_and_tools(api):
    schema = row(code={"type": "string", "pattern": r"^(a|b)\1$", "format": "colour"})
    schema["dependentRequired"] = {"code": []}
    tool = {"type": "function", "function": {"name": "check", "parameters": schema}}
    replies = [
        api.chat("A code?", **formatted(schema)),
        api.chat("A code?", stream=True, **formatted(schema)),
        api.chat("A code?", tools=[tool], max_tokens=1),
    ]
    assert replies[1].headers["X-Reame-Cache"] == "hit"
    assert {reply.headers["X-Reame-Loosened"] for reply in replies} == {
        "dependentRequired, pattern"
    }
    assert "X-Reame-Loosened" not in api.chat("A code?", **formatted(CITY)).headers


def test_hiding_the_schema_is_another_request(api):
    shown = api.chat("A port?", "Be brief.", guided_json=CITY)
    hidden = api.chat("A port?", "Be brief.", guided_json=CITY, show_schema=False)
    assert hidden.headers["X-Reame-Cache"] == "miss"
    assert hidden.json["usage"]["prompt_tokens"] < shown.json["usage"]["prompt_tokens"]


def test_the_description_beside_a_schema_is_read_too(api):
    plain, described = formatted(CITY), formatted(CITY)
    described["response_format"]["json_schema"]["description"] = "A town by the sea"
    counts = [api.chat("Where?", **it).json["usage"]["prompt_tokens"] for it in (plain, described)]
    assert counts[1] >= counts[0] + 5


def test_a_streamed_story_is_closed_at_the_limit_and_says_so(api):
    schema = row(story={"type": "string", "minLength": 40}, words={"type": "integer"})
    example = json.dumps({"story": "Once upon a time, " * 12, "words": 48})
    body = {"prompt": f"{example}\n" * 3, "temperature": 0, "max_tokens": 30, "stream": True}
    events = api.send("/v1/completions", body | formatted(schema)).events
    choices = [event["choices"][0] for event in events[:-1]]
    text = "".join(choice["text"] for choice in choices)
    assert json.loads(text)["story"].startswith("Once upon a time, Once upon a time, Once")
    assert choices[-1]["finish_reason"] == "length"


@pytest.mark.parametrize("max_tokens", range(9, 13))
def test_json_is_closed_in_the_middle_of_a_character(api, max_tokens):
    body = {"prompt": '{"city": "🌧🌧🌧🌧🌧🌧🌧"}\n' * 4, "temperature": 0, "guided_json": CITY}
    text = api.send("/v1/completions", body | {"max_tokens": max_tokens}).text
    assert json.loads(text)["city"].startswith("🌧") and "\ufffd" not in text


def test_a_sessions_snapshot_holds_the_schema_that_its_turns_read(api):
    session = api.send("/v1/sessions", {}).json["id"]
    turn = api.chat("Name a capital.", max_tokens=20, session_id=session, guided_json=CITY)
    saved = api.send(f"/v1/sessions/{session}/save", {}).json["usage"]
    assert saved["prompt_tokens_details"]["cached_tokens"] >= turn.json["usage"]["prompt_tokens"]
