"""Escalation: to a mock of any OpenAI endpoint, to another Reame, and within a fleet."""

import json
import time
import urllib.request

import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsBase

from bench.processes import free_port, wait_until
from reame.protocol.events import CallPiece, Text
from reame.protocol.heartbeats import HEARTBEAT_TTL_S
from reame.protocol.jobs import Constraint
from reame.protocol.prompts import Message, Tool, Toolbox
from reame_gateway.upstream.conformance import conforms
from tests.support.endpoint import mock_endpoint
from tests.support.fleets import Fleet
from tests.support.rig import job_of
from tests.support.servers import assert_one_line, reame, serving

# The bias, which is not relayed, is for the tiny model's token of the byte "I".
UNSURE = {
    "response_format": {"type": "choice", "choices": ["I do not know", "Deep answer"]},
    "logit_bias": {str(5 + ord("I")): 100},
}
SURE = {"response_format": {"type": "choice", "choices": ["Rome"]}}


@pytest.fixture(scope="module")
def servers(tiny, tmp_path_factory):
    with mock_endpoint() as endpoint:
        settings = {
            "server_api_key": "callers-key",
            "escalation_endpoint": endpoint.url,
            "escalation_api_key": "deep-key",
            "escalation_model_id": "big",
            "escalation_trigger": "(?i)not know",
            "escalation_on_split": True,
            "escalation_timeout_seconds": 1,
        }
        with serving(tiny, tmp_path_factory.mktemp("home"), **settings) as api:
            yield api, endpoint


@pytest.fixture
def api(servers):
    return servers[0]


@pytest.fixture
def deep(servers):
    servers[1].says("Deep answer")
    return servers[1]


def test_a_poor_answer_is_replaced_once_and_a_good_one_never(api, deep):
    good = api.chat("good", max_tokens=30, **SURE)
    assert good.text == "Rome" and "escalated" not in good.json and not deep.calls
    for cache in ("miss", "hit"):
        reply = api.chat("poor", "Be brief.", max_tokens=30, **UNSURE)
        assert (reply.text, reply.json["escalated"]) == ("Deep answer", True)
        assert reply.headers["X-Reame-Cache"] == cache
    ((path, headers, body),) = deep.calls
    assert (path, headers["Authorization"]) == ("/v1/chat/completions", "Bearer deep-key")
    assert "callers-key" not in f"{headers}{body}" and "logit_bias" not in body
    assert (body["model"], [m["content"] for m in body["messages"]]) == (
        "big",
        ["Be brief.", "poor"],
    )


def test_a_blank_answer_and_a_split_conclave_escalate(api, deep):
    assert api.chat("blank", logit_bias={"4": 100}).json["escalated"]
    digits = {"type": "regex", "regex": "[0-9a-z]{25}"}
    deep.says("a" * 25)
    split = api.chat("split", best_of=3, max_tokens=30, response_format=digits).json
    assert (split["escalated"], split["conclave"]["votes"]) == (True, 1)


def test_a_stream_shows_nothing_of_the_first_answer(api, deep):
    events = api.chat("stream", max_tokens=30, stream=True, **UNSURE).events[:-1]
    assert "".join(e["choices"][0]["delta"].get("content", "") for e in events) == "Deep answer"
    assert events[-1]["escalated"] is True


@pytest.mark.parametrize(
    "failure",
    [
        lambda _: (500, b"{}"),
        lambda _: (200, b"<html>"),
        lambda _: (200, b'{"choices": []}'),
        lambda _: (time.sleep(1.3), (200, b""))[1],
    ],
    ids=["error", "garbage", "empty", "slow"],
)
def test_when_the_endpoint_fails_the_first_answer_stands_and_is_not_stored(
    api, deep, failure, request
):
    working, deep.behave = deep.behave, failure
    reply = api.chat(request.node.callspec.id, max_tokens=30, **UNSURE)
    assert (reply.text, reply.json["escalated"]) == ("I do not know", False)
    deep.behave = working
    assert api.chat(request.node.callspec.id, max_tokens=30, **UNSURE).text == "Deep answer"


