"""The models that a concierge can call on."""

from typing import NamedTuple

from reame_gateway.embeddings import Embeddings
from reame_gateway.reranking import Reranker
from reame_gateway.routing.registry import Registry
from reame_gateway.upstream.protocol import Upstream


class Models(NamedTuple):
    embeddings: Embeddings
    reranker: Reranker
    registry: Registry
    upstream: Upstream | None
    # How long a visitor may be kept waiting for the escalation model. 0 never asks it.
    timeout_s: float
