"""The models that a concierge can call on."""

from typing import NamedTuple

from reame_gateway.embeddings import Embeddings
from reame_gateway.pipeline.stage import Handler
from reame_gateway.routing.registry import Registry
from reame_gateway.upstream.protocol import Upstream


class Models(NamedTuple):
    serve: Handler
    upstream: Upstream | None
    embeddings: Embeddings
    registry: Registry
    # How long a visitor may be kept waiting for a language model. 0 asks none.
    timeout_s: float
