"""Several answers, several prompts and tool calls, through the real `openai` package."""

import json

import jsonschema_rs
import pytest

from tests.support.servers import chat_body

WEATHER = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 20}, "unit": {"enum": ["c", "f"]}},
    "required": ["city", "unit"],
}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "parameters": WEATHER}},
    {"type": "function", "function": {"name": "clock", "description": "Tells the time."}},
]
NAMED = {"type": "function", "function": {"name": "weather"}}
SUBSET = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [NAMED]}}
FRESH = {"Cache-Control": "no-cache"}
# The `openai` package warns whenever /v1/completions is used.
legacy_completions = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")


def test_n_gives_that_many_answers_the_same_streamed_or_stored(api):
    body = chat_body("Invent a word.", model="reame", n=3, temperature=1.5, seed=4)
    whole = api.openai.chat.completions.create(**body)
    texts = [choice.message.content for choice in whole.choices]
    assert [choice.index for choice in whole.choices] == [0, 1, 2] and len(set(texts)) == 3
    for headers in ({}, FRESH):
        with api.openai.chat.completions.stream(**body, extra_headers=headers) as stream:
            deltas = [event.chunk.choices[0] for event in stream if event.type == "chunk"]
        for index, text in enumerate(texts):
            own = [each for each in deltas if each.index == index]
            assert own[0].delta.role == "assistant" and own[-1].finish_reason
            assert headers or "".join(each.delta.content or "" for each in own) == text


def test_best_of_reports_its_vote(api):
    form = {"type": "choice", "choices": ["Paris", "Zzyzx"]}
    fields = {"best_of": 3, "response_format": form}
    reply = api.chat("The capital of France?", **fields)
    assert reply.text == "Paris" and len(reply.json["choices"]) == 1
    assert reply.json["conclave"] in ({"votes": votes, "candidates": 3} for votes in (2, 3))
    again = api.chat("The capital of France?", **fields, stream=True)
    assert again.headers["X-Reame-Cache"] == "hit"
    assert again.events[-2]["conclave"] == reply.json["conclave"]
    assert "conclave" not in api.chat("The capital of France?").json


@legacy_completions
@pytest.mark.parametrize("stream", [False, True])
def test_a_list_of_prompts_is_numbered_prompt_by_prompt(api, stream):
    prompts = ["One, two, three,", "Monday, Tuesday,"]
    reply = api.openai.completions.create(
        model="reame", prompt=prompts, n=2, temperature=0, max_tokens=1, echo=True, stream=stream
    )
    texts = [""] * 4
    for choice in (c for chunk in (reply if stream else [reply]) for c in chunk.choices):
        texts[choice.index] += choice.text
    assert texts == ["One, two, three, four"] * 2 + ["Monday, Tuesday, Wednesday"] * 2


def test_a_list_with_an_overlong_prompt_is_refused_before_its_stream_starts(api):
    assert api.send("/v1/completions", {"prompt": ["a", "b " * 9000], "stream": True}).status == 400


@pytest.mark.parametrize(("strict", "status"), [(False, 200), (True, 400)])
def test_only_a_strict_tool_is_refused_for_what_no_grammar_can_express(api, strict, status):
    fields = {
        "pattern": {"type": "string", "pattern": r"^(\w)\1$"},
        "size": {"type": "number", "maximum": 1.7976931348623157e308},
    }
    function = {"name": "find", "parameters": {"properties": fields}, "strict": strict}
    tools = [{"type": "function", "function": function}]
    assert api.chat("Find it", tools=tools, max_tokens=1).status == status


@pytest.mark.parametrize("address", ["http://json-schema.org/draft-07/schema#", "schema.json"])
def test_a_schema_may_name_any_draft(api, address):
    form = {"type": "json_schema", "json_schema": {"schema": {"$schema": address, "const": 7}}}
    assert api.chat("Seven?", response_format=form).text == "7"


@legacy_completions
def test_token_ids_are_read_as_they_are(api):
    def complete(prompt):
        return api.openai.completions.create(
            model="reame", prompt=prompt, temperature=0, max_tokens=3
        )

    ids = [504, 3575, 282, 4649, 314]
    assert complete(ids).choices[0].text == complete("The capital of France is").choices[0].text
    assert complete([ids, ids[:2]]).usage.prompt_tokens == 7


@pytest.mark.parametrize("choice", [NAMED, "required", SUBSET])
def test_a_demanded_call_is_valid_and_its_result_can_be_sent_back(api, choice):
    body = chat_body("Weather in Rome?", model="reame", max_tokens=90, tools=TOOLS)
    reply = api.openai.chat.completions.create(
        **body, tool_choice=choice, parallel_tool_calls=False
    )
    message = reply.choices[0].message
    (call,) = message.tool_calls
    assert (reply.choices[0].finish_reason, message.content) == ("tool_calls", None)
    schema = {"weather": WEATHER, "clock": {"maxProperties": 0}}[call.function.name]
    jsonschema_rs.validate(schema, json.loads(call.function.arguments))
    body["messages"] += [message, {"role": "tool", "tool_call_id": call.id, "content": "21 C"}]
    after = api.openai.chat.completions.create(**body | {"max_tokens": 5}, tool_choice="none")
    assert after.choices[0].message.content and not after.choices[0].message.tool_calls


def test_a_streamed_call_has_an_index_on_every_delta_and_its_id_and_name_once(api):
    fields = {"tools": TOOLS, "tool_choice": NAMED, "max_tokens": 90}
    events = api.chat("Weather in Oslo?", stream=True, **fields).events[:-1]
    first, *rest = [c for e in events for c in e["choices"][0]["delta"].get("tool_calls", ())]
    assert (first["index"], first["type"], first["function"]["name"]) == (0, "function", "weather")
    assert first["id"].startswith("call_") and len(first["id"]) <= 40 and rest
    assert all(set(each) == {"index", "function"} for each in rest)
    assert all(set(each["function"]) == {"arguments"} for each in rest)
    arguments = "".join(each["function"]["arguments"] for each in (first, *rest))
    stored = api.chat("Weather in Oslo?", **fields).json["choices"][0]["message"]
    assert stored["tool_calls"][0]["function"]["arguments"] == arguments
    assert events[-1]["choices"][0]["finish_reason"] == "tool_calls"
