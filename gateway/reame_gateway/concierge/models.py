"""The models that a concierge can call on."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from reame.config.settings import ConciergeConfig
from reame_gateway.embeddings import Embeddings
from reame_gateway.reranking import Reranker
from reame_gateway.routing.registry import Registry
from reame_gateway.upstream.protocol import Upstream

if TYPE_CHECKING:
    from reame_gateway.concierge.probes import Probes

# Unless the settings name an embedder. It is not the default of /v1/embeddings, whose clients have
# stored the vectors of another.
RETRIEVAL_MODEL = "granite-multilingual"


@dataclass(frozen=True)
class Models:
    embeddings: Embeddings
    reranker: Reranker
    registry: Registry
    upstream: Upstream | None
    settings: ConciergeConfig
    # By the fingerprints of the embedder that they were fitted to. All concierges share them.
    probes: dict[frozenset[str], "Probes"] = field(default_factory=dict)
