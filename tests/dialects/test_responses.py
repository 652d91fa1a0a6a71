"""The Responses API through OpenAI's client, which is made to check every reply's shape."""

import asyncio
import contextlib
import json
import time

import openai
import pydantic
import pytest

from reame.fleet.arca_link import ArcaLink
from reame.system.lifecycle import background
from reame_gateway.response_store import ResponseStore
from tests.support.stand_in import ANSWER, KEY, MODEL, PLACE, PLACE_SCHEMA, THOUGHT, turns

WEATHER = {"type": "function", "name": "weather", "parameters": PLACE_SCHEMA, "strict": True}
CLOCK = {"type": "function", "name": "clock"}


class Place(pydantic.BaseModel):
    city: str


@pytest.fixture(scope="module")
def responses(gateway):
    options = {"max_retries": 0, "_strict_response_validation": True}
    return openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=KEY, **options).responses


def test_a_response_has_its_reasoning_text_and_usage(responses, gateway):
    response = responses.create(
        model="reame", input="Weather?", instructions="Be brief.", metadata={"a": "b"}, top_p=0.5
    )
    reasoning, message = response.output
    assert (reasoning.content[0].text, response.output_text) == (THOUGHT, ANSWER)
    assert (response.model, response.status, message.status) == (MODEL, "completed", "completed")
    usage = response.usage
    assert (usage.input_tokens, usage.input_tokens_details.cached_tokens) == (30, 20)
    assert (usage.total_tokens, usage.output_tokens_details.reasoning_tokens) == (39, 4)
    job = gateway.worker.jobs[-1]
    assert turns(job) == [("system", "Be brief."), ("user", "Weather?")]
    assert (job.sampling.top_p, response.metadata) == (0.5, {"a": "b"})


def test_events_come_in_the_documented_order_and_add_up_to_what_is_stored(responses):
    events = list(responses.create(model="reame", input="Weather?", stream=True))

    def item(text):
        parts = ["content_part.added", f"{text}.delta", f"{text}.delta", f"{text}.done"]
        return ["output_item.added", *parts, "content_part.done", "output_item.done"]

    order = ["created", "in_progress", *item("reasoning_text"), *item("output_text"), "completed"]
    assert [event.type.removeprefix("response.") for event in events] == order
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert "".join(e.delta for e in events if e.type == "response.output_text.delta") == ANSWER
    final = events[-1].response
    assert [e.item for e in events if e.type == "response.output_item.done"] == final.output
    assert responses.retrieve(final.id) == final


def test_reasoning_is_a_summary_if_one_is_asked_for_and_can_be_turned_off(responses):
    with responses.stream(model="reame", input="Hi", reasoning={"summary": "auto"}) as stream:
        deltas = [e.delta for e in stream if e.type == "response.reasoning_summary_text.delta"]
        assert "".join(deltas) == stream.get_final_response().output[0].summary[0].text == THOUGHT
    assert (
        len(responses.create(model="reame", input="Hi", reasoning={"effort": "none"}).output) == 1
    )


@pytest.mark.parametrize("history", ["previous", "repeated", "referred to"])
def test_a_tool_call_and_its_result_reach_the_model(responses, gateway, history):
    question = {"role": "user", "content": [{"type": "input_text", "text": "Weather?"}]}
    with responses.stream(model="reame", input=[question], tools=[WEATHER]) as stream:
        first = stream.get_final_response()
    call = first.output[-1]
    assert (call.type, call.name, call.arguments) == ("function_call", "weather", PLACE)
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "20 °C"}
    fields = {
        "previous": {"previous_response_id": first.id, "input": [result]},
        "repeated": {"input": [question, *first.output, result], "store": False},
        "referred to": {"input": [question, *({"id": each.id} for each in first.output), result]},
    }[history]
    assert responses.create(model="reame", tools=[WEATHER], **fields).output_text == ANSWER
    user, assistant, tool = gateway.worker.jobs[-1].prompt.messages
    assert (user.content, assistant.reasoning, tool.content) == ("Weather?", THOUGHT, "20 °C")
    assert [(c.id, c.arguments) for c in assistant.tool_calls] == [(call.call_id, {"city": "Rome"})]
    assert tool.tool_call_id == call.call_id


def test_the_tool_choice_narrows_the_tools(responses, gateway):
    subset = {"type": "allowed_tools", "mode": "required", "tools": [CLOCK]}
    for choice in (CLOCK, subset):
        response = responses.create(
            model="reame", input="Hi", tools=[WEATHER, CLOCK], tool_choice=choice
        )
        assert (
            response.output[-1].name == "clock" and gateway.worker.jobs[-1].prompt.toolbox.required
        )


def test_a_schema_is_repeated_with_its_long_integers(responses):
    tool = CLOCK | {"parameters": {"properties": {"n": {"type": "integer", "maximum": 10**30}}}}
    last = list(responses.create(model="reame", input="Hi", tools=[tool], stream=True))[-1]
    assert responses.retrieve(last.response.id).tools[0].parameters == tool["parameters"]


