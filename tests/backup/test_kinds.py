"""No kind of users' data can be left out of a backup by mistake."""

import inspect

from reame.fleet import keys
from reame.fleet.backup.kinds import KINDS

# They can be computed again, or mean something only to processes that are running.
NOT_USERS_DATA = {
    "acceptance_key",
    "answer_key",
    "batch_lock_key",
    "block_key",
    "block_store_key",
    "corpus_key",
    "document_key",
    "embedding_key",
    "hint_key",
    "restoring_key",
    "session_lock_key",
    "similar_key",
    "CHECKPOINT_LENGTHS_KEY",
    "ERASURE_KEY",
    "ROOM_PROBE_KEY",
}


def test_every_key_is_backed_up_or_known_not_to_be_users_data():
    copied = [key for kind in KINDS for key in kind.shapes_of("name")]
    copied += [index.key for kind in KINDS for index in kind.indexes]
    prefixes = {
        name: value("") if callable(value) else value
        for name, value in inspect.getmembers(keys)
        if name.lower().endswith("_key")
    }
    left_out = {
        name for name, prefix in prefixes.items() if not any(k.startswith(prefix) for k in copied)
    }
    assert left_out == NOT_USERS_DATA, "add the new key to KINDS, or to NOT_USERS_DATA"
