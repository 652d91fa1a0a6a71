"""Embeddings, without a server."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from reame.config.settings import Config
from reame_gateway.concierge.index import Floats
from reame_workers.backends.choice import load_encoder
from reame_workers.machine import usable_cores

Embed = Callable[[Sequence[str]], Floats]


def embedder(model: Path) -> Embed:
    encoder, _ = load_encoder(model, Config(), usable_cores())

    @functools.cache
    def embed(text: str) -> Floats:
        (vector,) = encoder.embed([encoder.tokenize(text)[: encoder.context_tokens]])
        return np.asarray(vector / np.linalg.norm(vector))

    return lambda texts: np.array(list(map(embed, texts)))
