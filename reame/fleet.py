"""What the roles keep in ARCA, and under which keys. docs/formats.md lists them."""

from typing import NamedTuple

from msgspec import Struct

from reame.messages import PROTOCOL_VERSION
from reame.stats import GatewayCounters

HEARTBEAT_INTERVAL_S = 1.0
HEARTBEAT_TTL_S = 10

# A corpus is a stream of at most this many entries, each with its tokens in this field.
CORPUS_ENTRIES = 10_000
CORPUS_FIELD = b"tokens"


class Roster(NamedTuple):
    """The processes of one role: a set of their ids, and for each a heartbeat that expires."""

    role: str

    @property
    def key(self) -> str:
        return f"reame:{self.role}s"

    def member_key(self, member_id: str) -> str:
        return f"reame:{self.role}:{member_id}"


WORKERS, GATEWAYS = Roster("worker"), Roster("gateway")
# The lengths at which some box holds a checkpoint: where a prompt is worth hashing.
CHECKPOINT_LENGTHS_KEY = "reame:checkpoint-lengths"


def shelf_key(shelf_id: str) -> str:
    return f"reame:shelf:{shelf_id}"


def answer_key(digest: str) -> str:
    return f"reame:answer:{digest}"


def hint_key(digest: str) -> str:
    return f"reame:hint:{digest}"


def block_key(name: str) -> str:
    return f"reame:block:{name}"


def corpus_key(corpus: str) -> str:
    return f"reame:corpus:{corpus}"


class ModelCard(Struct, frozen=True):
    name: str
    # The SHA-256 of the model's file.
    digest: str
    engine: str
    context_tokens: int
    # Covers all on the worker's side that decides an answer. Stored answers are keyed by it.
    fingerprint: str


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
    draining: bool = False
    protocol: int = PROTOCOL_VERSION

    @property
    def authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}


class GatewayBeat(Struct, frozen=True):
    id: str
    counters: GatewayCounters
