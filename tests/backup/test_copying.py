"""Backups under writes, damaged backups, and restores onto data or into a store that fills."""

import hashlib
import time
import tracemalloc

import pytest

from reame.errors import UserError
from reame.fleet.backup.file import BackupWriter, reading_backup
from tests.support.backups import backup, contents, restore

TASK, FILE = "reame:task:t", "reame:file:f"


def records(label, count=300):
    return [f"{label} {number}".encode() for number in range(count)]


def after_each_page(monkeypatch, write):
    """Stands for a gateway that writes between two of the backup's reads."""
    add_entries = BackupWriter.add_entries

    def add_then_write(*arguments):
        add_entries(*arguments)
        write()

    monkeypatch.setattr(BackupWriter, "add_entries", add_then_write)


def once_after_a_page(monkeypatch, write):
    pending = [write]
    after_each_page(monkeypatch, lambda: pending and pending.pop()())


async def round_trip(store, file):
    await backup(store, file)
    store.client.flushall()
    await restore(store, file)
    return {key: value for key, (value, _) in contents(store.client).items()}


@pytest.fixture(params=["arca", "cluster"])
def store(request, stores):
    return stores(request.param)


@pytest.fixture
def arca(stores):
    return stores("arca")


async def test_a_task_that_never_stops_growing_is_copied_as_it_was(store, file, monkeypatch):
    store.client.rpush(TASK, *records("old"))
    after_each_page(monkeypatch, lambda: store.client.rpush(TASK, *records("new")))
    assert await round_trip(store, file) == {TASK: records("old")}


@pytest.mark.parametrize("kept", [0, 100])
async def test_a_list_that_is_cut_back_and_refilled_is_never_a_mixture(
    store, file, monkeypatch, kept
):
    def rewrite():
        store.client.ltrim(TASK, 0, kept - 1) if kept else store.client.delete(TASK)
        store.client.rpush(TASK, *records("new"))

    store.client.rpush(TASK, *records("old"))
    once_after_a_page(monkeypatch, rewrite)
    assert await round_trip(store, file) == {TASK: records("old", kept) + records("new")}


async def test_a_file_that_is_deleted_while_it_is_read_is_left_out(store, file, monkeypatch):
    store.client.hset(FILE, mapping=dict(enumerate(records("part"))))
    store.client.hset("reame:file:", "f", "{}")
    store.client.rpush(TASK, "stays")
    once_after_a_page(monkeypatch, lambda: store.client.delete(FILE))
    assert await round_trip(store, file) == {TASK: [b"stays"]}


async def test_what_is_there_stays_and_is_named(store, file):
    for name in ("same", "longer", "changed", "gone"):
        store.client.rpush(f"reame:session:{name}", *records("turn"))
    store.client.hset("reame:concierge:shop", "sheet", "old")
    store.client.rpush("reame:unanswered:shop", "about the old sheet")
    await backup(store, file)
    store.client.rpush("reame:session:longer", "one more")
    store.client.rpop("reame:session:changed")
    store.client.rpush("reame:session:changed", "another", "")
    store.client.rpop("reame:session:changed")
    store.client.hset("reame:concierge:shop", "sheet", "new")
    store.client.delete("reame:unanswered:shop")
    store.client.rpush("reame:session:new", "turn")
    expected = contents(store.client)
    store.client.delete("reame:session:gone")
    report = await restore(store, file)
    assert contents(store.client) == expected
    for line in ("Restored 1 session ", "Already there: 1 session.", "Kept the concierge shop"):
        assert line in report
    assert "Kept the session longer" in report and "Kept the session changed" in report


async def test_a_response_keeps_its_expiry_and_stays_gone_once_that_is_past(arca, file):
    expiries = {"past": 1000, "due": int(time.time()) + 86_400}
    arca.client.zadd("reame:response:", expiries)
    arca.client.mset({f"reame:response:{name}": "{}" for name in expiries})
    assert (await round_trip(arca, file)).keys() == {"reame:response:", "reame:response:due"}
    assert arca.client.zscore("reame:response:", "due") == expiries["due"]
    assert "Expired since the backup: 1 response." in await restore(arca, file)


async def test_any_cut_or_changed_byte_is_refused_before_anything_is_restored(arca, file):
    arca.client.rpush("reame:session:a", "turn")
    arca.client.rpush(TASK, "example")
    await backup(arca, file)
    arca.client.flushall()
    whole = file.read_bytes()
    cuts = [whole[:size] for size in range(len(whole))]
    flips = [whole[:at] + bytes([byte ^ 1]) + whole[at + 1 :] for at, byte in enumerate(whole)]
    for damaged in (*cuts, *flips, whole + b"\0"):
        file.write_bytes(damaged)
        with pytest.raises(UserError, match=r"an earlier backup|is no backup|upgrade Reame"):
            await restore(arca, file)
    assert arca.client.dbsize() == 0


async def test_a_kind_from_a_newer_release_is_refused_and_not_skipped(arca, file):
    arca.client.rpush("reame:session:a", "turn")
    arca.client.rpush(TASK, "example")
    await backup(arca, file)
    arca.client.flushall()
    body = file.read_bytes()[:-32].replace(b"\xa4task", b"\xa4plan")
    file.write_bytes(body + hashlib.sha256(body).digest())
    with pytest.raises(UserError, match="upgrade Reame"):
        await restore(arca, file)
    assert arca.client.dbsize() == 0


@pytest.mark.parametrize("policy", ["noeviction", "volatile-lru"])
async def test_a_store_that_fills_gets_no_part_of_an_item_and_the_rest_later(stores, file, policy):
    store = stores("redis")
    store.client.rpush(TASK, *(bytes(64 << 10) for _ in range(200)))
    store.client.rpush("reame:session:a", "turn")
    expected = contents(store.client)
    await backup(store, file)
    store.client.flushall()
    store.client.config_set("maxmemory-policy", policy, "maxmemory", 8 << 20)
    try:
        with pytest.raises(UserError, match=r"restored 1 session, .* full.* run this again"):
            await restore(store, file)
    finally:
        store.client.config_set("maxmemory", 0)
    assert store.client.keys() == [b"reame:session:a"]
    await restore(store, file)
    assert contents(store.client) == expected


async def test_a_large_item_is_never_held_whole(stores, file):
    store = stores("redis")
    store.client.rpush(TASK, *(bytes(8 << 10) for _ in range(4000)))
    tracemalloc.start()
    try:
        await backup(store, file)
        store.client.flushall()
        await restore(store, file)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert store.client.llen(TASK) == 4000 and peak_bytes < file.stat().st_size / 2


async def test_a_backup_that_fails_leaves_the_last_one_and_nothing_else(arca, file, monkeypatch):
    def fill_the_disk():
        raise OSError(28, "No space left on device")

    arca.client.rpush(TASK, "example")
    await backup(arca, file)
    after_each_page(monkeypatch, fill_the_disk)
    with pytest.raises(UserError, match=r"cannot write .* No space"):
        await backup(arca, file)
    assert list(file.parent.iterdir()) == [file]
    with reading_backup(file) as last:
        assert last.kinds == {"task"}