def test_an_answer_does_not_depend_on_arca(responses, gateway):
    with gateway.store.hung():
        response = responses.create(model="reame", input="Hi")
    assert (response.output_text, response.store) == (ANSWER, False)
    assert responses.create(model="reame", input="Hi").store is True


def test_structured_output_is_parsed(responses, gateway):
    assert (
        responses.parse(model="reame", input="Hi", text_format=Place).output_parsed.city == "Rome"
    )
    assert "city" in json.loads(gateway.worker.jobs[-1].constraint.source)["properties"]


def test_a_chain_keeps_its_turns_and_salt_but_not_its_instructions(responses, gateway):
    salt = {"cache_salt": "tenant"}
    first = responses.create(model="reame", input="One", instructions="Old.", extra_body=salt)
    second = responses.create(model="reame", input="Two", previous_response_id=first.id)
    responses.delete(first.id)
    third = responses.create(model="reame", input="Three", previous_response_id=second.id)
    job = gateway.worker.jobs[-1]
    assert [text for _, text in turns(job)] == ["One", ANSWER, "Two", ANSWER, "Three"]
    assert job.salt == "tenant"
    items = list(responses.input_items.list(third.id, limit=2, order="asc"))
    texts = [item.content[0].text for item in items]
    assert texts == ["One", THOUGHT, ANSWER, "Two", THOUGHT, ANSWER, "Three"]
    for action in (responses.retrieve, responses.delete):
        with pytest.raises(openai.NotFoundError, match="30 days"):
            action(first.id)


@pytest.mark.parametrize(
    "fields", [{"store": False}, {"extra_headers": {"Cache-Control": "no-store"}}]
)
def test_a_response_need_not_be_stored(responses, gateway, fields):
    response = responses.create(model="reame", input="Secret", **fields)
    assert response.store is False
    assert not gateway.store.client.exists(f"reame:response:{response.id}")
    with pytest.raises(openai.NotFoundError) as refusal:
        responses.create(model="reame", input="More", previous_response_id=response.id)
    assert refusal.value.param == "previous_response_id"


def test_a_response_has_no_ttl_and_is_deleted_when_it_is_due(responses, gateway):
    arca = gateway.store.client
    old, recent = (responses.create(model="reame", input="Hi").id for _ in range(2))
    assert arca.ttl(f"reame:response:{old}") == -1
    assert arca.zscore("reame:response:", old) == pytest.approx(time.time() + 30 * 86400, abs=600)
    arca.zadd("reame:response:", {old: time.time() - 1})

    async def sweep():
        async with (
            contextlib.aclosing(ArcaLink(gateway.store.url, None)) as link,
            background(ResponseStore(link, 1).remove_expired_forever()),
            asyncio.timeout(30),
        ):
            while arca.zscore("reame:response:", old):  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    asyncio.run(sweep())
    assert not arca.exists(f"reame:response:{old}") and responses.retrieve(recent).id == recent


def test_a_newer_format_is_refused_and_left_as_it_is(responses, gateway):
    key = "reame:response:resp_" + "0" * 24
    gateway.store.client.set(key, b'{"version": 2}')
    with pytest.raises(openai.ConflictError, match="newer Reame"):
        responses.retrieve(key.rpartition(":")[2])
    assert gateway.store.client.get(key) == b'{"version": 2}'


def test_an_answer_that_is_cut_short_is_incomplete(responses):
    last = list(responses.create(model="reame", input="run on", stream=True))[-1]
    assert (last.type, last.response.output[-1].status) == ("response.incomplete", "incomplete")
    assert last.response.incomplete_details.reason == "max_output_tokens"


def test_a_stream_that_breaks_never_looks_complete(responses, gateway):
    with pytest.raises(openai.APIError, match="It broke off"):
        list(responses.create(model="reame", input="break off", stream=True))
    body = gateway.send("/v1/responses", {"input": "break off", "stream": True}).body
    names = [line for line in body.decode().splitlines() if line.startswith("event: ")]
    assert names[-2:] == ["event: error", "event: response.failed"]


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"input": []}, 400, "`input` is missing"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, 400, "text only"),
        ({"input": [{"type": "computer_call"}]}, 400, "'computer_call'"),
        ({"input": [{"type": "function_call", "name": "f"}]}, 400, "`call_id`"),
        ({"input": [{"role": "user"}]}, 400, "`content`"),
        ({"input": [{"type": "item_reference", "id": "msg_none"}]}, 404, "no such response"),
        ({"input": [{"id": "msg_a"}, {"id": "msg_a"}]}, 400, "an item twice"),
        ({"tools": [{"type": "web_search"}]}, 400, "'web_search'"),
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, 400, "beside its `type`"),
        ({"text": {"format": {"type": "json_schema"}}}, 400, "`text.format.schema`"),
        ({"background": True}, 400, "/v1/batches"),
        ({"conversation": "conv_1"}, 400, "`previous_response_id`"),
        ({"model": "gpt-5"}, 404, MODEL),
        ({"input": "overload", "stream": True}, 503, "queue is full"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(gateway, fields, status, words):
    reply = gateway.send("/v1/responses", {"input": "Hi", **fields})
    assert reply.status == status and words in reply.json["error"]["message"]
