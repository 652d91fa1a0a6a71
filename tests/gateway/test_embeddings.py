"""Embeddings: the real models against an independent forward pass, and the route."""

import contextlib

import numpy as np
import openai
import psutil
import pytest

from bench.processes import wait_until
from reame.config.settings import Config
from reame_workers.backends.llama.encoder import LlamaEncoder
from tests.support import numpy_model
from tests.support.servers import serving

TEXTS = [
    "How much is a resin floor?",
    "  Perché l'ufficio è chiuso\til lunedì?\n€12,50/m² ",
    "東京の天気はどうですか。안녕하세요 Привет مرحبا",
    "ﬁne ＡＢＣ İstanbul Straße 😀 x_y@z.com",
]


@pytest.mark.parametrize("name", ["minilm", "minilm-multilingual"])
def test_vectors_match_the_original_model(embedders, name):
    folder, path = embedders[name]
    encoder = LlamaEncoder(path, Config(), 2)
    vectors, originals = (
        encoder.embed(list(map(encoder.tokenize, TEXTS))),
        numpy_model.embeddings(folder, TEXTS),
    )
    for text, vector, original in zip(TEXTS, vectors, originals, strict=True):
        assert vector @ original / np.linalg.norm(vector) > 0.999, text


def test_the_worker_starts_on_demand_and_each_text_is_embedded_once(api):
    texts = ["The cat sleeps.", "Il gatto dorme.", "Interest rates rose.", "The cat sleeps."]
    reply = api.openai.embeddings.create(model="reame", input=texts)  # It asks for base64.
    cat, gatto, rates, again = (np.array(each.embedding) for each in reply.data)
    assert cat @ gatto > 0.9 > 0.3 > cat @ rates and np.array_equal(cat, again)
    assert (reply.model, len(cat)) == ("minilm-multilingual", 384)
    assert np.linalg.norm(cat) == pytest.approx(1)
    before = api.counters()["prefill_tokens"]
    floats = api.send("/v1/embeddings", {"input": texts[1], "model": reply.model})
    assert floats.json["data"][0]["embedding"] == list(gatto)
    assert (floats.headers["X-Reame-Cache"], api.counters()["prefill_tokens"]) == ("hit", before)
    salted = api.send("/v1/embeddings", {"input": texts[1], "cache_salt": "other"})
    assert salted.headers["X-Reame-Cache"] == "miss"


def test_a_long_list_keeps_its_order(api):
    texts = [f"Crate {number}" for number in range(150)]
    data = api.openai.embeddings.create(model="reame", input=texts).data
    alone = api.send("/v1/embeddings", {"input": texts[140]}, {"Cache-Control": "no-cache"}).json
    scores = np.array([each.embedding for each in data]) @ alone["data"][0]["embedding"]
    assert scores.argmax() == 140 and [each.index for each in data] == list(range(150))


def test_a_long_text_is_cut_only_on_request(api):
    with pytest.raises(openai.BadRequestError, match="maximum context length is 128"):
        api.openai.embeddings.create(model="reame", input="word " * 200)
    reply = api.send("/v1/embeddings", {"input": "word " * 200, "truncate": True})
    assert reply.json["usage"]["prompt_tokens"] == 128


def test_a_pooled_text_is_read_to_its_end(api):
    def embed(text, **fields):
        reply = api.send("/v1/embeddings", {"input": text, **fields}).json
        return np.array(reply["data"][0]["embedding"]), reply["usage"]["prompt_tokens"]

    halves = ["The bank raised its interest rates again. " * 14, "My cat sleeps on the sofa. " * 14]
    (first, first_tokens), (second, second_tokens) = map(embed, halves)
    assert first_tokens == second_tokens
    cut, _ = embed("".join(halves), truncate=True)
    pooled, tokens = embed("".join(halves), pool=True)
    assert pooled @ (first + second) / np.linalg.norm(first + second) == pytest.approx(1, abs=1e-3)
    assert tokens == first_tokens + second_tokens and pooled @ second > cut @ second
    assert embed(halves[0], pool=True)[0] == pytest.approx(first, abs=1e-3)
    assert api.send("/v1/embeddings", {"input": "a", "pool": True, "truncate": True}).status == 400


def test_dimensions_keep_the_first_values_at_unit_length(api):
    whole, short = (
        np.array(api.openai.embeddings.create(model="reame", input="Oak", **size).data[0].embedding)
        for size in ({}, {"dimensions": 64})
    )
    assert short == pytest.approx(whole[:64] / np.linalg.norm(whole[:64]), abs=1e-6)


def test_each_kind_of_model_serves_its_own_route(api):
    wrong_size = api.send("/v1/embeddings", {"input": "a", "dimensions": 385})
    assert (wrong_size.status, wrong_size.json["error"]["param"]) == (400, "dimensions")
    assert api.send("/v1/embeddings", {"input": "a", "model": "smollm"}).status == 404
    assert api.chat("Hi", model="minilm-multilingual").status == 404
    assert api.chat("Hi").json["model"] == "smollm"


def test_a_worker_that_hangs_costs_a_504_after_the_servers_timeout(embedders, tiny, home):
    settings = {"server_timeout_seconds": 1, "concierge_embedding_model": embedders["minilm"][1]}
    with serving(tiny, home, model_context_length=512, **settings) as api:
        wait_until(lambda: api.send("/v1/embeddings", {"input": "a"}).status == 200, "the worker")
        workers = psutil.Process(api.process.child.pid).children()
        with contextlib.ExitStack() as hung:
            for worker in workers:
                worker.suspend()
                hung.callback(worker.resume)
            reply = api.send("/v1/embeddings", {"input": "b"})
        assert reply.status == 504 and "timeout_seconds" in reply.json["error"]["message"]
