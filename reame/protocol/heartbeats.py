"""What a process says about itself, once a second, so that the others can find it."""

from typing import Literal

from msgspec import Struct

from reame.protocol.stats import GatewayCounters
from reame.protocol.wire import PROTOCOL_VERSION

# A gateway cannot read the heartbeat of a kind that it does not know, and so ignores that worker.
ModelKind = Literal["text", "embedding", "rerank"]

HEARTBEAT_INTERVAL_S = 1.0
HEARTBEAT_TTL_S = 10


class ModelCard(Struct, frozen=True):
    name: str
    # The SHA-256 of the model's file.
    digest: str
    engine: str
    context_tokens: int
    # Covers all on the worker's side that decides an answer. Stored answers are keyed by it.
    fingerprint: str
    # The name of the corpus that its vocabulary has.
    corpus: str
    # How many requests fill a worker's batch.
    parallel: int = 1
    kind: ModelKind = "text"
    parameters: int = 0
    # Whether it can reason before it answers, and fill in the middle.
    thinks: bool = False
    infills: bool = False


class Pace(Struct, frozen=True):
    """A worker's measured speed, in seconds per token."""

    prompt_token_s: float
    answer_token_s: float


class Heartbeat(Struct, frozen=True):
    id: str
    url: str
    # The worker's port answers only to this.
    token: str
    model: ModelCard
    pace: Pace
    started_at: int
    # The requests that it holds, by the gateway that sent them.
    requests: dict[str, int] = {}
    # The id of its block directory, which outlives it.
    shelf: str | None = None
    # The `reame run` that owns the worker. Empty in a fleet.
    group: str = ""
    # The latest `reame erase` that it has obeyed.
    erased: str | None = None
    draining: bool = False
    protocol: int = PROTOCOL_VERSION
    # Of Reame. Release 0.1 sends none.
    version: str | None = None

    @property
    def authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}


class GatewayBeat(Struct, frozen=True):
    id: str
    counters: GatewayCounters
    version: str | None = None
    # Whether it needs no worker now, because `reame run` will start one for the next request.
    standing_by: bool = False
