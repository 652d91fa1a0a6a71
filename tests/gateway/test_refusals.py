"""Bad input gets a 4xx that names the cause."""

import asyncio
import re
from unittest import mock

import pytest

from reame.protocol.events import Finished
from reame_gateway.api import streaming
from reame_gateway.api.openai.replies import ChatReply
from reame_gateway.api.openai.stream import EventStream
from reame_gateway.pipeline.request import Request, Started
from tests.support.rig import job_of
from tests.support.servers import Api, chat_body

CHAT = "/v1/chat/completions"


def nested(depth):
    return {"type": "array", "items": nested(depth - 1)} if depth else {"type": "null"}


def schema(content):
    return {
        "response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": content}}
    }


def tool(name, **parameters):
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def assert_refused(reply, status, words):
    assert reply.status == status
    assert set(reply.json["error"]) == {"message", "type", "param", "code"}
    assert words in reply.json["error"]["message"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "not valid"),
        (b'{"messages": [', "not valid"),
        (b'{"messages": [{"role": "user", "content": "\xff"}]}', "UTF-8"),
        (b'{"messages": [{"role": "user", "content": "\\ud800"}]}', "not valid"),
        (b"[]", "Expected `object`"),
        (b"{}", "messages"),
        (b'{"x": ' + b"[" * 1_000_000, "nested"),
    ],
    ids=range(7),
)
def test_malformed_json(api, body, words):
    assert_refused(api.send(CHAT, body), 400, words)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"temperature": "hot"}, "temperature"),
        ({"temperature": 3}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"max_tokens": 10**30}, "max_tokens"),
        ({"stream": "yes"}, "stream"),
        ({"stop": [1]}, "stop"),
        ({"stop": ["a"] * 65}, "stop"),
        ({"logit_bias": {"word": 1}}, "logit_bias"),
        ({"logit_bias": {"99999": 1}}, "0 to 49151"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "robot", "content": ""}]}, "role"),
        ({"messages": [{"role": "user"}]}, "no content"),
        (
            {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}]},
            "text only",
        ),
        ({"n": 129}, "$.n"),
        ({"n": 3, "best_of": 2}, "at least `n`"),
        ({"tools": [{"type": "function"}]}, "`function`"),
        ({"tools": [tool("two words")]}, "name"),
        ({"tools": [tool("f"), tool("f")]}, "Two tools"),
        ({"tools": [tool("f", type="string")]}, "type object"),
        ({"tools": [tool("f", properties={"a": {"type": "banana"}})]}, "cannot be compiled"),
        ({"tool_choice": "required"}, "needs `tools`"),
        ({"tools": [tool("f")], "tool_choice": tool("g")}, "not in `tools`"),
        ({"functions": [{"name": "f"}]}, "use `tools`"),
        ({"messages": [{"role": "assistant", "function_call": {"name": "f"}}]}, "use `tool_calls`"),
        ({"audio": {"voice": "alloy"}}, "`audio`"),
        ({"modalities": ["audio"]}, "modalities"),
        ({"top_logprobs": 2}, "needs `logprobs`"),
        ({"response_format": {"type": "json_schema"}}, "is missing"),
        (schema({"type": "banana"}) | {"stream": True}, "cannot be compiled"),
        (schema(nested(70)), "64 levels"),
        (schema({"enum": ["x" * 300_000]}), "256 KB"),
    ],
)
def test_a_wrong_field(api, fields, words):
    assert_refused(api.send(CHAT, chat_body("Hi") | fields), 400, words)


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("/v1/completions", {"prompt": ""}, "empty"),
        ("/v1/completions", {"prompt": "a", "suffix": "b"}, "`suffix`"),
        ("/v1/completions", {"prompt": []}, "prompt"),
        ("/v1/completions", {"prompt": ["a", ""]}, "empty"),
        ("/v1/completions", {"prompt": ["a", 1]}, "mixes"),
        ("/v1/completions", {"prompt": [1, 49152]}, "0 to 49151"),
        ("/v1/completions", {"prompt": [-1]}, "0 to 49151"),
        ("/v1/completions", {"prompt": "a", "echo": True, "logprobs": 1}, "`echo`"),
        ("/v1/embeddings", {"input": [[1, 2]]}, "check_embedding_ctx_length"),
        ("/v1/embeddings", {"input": ["a", ""]}, "input[1]"),
        ("/v1/embeddings", {"input": []}, "input"),
        ("/v1/warm", {}, "either"),
    ],
)
def test_the_other_routes(api, path, body, words):
    assert_refused(api.send(path, body), 400, words)


@pytest.mark.parametrize("words", [3000, 300_000])
def test_a_prompt_longer_than_the_context_gets_both_counts_before_any_stream(api, words):
    reply = api.chat("word " * words, stream=True)
    assert_refused(reply, 400, "This model's maximum context length is 2048 tokens")
    assert reply.json["error"]["code"] == "context_length_exceeded"
    assert int(re.findall(r"\d+", reply.json["error"]["message"])[1]) > 2048


def test_unknown_model_route_and_method_and_an_oversized_body(api):
    assert_refused(api.chat("Hi", model="gpt-4"), 404, "Use one of: smollm")
    assert_refused(api.send("/v2/nothing"), 404, "/v2/nothing")
    assert_refused(api.send(CHAT), 405, "GET")
    assert_refused(api.chat("x" * (2 << 20)), 413, "max_request_size_mb")


def test_the_key_guards_all_but_health(api):
    for stranger in (Api(api.port), Api(api.port, "wrong"), Api(api.port, "sésame")):
        for path in ("/v1/models", "/metrics"):
            assert_refused(stranger.send(path), 401, "API key")
        assert_refused(stranger.chat("Hi"), 401, "API key")
        assert stranger.send("/health").json == {"status": "ok", "workers": mock.ANY, "arca": True}


def test_a_host_or_origin_that_is_not_configured_is_refused(api):
    def models(**headers):
        return api.send("/v1/models", headers=headers)

    assert_refused(models(Host="rebound.example:8080"), 403, "server.allowed_hosts")
    for origin in ("https://other.example", "null", "http://localhost:3000"):
        assert_refused(models(Origin=origin), 403, "server.allowed_origins")
    assert {models(Host=host).status for host in ("Shop.example:443", "localhost", "[::1]:80")} == {
        200
    }
    assert models(Origin=f"http://127.0.0.1:{api.port}").status == 200


def test_a_configured_origin_passes_its_preflight_without_a_key(api):
    headers = {"Origin": "https://shop.example", "Access-Control-Request-Method": "POST"}
    reply = Api(api.port).send(CHAT, None, headers, "OPTIONS")
    assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (
        204,
        "https://shop.example",
    )


async def test_a_silent_stream_is_kept_alive_with_empty_deltas(monkeypatch):
    async def slow_prefill():
        while response.write.await_count < 3:  # noqa: ASYNC110
            await asyncio.sleep(0)
        yield Finished(("stop",), 1, 0, 0)

    monkeypatch.setattr(streaming, "_QUIET_S", 0.001)
    response = mock.AsyncMock()
    stream = EventStream(lambda model: ChatReply(Request(job_of("")), 1, model), with_usage=False)
    stream.opening(Started("m"))
    await streaming.relay(slow_prefill(), response, stream)
    assert (
        b'"delta":{},"logprobs":null,"finish_reason":null'
        in response.write.await_args_list[2].args[0]
    )