@pytest.mark.parametrize(("said", "is_taken"), [('"Rome"', True), ("Rome", False), ("5", False)])
def test_only_an_answer_that_keeps_to_the_schema_replaces_the_first(api, deep, said, is_taken):
    named = {"schema": {"enum": ["I do not know", "Rome"]}, "strict": True}
    form = {"response_format": {"type": "json_schema", "json_schema": named}}
    deep.says(said)
    reply = api.chat(said, max_tokens=30, **UNSURE | form)
    assert (reply.text, reply.json["escalated"]) == (
        said if is_taken else '"I do not know"',
        is_taken,
    )
    assert deep.calls[0][2]["response_format"]["json_schema"] == {"name": "answer", **named}


@pytest.mark.parametrize(
    ("form", "rule"),
    [
        ({"type": "choice", "choices": ["not known", "Rome"]}, {"enum": ["not known", "Rome"]}),
        ({"type": "regex", "regex": "not known|R[a-z]+"}, {"pattern": "^(?:not known|R[a-z]+)$"}),
    ],
)
def test_a_foreign_endpoint_gets_only_what_openais_api_has(api, deep, form, rule):
    deep.says('{"answer": "Rome"}')
    extras = {"top_k": 5, "min_p": 0.1, "repetition_penalty": 1.1, "temperature": 0.5, "top_p": 0.9}
    bias = {str(5 + ord("n")): 100}
    reply = api.chat("extras", max_tokens=30, response_format=form, logit_bias=bias, **extras)
    assert (reply.text, reply.json["escalated"]) == ("Rome", True)
    ((_, _, body),) = deep.calls
    assert body.keys() <= CompletionCreateParamsBase.__annotations__.keys() and body["top_p"] == 0.9
    schema = body["response_format"]["json_schema"]["schema"]
    assert schema["properties"] == {"answer": {"type": "string", **rule}}


CITY = Tool("city", '{"properties": {"name": {"type": "string"}}}')


@pytest.mark.parametrize(
    ("limits", "good", "bad"),
    [
        ({"constraint": Constraint("choice", '["a"]')}, Text("a"), Text("b")),
        ({"constraint": Constraint("regex", r"\w+;")}, Text("città;"), Text("città")),
        ({"constraint": Constraint("grammar", 'root ::= "a"+')}, Text("aa"), Text("ab")),
        ({"constraint": Constraint("regex", "a+;"), "stop": (";",)}, Text("aa"), Text("ab")),
        (
            {"constraint": Constraint("json_schema", '{"items": [{"format": "date"}]}')},
            Text('["2030-01-31"]'),
            Text('["tomorrow"]'),
        ),
        *(
            (
                {"toolbox": Toolbox((CITY,), required=True, several=False)},
                Text(calls=(CallPiece(0, "city", '{"name": "Rome"}'),)),
                Text("Prose", calls=calls),
            )
            for calls in (
                (),
                (CallPiece(0, "town", "{}"),),
                (CallPiece(0, "city", '{"name": 5}'),),
                (CallPiece(0, "city", "{}"), CallPiece(1, "city", "{}")),
            )
        ),
    ],
)
def test_an_answer_is_checked_against_choices_patterns_and_tools(limits, good, bad):
    job = job_of((Message("user", "prompt"),), **limits)
    assert conforms(good, job) and not conforms(bad, job)


def test_checking_an_answer_reads_no_file_that_the_schema_names(tmp_path):
    (tmp_path / "anything.json").write_text("true")
    schema = json.dumps({"$ref": (tmp_path / "anything.json").as_uri()})
    assert not conforms(Text("1"), job_of("prompt", constraint=Constraint("json_schema", schema)))


