"""What the roles keep in ARCA, and under which keys. docs/formats.md lists them."""

from typing import Literal, NamedTuple

from msgspec import Struct

from reame.messages import PROTOCOL_VERSION
from reame.stats import GatewayCounters

ModelKind = Literal["text", "embedding"]

HEARTBEAT_INTERVAL_S = 1.0
HEARTBEAT_TTL_S = 10

# A corpus is a stream of at most this many entries, with tokens and, if salted, a tenant.
CORPUS_ENTRIES = 20_000
CORPUS_FIELD, CORPUS_TENANT_FIELD = b"tokens", b"tenant"

# The id of the latest `reame erase`.
ERASURE_KEY = "reame:erasure"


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


def embedding_key(digest: str) -> str:
    return f"reame:embedding:{digest}"


def session_key(session_id: str) -> str:
    return f"reame:session:{session_id}"


def similar_key(digest: str) -> str:
    return f"reame:similar:{digest}"


def concierge_key(name: str) -> str:
    return f"reame:concierge:{name}"


def unanswered_key(name: str) -> str:
    return f"reame:unanswered:{name}"


def hint_key(digest: str) -> str:
    return f"reame:hint:{digest}"


def block_key(name: str) -> str:
    return f"reame:block:{name}"


def corpus_key(corpus: str) -> str:
    return f"reame:corpus:{corpus}"


def acceptance_key(model_digest: str) -> str:
    return f"reame:acceptance:{model_digest}"


# Every key that is made from a user's text.
ERASED_PATTERNS = tuple(
    key("*")
    for key in (
        corpus_key,
        answer_key,
        similar_key,
        embedding_key,
        session_key,
        concierge_key,
        unanswered_key,
        hint_key,
        block_key,
    )
)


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

    @property
    def authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}


class GatewayBeat(Struct, frozen=True):
    id: str
    counters: GatewayCounters
