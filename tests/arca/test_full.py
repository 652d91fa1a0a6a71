"""A full ARCA, or a full Redis, stops storing and nothing else."""

import contextlib
import resource
import time

import psutil
import pytest
import redis

from bench.fleet import Boxes, start_arca, start_redis
from bench.processes import wait_until
from reame.protocol.heartbeats import HEARTBEAT_INTERVAL_S, HEARTBEAT_TTL_S
from tests.released.recorded import WIRE
from tests.support.servers import Api, missing, reame

TINY = {"model_context_length": 512, "memory_kv_mb": 8, "model_threads": 1}
LONG_SESSION = {"messages": [{"role": "user", "content": "x" * 100_000}]}


@contextlib.contextmanager
def small_fleet(kind, directory, model):
    if kind == "arca":
        store = start_arca(directory, "--max-mb", 2)
    else:
        store = start_redis(directory, "--maxmemory", "3mb", "--maxmemory-policy", kind)
    with store, Boxes(directory, url := f"127.0.0.1:{store.port}", model, **TINY) as fleet:
        fleet.url, fleet.store, fleet.client = url, store, redis.Redis("127.0.0.1", store.port)
        yield fleet


def fill_with_sessions(api):
    sessions = []
    while (reply := api.send("/v1/sessions", LONG_SESSION)).status == 200:
        sessions.append(reply.json["id"])
        assert len(sessions) < 40
    assert reply.status == 503 and "reame sessions" in reply.json["error"]["message"]
    return sessions


def overfill(fleet, kind):
    """With another program's data, which Reame may not delete to make room."""
    if kind == "arca":
        fleet.client.set("theirs", bytes(4 << 20))
    else:  # Redis counts the request as memory too, so that must be small.
        fleet.client.setrange("theirs", 4 << 20, "x")


def is_full(api):
    return api.send("/health").json.get("arca_full", False)


def test_sessions_fill_arca_and_it_says_so_until_some_are_deleted(tmp_path, tiny):
    with small_fleet("arca", tmp_path, tiny) as fleet:
        gateway = fleet.start_gateway()
        api = Api(gateway.port)
        sheet = ("/v1/concierge/tea", {"text": "Tea: 2 €"})
        assert api.send(*sheet, method="PUT").status == 200
        sessions = fill_with_sessions(api)
        assert api.send(*sheet, method="PUT").status == 200, "as `reame run --concierge` does"
        (worker,) = fleet.workers("late")
        wait_until(api.ready, "a worker that started while ARCA was full", 10)
        assert api.chat("Hi").status == 200 and is_full(api)
        status = reame("status", "--arca", fleet.url).stdout
        assert worker in status and "ARCA is full" in status

        for session in sessions[:5]:
            assert api.send(f"/v1/sessions/{session}", method="DELETE").status == 200
        wait_until(lambda: not is_full(api), "room", 10)
        assert api.send("/v1/sessions", LONG_SESSION).status == 200
        assert "ARCA is full" not in reame("status", "--arca", fleet.url).stdout
        wait_until(lambda: "ARCA has room again" in gateway.log.read_text(), "the next check", 20)
        log = gateway.log.read_text()
        assert (log.count("ARCA is full"), log.count("ARCA has room again")) == (1, 1)


@pytest.mark.parametrize("kind", ["arca", "noeviction", "volatile-lru"])
def test_a_fleet_starts_answers_and_erases_while_the_store_is_full(tmp_path, tiny, kind):
    with small_fleet(kind, tmp_path, tiny) as fleet:
        fleet.client.rpush("reame:session:old", "private")
        overfill(fleet, kind)
        api = Api(fleet.start_gateway().port)
        ((worker_id, worker),) = fleet.workers("a").items()
        wait_until(api.ready, "the worker", 10)
        assert api.chat("Hi").status == 200 and is_full(api)
        wait_until(lambda: list(tmp_path.glob("a/archive/*/*")), "the archive")

        done = reame("erase", "--arca", fleet.url)
        assert done.returncode == 0 and "1 running worker" in done.stdout, done.stderr
        assert not list(tmp_path.glob("a/archive/*/*"))
        assert [fleet.client.exists(key) for key in ("reame:session:old", "theirs")] == [0, 1]
        worker.stop()
        assert worker_id not in reame("status", "--arca", fleet.url).stdout


def test_on_a_full_redis_a_released_worker_stays_and_a_dead_one_expires(tmp_path, tiny):
    """A released worker cannot write its heartbeat there, so its silence means nothing."""
    key, beat = next(item for item in WIRE["heartbeats"].items() if "smollm" in item[1])
    with small_fleet("noeviction", tmp_path, tiny) as fleet:
        fleet.client.set(key, beat)
        fleet.client.sadd("reame:workers", key.rpartition(":")[2])
        api = Api(fleet.start_gateway().port)
        wait_until(api.ready, "the released worker")
        overfill(fleet, "noeviction")
        fleet.client.delete(key)
        ((dead, worker),) = fleet.workers("a").items()
        worker.kill()
        assert dead in reame("status", "--arca", fleet.url).stdout
        time.sleep(HEARTBEAT_TTL_S + HEARTBEAT_INTERVAL_S)
        assert dead not in reame("status", "--arca", fleet.url).stdout
        assert "smollm2-135m-Q8_0" in [model.id for model in api.openai.models.list()]


def test_a_fleet_starts_and_answers_while_arcas_disk_is_full(tmp_path, tiny):
    if not hasattr(psutil.Process, "rlimit"):
        missing("Linux, to limit a running process's file size")
    with small_fleet("arca", tmp_path, tiny) as fleet:
        assert fleet.client.ping()
        limit = (1, resource.RLIM_INFINITY)
        psutil.Process(fleet.store.child.pid).rlimit(resource.RLIMIT_FSIZE, limit)
        api = Api(fleet.start_gateway().port)
        fleet.workers("a")
        wait_until(api.ready, "the worker", 10)
        assert api.chat("Hi").status == 200
        wait_until(lambda: is_full(api), "/health to say so", 10)