def test_a_batch_tries_a_failed_escalation_again(api, deep, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REAME_SERVER_API_KEY", "callers-key")
    (tmp_path / "in.csv").write_text("name\nbatch\n")
    (tmp_path / "schema.json").write_text('{"type": "string", "pattern": "^not know[0-9]{9}$"}')
    flags = ["--server", f"127.0.0.1:{api.port}", "--prompt", "{name}", "--schema", "schema.json"]
    deep.behave = lambda _: (500, b"{}")
    assert "Escalation failed for 1 " in reame("batch", "in.csv", "-o", "out.csv", *flags).stderr
    deep.says('"not know123456789"')
    assert "Escalation" not in reame("batch", "in.csv", "-o", "out.csv", *flags).stderr
    assert "123456789" in (tmp_path / "out.csv").read_text()


def test_a_proxy_that_drops_headers_and_leads_back_here_is_no_loop(api, deep):
    def back(body):
        url, data = f"http://127.0.0.1:{api.port}/v1/chat/completions", body | {"model": "reame"}
        call = urllib.request.Request(url, json.dumps(data).encode(), api.headers)
        return 200, urllib.request.urlopen(call).read()

    deep.behave = back
    assert api.chat("loop", max_tokens=30, **UNSURE).json["escalated"] and len(deep.calls) == 1


def test_an_endpoint_that_is_no_reame_is_not_sent_a_text_to_warm(api, deep):
    assert api.send("/v1/warm", {"prompt": "private"}).status == 200
    call = {"id": "1", "function": {"name": "f", "arguments": "{}"}}
    history = [{"role": "user", "content": "a"}, {"role": "assistant", "tool_calls": [call]}]
    assert api.send("/v1/warm", {"messages": history}).status == 200
    assert api.chat("after warming", max_tokens=30, cache_salt="ours", **UNSURE).json["escalated"]
    assert "cache_salt" not in deep.calls[0][2]
    assert [path for path, _, _ in deep.calls] == ["/v1/chat/completions"]


def test_another_reame_is_warmed_too_and_answers_with_tools_and_logprobs(tiny, smollm_nuc, home):
    tools = [{"type": "function", "function": {"name": "clock"}}]
    with serving(smollm_nuc, home) as big:
        settings = {"escalation_endpoint": f"127.0.0.1:{big.port}", "escalation_trigger": "^"}
        with serving(tiny, home, **settings) as small:
            small.send("/v1/warm", {"messages": [{"role": "system", "content": "Facts. " * 30}]})
            wait_until(lambda: big.counters()["requests"], "the big model to read")
            reply = small.chat("Hi", "Facts. " * 30, logprobs=True, top_logprobs=2)
            assert reply.json["escalated"] and reply.cached > 50
            assert len(reply.json["choices"][0]["logprobs"]["content"][0]["top_logprobs"]) == 2
            called = small.chat("Time?", tools=tools, tool_choice=tools[0], max_tokens=80).json
            assert called["escalated"] and called["choices"][0]["finish_reason"] == "tool_calls"
            raw = small.send("/v1/completions", {"prompt": "One, two,", "temperature": 0})
            assert raw.text.startswith(" three")


def test_a_model_of_the_fleet_answers_and_is_never_the_default(tiny, tmp_path):
    with Fleet("arca", tmp_path, tiny) as fleet:
        small = {"model_context_length": 512}
        (big,) = fleet.workers("big", server_model_id="big", **small).values()
        fleet.workers("small", **small)
        api = fleet.gateway(escalation_model_id="big", escalation_trigger="not know")
        reply = api.chat("a", max_tokens=30, **UNSURE).json
        assert (reply["model"], reply["escalated"]) == ("tiny", True)
        assert "escalated" not in api.chat("a", model="big", max_tokens=30, **UNSURE).json
        big.stop()
        # Sooner than it would give up on a worker that has only gone silent.
        wait_until(lambda: api.send("/health").json["workers"] == 1, "notice", HEARTBEAT_TTL_S / 2)
        assert api.chat("b", max_tokens=30, **UNSURE).json["escalated"] is False


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"escalation_trigger": "x"}, "nowhere to go"),
        ({"escalation_trigger": "(", "escalation_model_id": "m"}, "not a regular expression"),
        ({"escalation_endpoint": "ftp://x"}, "escalation.endpoint"),
    ],
)
def test_wrong_settings_stop_the_start(settings, words):
    done = reame("gateway", "--arca", f"127.0.0.1:{free_port()}", "--port", 0, **settings)
    assert_one_line(done, words)
