"""The parts of the gateway that a concierge calls on."""

from typing import NamedTuple

from reame_gateway.answers import Answers
from reame_gateway.embeddings import Embeddings
from reame_gateway.routing.registry import Registry


class Helpers(NamedTuple):
    answers: Answers
    embeddings: Embeddings
    registry: Registry
    # How long a visitor may be kept waiting for a model. 0 asks none.
    model_timeout_s: float
