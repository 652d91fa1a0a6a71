"""Each dialect's official client against the real model."""

import json

import anthropic
import ollama
import pytest

from bench.processes import wait_until
from tests.support.batches import lines_of, once, results, submit
from tests.support.servers import DOCUMENT, endless

COLOUR = {
    "type": "object",
    "properties": {"colour": {"enum": ["red", "blue"]}},
    "required": ["colour"],
    "additionalProperties": False,
}
COLOURS = [{"colour": "red"}, {"colour": "blue"}]


@pytest.fixture(scope="module")
def claude(api):
    return anthropic.Anthropic(base_url=api.url, api_key=api.key, max_retries=0).messages


@pytest.fixture(scope="module")
def llama(api):
    return ollama.Client(api.url, headers=api.headers)


def asking(text):
    return [{"role": "user", "content": text}]


def test_one_question_has_one_answer_in_every_dialect(api, claude, llama):
    question = "Name a river of France."
    text = api.chat(question).text
    before = api.counters()["generated_tokens"]
    response = api.openai.responses.create(
        model="reame", input=question, temperature=0, max_output_tokens=8
    )
    chat = llama.chat("reame", asking(question), options={"temperature": 0, "num_predict": 8})
    assert response.output_text == chat.message.content == text
    assert api.counters()["generated_tokens"] == before
    message = claude.create(
        model="reame", messages=asking(question), max_tokens=8, extra_body={"temperature": 0}
    )
    assert message.content[0].text == text and message.usage.cache_read_input_tokens > 0


def test_a_response_calls_a_tool_and_its_next_turn_reuses_the_prefix(api):
    responses, tool = api.openai.responses, {"type": "function", "name": "paint"}
    fields = {"model": "reame", "tools": [tool | {"parameters": COLOUR}]}
    first = responses.create(input="Paint the door.", tool_choice=tool, **fields)
    (call,) = first.output
    assert json.loads(call.arguments) in COLOURS
    fields["previous_response_id"] = first.id
    fields["input"] = [{"type": "function_call_output", "call_id": call.call_id, "output": "Done."}]
    usage = responses.create(max_output_tokens=1, **fields).usage
    assert usage.input_tokens_details.cached_tokens >= first.usage.input_tokens
    assert responses.input_tokens.count(**fields).input_tokens == usage.input_tokens


@pytest.mark.parametrize("path", ["/v1/responses", "/v1/messages", "/api/chat"])
def test_a_schema_is_shown_unless_it_should_not_be_and_a_loosened_keyword_is_named(api, path):
    def prompt_tokens(reply):
        usage = reply.json.get("usage") or {"input_tokens": reply.json["prompt_eval_count"]}
        return usage["input_tokens"] + usage.get("cache_read_input_tokens", 0)

    code = {"type": "string", "description": "Its code", "pattern": r"^(.)\1$"}
    schema = {"type": "object", "properties": {"code": code}}
    form = {"format": {"type": "json_schema", "schema": schema}}
    body = {
        "/v1/responses": {"input": "List.", "text": form, "max_output_tokens": 1},
        "/v1/messages": {"messages": asking("List."), "output_config": form, "max_tokens": 1},
        "/api/chat": {"messages": asking("List."), "format": schema, "options": {"num_predict": 1}},
    }[path] | {"stream": False}
    shown, hidden = (api.send(path, body | more) for more in ({}, {"show_schema": False}))
    assert prompt_tokens(shown) > prompt_tokens(hidden)
    assert "pattern" in shown.headers["X-Reame-Loosened"]


def test_logprobs_spell_the_text(api, llama):
    fields = {"max_output_tokens": 3, "top_logprobs": 2, "temperature": 0}
    (part,) = api.openai.responses.create(model="reame", input="Hello", **fields).output[0].content
    assert "".join(each.token for each in part.logprobs) == part.text
    options = {"temperature": 0, "num_predict": 3}
    reply = llama.generate("reame", "Hello", logprobs=True, top_logprobs=2, options=options)
    assert [each.logprob for each in reply.logprobs] == [each.logprob for each in part.logprobs]


