"""Embeddings and a reranker's scores, without a server. Each is computed once."""

import functools
from collections.abc import Sequence

import numpy as np

from reame.config.settings import ConciergeConfig, Config
from reame.models.library import obtain
from reame_gateway.learning.arrays import Floats, unit_rows
from reame_workers.backends.choice import load_encoder
from reame_workers.backends.protocol import Encoder
from reame_workers.machine import usable_cores


def embed(texts: Sequence[str], model: str | None = None) -> Floats:
    model = model or ConciergeConfig().default_model("embedding")
    return unit_rows(np.array([_vector(text, model) for text in texts]))


def rerank(query: str, documents: Sequence[str]) -> Floats:
    return np.array([_score(query, document) for document in documents])


@functools.cache
def _vector(text: str, model: str) -> Floats:
    encoder = _encoder(model)
    return np.asarray(encoder.embed([encoder.tokenize(text)[: encoder.context_tokens]])[0])


@functools.cache
def _score(query: str, document: str) -> float:
    encoder = _encoder(ConciergeConfig().rerank_model)
    first, second = encoder.tokenize(query), encoder.tokenize(document)
    return float(encoder.embed([[*first, first[-1], *second[1:]][: encoder.context_tokens]]).item())


@functools.cache
def _encoder(name: str) -> Encoder:
    return load_encoder(obtain(name).path, Config(), usable_cores())[0]
