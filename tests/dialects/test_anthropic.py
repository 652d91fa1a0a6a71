"""Anthropic's Messages API through its own client, which is made to check every reply's shape."""

import anthropic
import pydantic
import pytest

from reame.errors import Problem
from reame_gateway.api.anthropic.replies import error_body
from tests.support.stand_in import ANSWER, KEY, MODEL, PLACE_SCHEMA, THOUGHT, turns

WEATHER = {"name": "weather", "description": "The weather.", "input_schema": PLACE_SCHEMA}
THINKING = {"type": "enabled", "budget_tokens": 1024}


class Place(pydantic.BaseModel):
    city: str


def connect(gateway, key=KEY):
    options = {"max_retries": 0, "_strict_response_validation": True}
    return anthropic.Anthropic(base_url=gateway.url, api_key=key, **options)


@pytest.fixture(scope="module")
def messages(gateway):
    return connect(gateway).messages


def asking(content, **fields):
    question = [{"role": "user", "content": content}]
    return {"model": "reame", "max_tokens": 2000, "messages": question, **fields}


def test_a_message_has_its_text_and_the_caches_usage(messages, gateway):
    system = [
        {"type": "text", "text": "x-anthropic-billing-header: cch=1f2e3;"},
        {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}},
    ]
    notes = {"type": "text", "media_type": "text/plain", "data": "No rain."}
    content = [
        {"type": "document", "title": "Notes", "source": notes},
        {"type": "text", "text": "?"},
    ]
    message = messages.create(**asking(content, system=system))
    assert [(block.type, block.text) for block in message.content] == [("text", ANSWER)]
    assert (message.model, message.stop_reason) == (MODEL, "end_turn")
    usage = message.usage
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (10, 20, 9)
    assert turns(gateway.worker.jobs[-1]) == [
        ("system", "Be brief."),
        ("user", "Notes\nNo rain.\n?"),
    ]


def test_a_stream_adds_up_to_the_whole_message(messages):
    request = asking("Weather?", thinking=THINKING)
    block = ["content_block_start", "content_block_delta", "content_block_delta"]
    assert [event.type for event in messages.create(**request, stream=True)] == [
        "message_start",
        *[*block, "content_block_delta", "content_block_stop"],
        *[*block, "content_block_stop"],
        *["message_delta", "message_stop"],
    ]
    with messages.stream(**request) as stream:
        streamed = stream.get_final_message()
    whole = messages.create(**request)
    assert whole.content[0].thinking == THOUGHT
    assert streamed.to_dict(exclude_none=True) == whole.to_dict(exclude_none=True) | {
        "id": streamed.id
    }


def test_thinking_a_tool_call_and_its_result_reach_the_model(messages, gateway):
    request = asking("Weather?", tools=[WEATHER], thinking=THINKING)
    with messages.stream(**request) as stream:
        first = stream.get_final_message()
    call = first.content[-1]
    assert (first.stop_reason, call.name, call.input) == ("tool_use", "weather", {"city": "Rome"})
    result = {"type": "tool_result", "tool_use_id": call.id, "is_error": True}
    result["content"] = [{"type": "text", "text": "no sensor"}]
    request["messages"] += [
        {"role": "assistant", "content": first.content},
        {"role": "user", "content": [result, {"type": "text", "text": "Try again."}]},
    ]
    messages.create(**request)
    _, assistant, tool, user = gateway.worker.jobs[-1].prompt.messages
    assert (assistant.reasoning, assistant.tool_calls[0].arguments) == (THOUGHT, call.input)
    assert (tool.role, tool.content, tool.tool_call_id) == ("tool", "Error: no sensor", call.id)
    assert (user.role, user.content) == ("user", "Try again.")


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"type": "any", "disable_parallel_tool_use": True}, (True, (), False)),
        ({"type": "tool", "name": "weather"}, (True, ("weather",), False)),
        ({"type": "auto"}, (False, (), True)),
        ({"type": "none"}, None),
    ],
)
def test_each_tool_choice(messages, gateway, choice, expected):
    messages.create(**asking("Hi", tools=[WEATHER], tool_choice=choice))
    box = gateway.worker.jobs[-1].prompt.toolbox
    assert (box and (box.required, box.only, box.several)) == expected


def test_structured_output_is_parsed(messages):
    assert messages.parse(**asking("Where?"), output_format=Place).parsed_output.city == "Rome"


def test_a_call_that_is_cut_short_has_no_input(messages):
    message = messages.create(**asking("run on", tools=[WEATHER]))
    assert (message.stop_reason, message.content[0].input) == ("max_tokens", {})


def test_the_models_are_listed(gateway):
    models = connect(gateway).models
    assert [model.id for model in models.list()] == [MODEL]
    assert models.retrieve(MODEL).max_input_tokens == 4096


def test_a_stream_that_breaks_raises(messages):
    with pytest.raises(anthropic.APIStatusError, match="It broke off") as raised:
        list(messages.create(**asking("break off"), stream=True))
    assert raised.value.body["error"]["type"] == "api_error"


def test_errors_have_anthropics_shape(messages, gateway):
    def error_of(call, *arguments, **fields):
        with pytest.raises(anthropic.APIStatusError) as raised:
            call(*arguments, **fields)
        assert raised.value.body["type"] == "error" and raised.value.body["error"]["message"]
        return raised.value.status_code, raised.value.body["error"]["type"]

    stranger = connect(gateway, "wrong").messages
    assert error_of(stranger.create, **asking("Hi")) == (401, "authentication_error")
    assert error_of(messages.create, **asking("Hi", model="claude")) == (404, "not_found_error")
    assert error_of(messages.batches.list) == (404, "not_found_error")
    assert error_of(messages.create, **asking("overload")) == (503, "overloaded_error")
    assert error_body(Problem(429, "slow_down", "Wait."))["error"]["type"] == "rate_limit_error"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (asking("Hi", max_tokens=None), "max_tokens"),
        (asking([{"type": "image", "source": {"type": "base64", "data": ""}}]), "text only"),
        (asking([{"type": "document", "source": {"type": "base64", "data": ""}}]), "text only"),
        (asking("Hi", tools=[{"type": "web_search_20250305", "name": "web"}]), "web_search"),
        (
            asking("Hi", tools=[WEATHER], tool_choice={"type": "tool", "name": "x"}),
            "not in `tools`",
        ),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(gateway, body, words):
    reply = gateway.send("/v1/messages", body)
    assert (reply.status, reply.json["error"]["type"]) == (400, "invalid_request_error")
    assert words in reply.json["error"]["message"]
