"""The cache of strings is bounded, and never outlives the rows that it copies."""

import contextlib
import tracemalloc

import pytest

from reame_arca.database import Database
from reame_arca.store import Store


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(Database(tmp_path / "arca")) as database:
        yield Store(database, 0, "volatile-lru")


def read(keyspace, key):
    entry = keyspace.find(key)
    return entry and entry.value


def test_a_write_that_was_rolled_back_is_not_read(store):
    db = store.keyspaces[0]
    db.put_string(b"old", b"kept", None)
    store.database.commit()
    db.put_string(b"old", b"undone", None)
    db.put_string(b"new", b"undone", None)
    assert read(db, b"old") == read(db, b"new") == b"undone"
    store.roll_back()
    assert (read(db, b"old"), read(db, b"new")) == (b"kept", None)


@pytest.mark.parametrize("cause", ["expiry", "eviction"])
def test_a_removed_key_does_not_reach_the_key_that_takes_its_row(store, cause):
    db, expires_ms = store.keyspaces[3], store.clock.now_ms + 1
    db.put_string(b"first", b"1", expires_ms)
    row = db.find(b"first").id
    if cause == "expiry":
        store.clock.now_ms = expires_ms
        store.expire_some()
    else:
        store.max_bytes = 1
        store.evict_some()
    db.put_string(b"second", b"2", None)
    assert not db.delete(b"first")
    assert db.scan(0, 10) == [(row, b"second", "string")]


def test_a_value_that_outgrows_the_cache_is_still_read(store):
    db = store.keyspaces[0]
    for value in (b"small", bytes(1 << 20), b"small again"):
        db.put_string(b"key", value, None)
        assert read(db, b"key") == value


def test_reading_more_than_it_holds_takes_no_more_memory(store):
    db, keys, value = store.keyspaces[0], [b"%d" % n for n in range(800)], bytes(50_000)
    for key in keys:
        db.put_string(key, value, None)
    tracemalloc.start()
    try:
        assert all(read(db, key) == value for key in keys)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 8 << 20 < peak_bytes < 20 << 20
