"""ARCA keeps heartbeats in memory, where they behave like any other key."""

import shutil
import time

import pytest
import redis

from bench.fleet import start_arca
from bench.processes import wait_until
from reame.protocol.heartbeats import HEARTBEAT_INTERVAL_S
from tests.released.recorded import FOLDER
from tests.support.servers import serving


def files_of(directory):
    return {path.name: path.stat().st_mtime_ns for path in directory.glob("arca.sqlite*")}


def test_an_idle_server_writes_nothing(tiny, home):
    with serving(tiny, home, model_context_length=512):
        before = files_of(home / "arca")
        time.sleep(3 * HEARTBEAT_INTERVAL_S)
        assert files_of(home / "arca") == before and len(before) == 3


def test_what_an_idle_released_fleet_sends_writes_nothing(tmp_path):
    with start_arca(tmp_path) as arca, redis.Redis(port=arca.port) as client:
        client.set("reame:shelf:1", 1, nx=True, ex=999)
        before = files_of(tmp_path / "arca")
        for beat in range(3):
            for role in ("worker", "gateway"):
                client.set(f"reame:{role}:1", beat, ex=10)
                client.sadd(f"reame:{role}s", 1)
            client.set("reame:shelf:1", 1, nx=True, ex=999)
        assert files_of(tmp_path / "arca") == before
        assert (client.get("reame:worker:1"), client.smembers("reame:workers")) == (b"2", {b"1"})


def test_they_are_listed_watched_expired_and_flushed(client):
    beats = {b"reame:worker:%d" % n for n in range(7)}
    stored = {b"k%d" % n for n in range(7)}
    client.mset(dict.fromkeys(beats | stored, 1))
    assert sorted(client.scan_iter(count=3)) == sorted(client.keys()) == sorted(beats | stored)
    with client.pipeline() as transaction, pytest.raises(redis.WatchError):
        transaction.watch("reame:worker:0")
        client.set("reame:worker:0", 2)
        transaction.multi()
        transaction.get("k0").execute()
    with pytest.raises(redis.ResponseError, match="in memory"):
        client.rename("k0", "reame:worker:0")
    expired = client.info("stats")["expired_keys"]
    assert client.pexpire("reame:worker:1", 1) and client.delete("reame:worker:2")
    wait_until(lambda: client.info("stats")["expired_keys"] > expired, "the expiry", 10)
    assert client.dbsize() == 12 and client.flushdb() and client.dbsize() == 0


def test_they_cannot_exhaust_the_memory(client):
    with pytest.raises(redis.exceptions.OutOfMemoryError):
        for n in range(40):
            client.set(f"reame:worker:{n}", bytes(1 << 20))
    assert client.set("k", "v")


def test_those_that_a_released_arca_stored_are_not_listed_twice(tmp_path):
    (tmp_path / "arca").mkdir()
    shutil.copy(FOLDER / "arca.sqlite", tmp_path / "arca")
    with start_arca(tmp_path) as arca, redis.Redis(port=arca.port) as client:
        client.sadd("reame:workers", "w")
        assert client.keys("reame:worker*") == [b"reame:workers"]
