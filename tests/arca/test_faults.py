"""What ARCA does when it is killed, full, or badly spoken to."""

import contextlib
import resource
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from bench.fleet import start_arca
from bench.processes import wait_until
from tests.support.servers import assert_one_line, missing, reame


def connect(process, **options):
    return redis.Redis("127.0.0.1", process.port, retry=Retry(NoBackoff(), 0), **options)


def exchange(process, data):
    """Everything that the server says before it closes the connection."""
    with socket.create_connection(("127.0.0.1", process.port), 10) as connection:
        connection.sendall(data)
        return connection.makefile("rb").read()


def test_an_acknowledged_write_survives_kill_9(tmp_path):
    def write(writer):
        with contextlib.suppress(redis.ConnectionError), connect(process) as client:
            for n in range(100_000):
                client.pipeline().set(f"{writer}:{n}", n).set(f"{writer}:{n}:twin", n).execute()
                acknowledged.append(f"{writer}:{n}")

    acknowledged = []
    with start_arca(tmp_path) as process, ThreadPoolExecutor(4) as threads:
        writers = [threads.submit(write, n) for n in range(4)]
        wait_until(lambda: len(acknowledged) > 500, "some writes")
        process.kill()
        assert [writer.result() for writer in writers] == [None] * 4
    with start_arca(tmp_path) as process, connect(process) as client:
        assert client.exists(*acknowledged) == len(acknowledged)
        assert client.dbsize() % 2 == 0, "a transaction is whole or absent"


@pytest.mark.parametrize("policy", ["volatile-lru", "allkeys-lru"])
def test_eviction_takes_the_least_recently_used(tmp_path, policy):
    with (
        start_arca(tmp_path, "--max-mb", 1, "--eviction", policy) as process,
        connect(process) as client,
    ):
        client.set("permanent", bytes(5000))
        client.set("hot", bytes(5000), ex=999)
        for n in range(400):
            client.set(f"cold:{n}", bytes(5000), ex=999)
            assert client.get("hot")
        assert client.info("memory")["used_memory"] <= 1 << 20
        kept = sorted(int(key[5:]) for key in client.scan_iter("cold:*"))
        assert kept == list(range(400 - len(kept), 400)) and len(kept) > 100
        assert client.exists("permanent") == (policy == "volatile-lru")


def test_with_nothing_to_evict_it_refuses_to_grow_and_loses_nothing(tmp_path):
    with start_arca(tmp_path, "--max-mb", 1) as process, connect(process) as client:
        with pytest.raises(redis.exceptions.OutOfMemoryError):
            for n in range(400):
                client.set(f"k{n}", bytes(5000))
        assert client.dbsize() == n
        client.delete(*(f"k{n}" for n in range(50)))
        assert client.set("again", 1)


def test_a_full_disk_is_an_error_and_loses_nothing(tmp_path):
    if not hasattr(psutil.Process, "rlimit"):
        missing("Linux, to limit a running process's file size")
    with start_arca(tmp_path) as process, connect(process) as client:
        limits = psutil.Process(process.child.pid)
        limits.rlimit(resource.RLIMIT_FSIZE, (1 << 20, resource.RLIM_INFINITY))
        with pytest.raises(redis.ResponseError, match="MISCONF ARCA cannot use its disk"):
            for n in range(400):
                client.set(f"k{n}", bytes(5000))
        assert client.dbsize() == n > 10 and client.get("k0") == bytes(5000)
        limits.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        wait_until(lambda: client.info("persistence")["aof_last_write_status"] == "ok", "recovery")
        assert client.set("after", 1)


def test_a_password(tmp_path):
    with start_arca(tmp_path, arca_password="secret") as process:
        assert exchange(process, b"GET k\r\nQUIT\r\n").startswith(b"-NOAUTH")
        for password in (None, "wrong"):
            with pytest.raises(redis.AuthenticationError):
                connect(process, password=password).ping()
        assert connect(process, password="secret").set("k", bytes(100_000))
        address = f"127.0.0.1:{process.port}"
        for command in (["gateway", "--port", 0], ["worker", "smollm2-135m"], ["status"]):
            assert_one_line(
                reame(*command, "--arca", address, arca_password="wrong"), "arca.password"
            )
        assert reame("status", "--arca", f"redis://:secret@{address}").returncode == 0


def test_malformed_input_gets_an_error_after_the_replies_that_it_is_owed(arca, client):
    assert (
        exchange(arca, b"SET k v\r\n*1\r\n$999999999\r\n")
        == b"+OK\r\n-ERR Protocol error: invalid bulk length\r\n"
    )


def test_an_http_request_runs_no_command(arca, client):
    for method in (b"POST", b"GET", b"PUT"):
        request = method + b" / HTTP/1.1\r\nHost: localhost\r\n\r\nSET planted 1\r\n"
        assert b"not HTTP" in exchange(arca, request)
    assert client.dbsize() == 0


def test_a_client_that_closes_its_side_still_gets_its_replies(arca, client):
    with socket.create_connection(("127.0.0.1", arca.port), 10) as connection:
        connection.sendall(b"INCR n\r\n" * 3000)
        connection.shutdown(socket.SHUT_WR)
        assert connection.makefile("rb").read().endswith(b":3000\r\n")


def test_a_client_that_never_reads_cannot_exhaust_it(tmp_path):
    with start_arca(tmp_path) as process, connect(process) as client:
        client.set("big", bytes(1 << 20))
        with socket.create_connection(("127.0.0.1", process.port), 20) as greedy:
            with contextlib.suppress(ConnectionError):
                for _ in range(200):
                    greedy.sendall(b"GET big\r\n" * 100_000)
            assert client.ping() and process.resident_mb < 160
        with pytest.raises(redis.ResponseError, match="reply would be over"):
            client.mget(["big"] * 5000)


def test_damage_that_a_command_meets_is_not_called_a_full_disk(tmp_path):
    with start_arca(tmp_path) as process, connect(process) as client:
        client.mset({"whole": "v", "damaged": bytes(50_000)})
    file = tmp_path / "arca" / "arca.sqlite"
    data = file.read_bytes()
    file.write_bytes(data[:-20_000] + b"\xff" * 20_000)
    with start_arca(tmp_path) as process, connect(process) as client:
        with pytest.raises(redis.ResponseError, match=r"is damaged.*reame restore"):
            client.get("damaged")
        assert client.get("whole") == b"v"


def test_a_directory_that_it_must_not_use_is_left_untouched(tmp_path):
    def start(directory):
        return reame("arca", "--port", 0, "--dir", directory)

    with start_arca(tmp_path) as process:
        connect(process).set("k", "v")
        assert_one_line(start(tmp_path / "arca"), "another ARCA holds")
    file = tmp_path / "arca" / "arca.sqlite"
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 2")
    for data, words in [
        (file.read_bytes(), "upgrade Reame"),
        (b"not a database" * 99, "not a database"),
        (file.read_bytes()[:5000], "reame restore"),
    ]:
        file.write_bytes(data)
        assert_one_line(start(tmp_path / "arca"), words)
        assert file.read_bytes() == data
    assert_one_line(start(file / "below"), "cannot create the directory")
