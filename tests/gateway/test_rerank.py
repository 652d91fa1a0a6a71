"""Reranking: the real model against an independent forward pass, and the route."""

import math

import pytest

from tests.conftest import published
from tests.support import numpy_model

QUERY = "Quanto costa un pavimento in resina?"
DOCUMENTS = [
    "We do not fit carpets.",
    "Resin floor: €55 per m²",
    "  東京の天気はどうですか。\tПривет مرحبا ",
    "Parquet di rovere: 80 € al m²",
]


def rerank(api, **fields):
    return api.send("/v1/rerank", {"query": QUERY, "documents": DOCUMENTS, **fields})


def test_the_worker_starts_on_demand_and_scores_as_the_original_model_does(api):
    reply = rerank(api).json
    assert reply["model"] == "minilm-reranker"
    assert [result["index"] for result in reply["results"][:2]] == [1, 3]
    logits = numpy_model.relevances(published("minilm-reranker"), QUERY, DOCUMENTS)
    for result in reply["results"]:
        score = result["relevance_score"]
        logit = logits[result["index"]]
        # The default engine rounds to 8 bits. tests/nucleo holds llama.cpp to a tighter bound.
        assert math.log(score / (1 - score)) == pytest.approx(logit, abs=0.2)


def test_the_best_of_a_long_list_comes_back_with_its_text(api):
    documents = [{"text": f"Crate {number % 70}"} for number in range(80)]
    documents[75] = DOCUMENTS[1]
    (best,) = rerank(api, documents=documents, top_n=1, return_documents=True).json["results"]
    assert (best["index"], best["document"]) == (75, {"text": DOCUMENTS[1]})


def test_a_long_pair_is_cut_to_the_context(api):
    reply = rerank(api, query="why " * 600, documents=["word " * 600])
    assert reply.json["usage"]["total_tokens"] == 512


def test_bad_requests_name_their_field(api):
    for field, value in [("query", " "), ("top_n", 0), ("documents", "one")]:
        assert rerank(api, **{field: value}).json["error"]["param"] == field
    assert rerank(api, documents=[]).json["results"] == []
    assert rerank(api, model="minilm-multilingual").status == 404
    assert api.send("/v1/embeddings", {"input": "a", "model": "minilm-reranker"}).status == 404