def test_anthropics_counts_agree_and_no_tokens_warm_the_cache(claude):
    form = {"format": {"type": "json_schema", "schema": COLOUR}}
    fields = {"model": "reame", "messages": asking("Which colour?"), "system": DOCUMENT[:300]}
    warmed = claude.create(max_tokens=0, output_config=form, **fields)
    assert (warmed.content, warmed.stop_reason) == ([], "max_tokens")
    message = claude.create(max_tokens=20, output_config=form, **fields)
    assert json.loads(message.content[0].text) in COLOURS
    counted, usage = claude.count_tokens(output_config=form, **fields).input_tokens, message.usage
    assert counted == usage.input_tokens + usage.cache_read_input_tokens > 50 * usage.input_tokens


def test_anthropics_client_learns_the_stop_sequence_and_that_a_prompt_is_too_long(claude):
    fields = {"model": "reame", "max_tokens": 30, "extra_body": {"temperature": 0}}
    message = claude.create(messages=asking("Say hi."), stop_sequences=["\0", " "], **fields)
    assert (message.stop_reason, message.stop_sequence) == ("stop_sequence", " ")
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        claude.create(messages=asking("word " * 3000), **fields)


def test_an_answer_that_was_begun_is_written_on(claude, llama):
    messages = [*asking("Count to five."), {"role": "assistant", "content": "1, 2,"}]
    options = {"temperature": 0, "num_predict": 3}
    assert llama.chat("reame", messages, options=options).message.content == " 3,"
    fields = {"model": "reame", "messages": messages, "max_tokens": 3}
    assert claude.create(**fields, extra_body={"temperature": 0}).content[0].text == " 3,"
    with pytest.raises(anthropic.BadRequestError, match="has been begun"):
        claude.create(**fields, output_config={"format": {"type": "json_schema", "schema": COLOUR}})


def test_ollama_embeds_and_cuts_a_long_text_unless_it_is_told_not_to(api, llama):
    (expected,) = api.openai.embeddings.create(model="reame", input="Oak table").data
    reply = llama.embed("minilm-multilingual:latest", ["Oak table", "word " * 200, ""])
    assert reply.embeddings[0] == llama.embeddings("reame", "Oak table").embedding
    assert reply.embeddings[0] == expected.embedding and len(reply.embeddings) == 3
    assert len(llama.embed("reame", "Oak table", dimensions=8).embeddings[0]) == 8
    assert llama.embed("reame", "").embeddings == []
    assert llama.show("minilm-multilingual").capabilities == ["embedding"]
    with pytest.raises(ollama.ResponseError, match="maximum context length"):
        llama.embed("reame", "word " * 200, truncate=False)


def test_a_batch_embeds(api):
    content = lines_of([{"input": "Oak table", "dimensions": 4}], "/v1/embeddings")
    batch = once(api.openai, submit(api.openai, content, "/v1/embeddings"), "completed")
    ((_, reply),) = results(api.openai, batch.output_file_id)
    assert len(reply["body"]["data"][0]["embedding"]) == 4


def test_a_batch_that_fills_the_worker_gives_way_to_a_live_request(api):
    batch = submit(api.openai, lines_of(endless(f"Tell story {number}.") for number in range(8)))
    try:
        wait_until(
            lambda: (api.gauge("running_requests"), api.gauge("waiting_requests")) == (4, 2),
            "six rows, which is all that the worker's queue holds",
        )
        assert api.chat("Am I first?", max_tokens=2).text
        assert api.openai.batches.retrieve(batch.id).request_counts.completed == 0
    finally:
        api.openai.batches.cancel(batch.id)
    once(api.openai, batch, "cancelled")
    wait_until(lambda: api.gauge("running_requests") == 0, "the rows to stop")
