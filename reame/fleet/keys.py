"""What the roles keep in ARCA, and under which keys. docs/formats.md lists them."""

from typing import NamedTuple

# A corpus is a stream of at most this many entries, with tokens and, if salted, a tenant.
CORPUS_ENTRIES = 20_000
CORPUS_FIELD, CORPUS_TENANT_FIELD = b"tokens", b"tenant"

# The id of the latest `reame erase`.
ERASURE_KEY = "reame:erasure"
# Never exists. A conditional write to it finds out whether there is room.
ROOM_PROBE_KEY = "reame:room"


class Roster(NamedTuple):
    """The processes of one role: a set of their ids, and for each a heartbeat that expires."""

    role: str

    @property
    def key(self) -> str:
        return f"reame:{self.role}s"

    @property
    def overflow_key(self) -> str:
        """A hash of the heartbeats that a full Redis would not keep under their own keys."""
        return f"reame:{self.role}s:overflow"

    def member_key(self, member_id: str) -> str:
        return f"reame:{self.role}:{member_id}"


WORKERS, GATEWAYS = Roster("worker"), Roster("gateway")
# The lengths of the fleet's checkpoints. A worker looks for a peer's only at these lengths.
CHECKPOINT_LENGTHS_KEY = "reame:checkpoint-lengths"


def block_store_key(store_id: str) -> str:
    return f"reame:shelf:{store_id}"


def answer_key(digest: str) -> str:
    return f"reame:answer:{digest}"


def embedding_key(digest: str) -> str:
    return f"reame:embedding:{digest}"


def document_key(digest: str) -> str:
    return f"reame:document:{digest}"


def session_key(session_id: str) -> str:
    return f"reame:session:{session_id}"


def session_lock_key(session_id: str) -> str:
    return f"reame:session-lock:{session_id}"


def similar_key(digest: str) -> str:
    return f"reame:similar:{digest}"


def concierge_key(name: str) -> str:
    return f"reame:concierge:{name}"


def unanswered_key(name: str) -> str:
    return f"reame:unanswered:{name}"


def task_key(name: str) -> str:
    return f"reame:task:{name}"


def task_rows_key(name: str) -> str:
    """Takes the kind of rows and the task's name, joined by a colon."""
    return f"reame:task-rows:{name}"


def response_key(response_id: str) -> str:
    return f"reame:response:{response_id}"


def file_key(file_id: str) -> str:
    return f"reame:file:{file_id}"


def batch_key(batch_id: str) -> str:
    return f"reame:batch:{batch_id}"


def batch_lock_key(batch_id: str) -> str:
    return f"reame:batch-lock:{batch_id}"


def restoring_key(name: str) -> str:
    """Where `reame restore` gathers a value before it renames it."""
    return f"reame:restoring:{name}"


def hint_key(digest: str) -> str:
    return f"reame:hint:{digest}"


def block_key(name: str) -> str:
    return f"reame:block:{name}"


def corpus_key(corpus: str) -> str:
    return f"reame:corpus:{corpus}"


def acceptance_key(model_digest: str) -> str:
    return f"reame:acceptance:{model_digest}"


# What can be computed again.
CACHE_PATTERNS = tuple(
    key("*")
    for key in (
        corpus_key,
        answer_key,
        similar_key,
        embedding_key,
        document_key,
        hint_key,
        block_key,
    )
)
# Every key that is made from a user's text.
ERASED_PATTERNS = CACHE_PATTERNS + tuple(
    key("*")
    for key in (
        session_key,
        concierge_key,
        unanswered_key,
        task_key,
        task_rows_key,
        response_key,
        file_key,
        batch_key,
        restoring_key,
    )
)
