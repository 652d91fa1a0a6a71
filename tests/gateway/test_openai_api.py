"""The official client, and the wire, against real processes."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import pydantic
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.servers import DOCUMENT, chat_body

FRESH = {"Cache-Control": "no-cache"}


def create(api, user, **fields):
    return api.openai.chat.completions.create(
        model="reame", extra_headers=FRESH, **chat_body(user, **fields)
    )


def test_chat(api):
    reply = create(api, "What is the capital of France?", max_tokens=7)
    assert reply.choices[0].message.content == "The capital of France is Paris."
    assert (reply.model, reply.choices[0].finish_reason) == ("smollm", "length")
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + 7
    assert api.openai.models.list().data[0].id == "smollm"
    assert api.openai.models.retrieve("smollm").id == "smollm"


@pytest.mark.filterwarnings("ignore:deprecated")
def test_completions(api):
    fields = {
        "model": "smollm",
        "prompt": ["one, two, three,"],
        "temperature": 0,
        "extra_headers": FRESH,
    }
    reply = api.openai.completions.create(**fields, logprobs=2)
    choice = reply.choices[0]
    assert choice.text.startswith(" four, five") and reply.usage.completion_tokens == 16
    assert "".join(choice.logprobs.tokens) == choice.text and choice.logprobs.text_offset[:2] == [
        0,
        5,
    ]
    chunks = api.openai.completions.create(**fields, stream=True, max_tokens=3)
    assert "".join(chunk.choices[0].text for chunk in chunks) == " four, five"


def test_a_stream_has_usage_only_when_asked(api):
    plain = api.chat("Name a colour.", stream=True).events
    assert plain[0]["choices"][0]["delta"]["role"] == "assistant" and plain[-1] == "[DONE]"
    assert plain[-2]["choices"][0]["finish_reason"] and not any("usage" in e for e in plain[:-1])
    *chunks, last, _ = api.chat(
        "Name a colour.", stream=True, stream_options={"include_usage": True}
    ).events
    assert last["choices"] == [] and last["usage"]["completion_tokens"] > 0
    assert all(chunk["usage"] is None for chunk in chunks)


def test_a_stop_that_spans_tokens_does_not_leak_into_a_stream(api):
    question, stop = "What is the capital of France?", ["ce is Pa", "never"]
    chunks = create(api, question, stop=stop, stream=True)
    streamed = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    whole = create(api, question, stop=stop).choices[0]
    assert streamed == whole.message.content == "The capital of Fran"
    assert whole.finish_reason == "stop"


@pytest.mark.parametrize("max_tokens", [1, 2, 3, 40])
def test_every_event_is_whole_characters(api, max_tokens):
    form = {"type": "choice", "choices": ["🦜語🦜", "🦜語🦩"]}
    events = api.chat(
        "Pick.", stream=True, response_format=form, max_tokens=max_tokens, logprobs=True
    ).events
    text = "".join(event["choices"][0]["delta"].get("content", "") for event in events[:-1])
    assert any(choice.startswith(text) for choice in form["choices"])
    assert len(text) == 3 or max_tokens < 40


def test_other_spellings_of_a_message_mean_the_same(api):
    plain = api.chat("Line one\nline two", "Be brief.")
    parts = [{"type": "text", "text": "Line one"}, {"type": "text", "text": "line two"}]
    messages = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": parts}]
    body = {
        "messages": messages,
        "temperature": 0,
        "max_completion_tokens": 8,
        "n": 1,
        "top_p": None,
        "new_field": 1,
    }
    other = api.send(
        "/v1/chat/completions", body, {"Content-Type": "application/x-www-form-urlencoded"}
    )
    assert (other.text, other.headers["X-Reame-Cache"]) == (plain.text, "hit")


def test_a_history_with_tool_calls_is_accepted(api):
    call = {"id": "1", "type": "function", "function": {"name": "clock", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "What time is it?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "noon", "tool_call_id": "1"},
    ]
    assert api.send("/v1/chat/completions", {"messages": messages, "max_tokens": 2}).status == 200


def test_an_editors_autocomplete_request_is_accepted(api):
    stops = [
        "<|endoftext|>",
        "<|im_start|>",
        "<fim_prefix>",
        "<file_sep>",
        "\n\n",
        "/src/",
        "```",
        "#-",
        "\ndef",
        "\n",
    ]
    body = {
        "prompt": "def add(a, b):\n    return",
        "stop": stops,
        "max_tokens": 4096,
        "temperature": 0,
    }
    assert api.send("/v1/completions", body).text.strip() == "a + b"


def test_parallel_chats_keep_their_secrets(api):
    words = ["walrus", "pumpkin", "saxophone", "glacier", "tractor"]

    def ask(word):
        return api.send(
            "/v1/completions",
            {"prompt": f"{word}, " * 5 + word + ",", "temperature": 0, "max_tokens": 12},
        ).text

    with ThreadPoolExecutor(len(words)) as threads:
        for word, text in zip(words, threads.map(ask, words), strict=True):
            assert [each for each in words if each in text] == [word]


def test_a_seed_repeats_a_sampled_answer_and_no_seed_does_not(api):
    def sample(**fields):
        return (
            create(api, "Invent a name.", temperature=1.5, max_tokens=10, **fields)
            .choices[0]
            .message.content
        )

    assert sample(seed=3) == sample(seed=3) != sample(seed=4)
    assert sample() != sample()


def test_logit_bias(api):
    assert (
        create(api, "Hello", logit_bias={"260": 100}, max_tokens=2).choices[0].message.content
        == " the the"
    )


def test_logprobs_are_the_models_own(api):
    greedy, biased = (
        create(api, "Is ice cold?", logprobs=True, top_logprobs=3, max_tokens=1, **fields)
        .choices[0]
        .logprobs.content[0]
        for fields in ({}, {"logit_bias": {"260": 100}})
    )
    assert greedy.token == greedy.top_logprobs[0].token == biased.top_logprobs[0].token
    assert bytes(biased.bytes) == b" the" and biased.logprob < -5 < greedy.logprob < 0


class Town(pydantic.BaseModel):
    name: str = pydantic.Field(max_length=12)
    size: Literal["small", "large"]


class Trip(pydantic.BaseModel):
    towns: list[Town] = pydantic.Field(min_length=1, max_length=2)
    guide: bool | None


def test_a_schema_with_definitions_unions_and_enums(api):
    body = chat_body("Plan a trip to Rome.", max_tokens=120)
    reply = api.openai.chat.completions.parse(model="reame", response_format=Trip, **body)
    assert isinstance(reply.choices[0].message.parsed, Trip)


def test_json_mode_on_a_prompt_that_never_mentions_json(api):
    text = api.chat("Say hi.", response_format={"type": "json_object"}, max_tokens=30).text
    assert text.startswith("{") and not re.search(r"\s\s\s", text)


def test_a_string_may_hold_any_unicode_escape(api):
    form = {"type": "json_schema", "json_schema": {"name": "word", "schema": {"type": "string"}}}
    prompt = '"caf\\u00e9"\n' * 5
    body = {"prompt": prompt, "response_format": form, "temperature": 0}
    assert json.loads(api.send("/v1/completions", body).text) == "café"


def test_regex_and_prediction(api):
    assert re.fullmatch(
        r"\d{4}-\d\d",
        api.chat("A month?", response_format={"type": "regex", "regex": r"[0-9]{4}-[0-9]{2}"}).text,
    )
    expected = api.chat(
        "Describe a fox.", max_tokens=30, headers={"Cache-Control": "no-store"}
    ).text
    before = api.counters()
    api.chat("Describe a fox.", max_tokens=30, prediction={"type": "content", "content": expected})
    assert (api.counters() - before).keys() & {"prediction accepted", "prediction withheld_right"}


def test_a_warmed_prompt_starts_warm(api):
    warmed = api.send(
        "/v1/warm", {"messages": [{"role": "system", "content": DOCUMENT}], "cache_salt": "w"}
    )
    assert warmed.json["usage"]["completion_tokens"] == 0
    reply = api.chat("Which crate?", DOCUMENT, cache_salt="w")
    assert reply.json["usage"]["prompt_tokens"] - reply.cached < 12 < reply.cached
    api.send("/v1/warm", {"prompt": DOCUMENT[:200]})
    assert api.send("/v1/completions", {"prompt": DOCUMENT[:220], "max_tokens": 1}).cached > 50


def test_metrics_come_as_prometheus_text_and_as_json(api):
    api.chat("Count something.")
    families = {
        f.name: f for f in text_string_to_metric_families(api.send("/metrics").body.decode())
    }
    sample = families["reame_generated_tokens"].samples[0]
    assert (
        sample.value == api.counters()["generated_tokens"] > 0
        and sample.labels["model"] == "smollm"
    )
    assert {s.labels["source"] for s in families["reame_draft_accepted"].samples} >= {
        "corpus",
        "lookup",
    }
    assert any(
        s.labels["route"] == "/v1/chat/completions"
        for s in families["reame_http_request_seconds"].samples
    )


def test_logs_hold_no_prompt_answer_or_secret(api):
    answer = api.chat("Repeat the word xylophone.", cache_salt="tenant-x").text
    api.chat("xylophone", temperature="xylophone")
    api.send("/nowhere?xylophone", headers={"Authorization": "Bearer xylophone"})
    api.send("/health")
    log = api.process.log.read_text()
    assert '"route": "/v1/chat/completions"' in log
    assert not [word for word in ("xylophone", answer, "tenant-x", "sesame") if word in log]
