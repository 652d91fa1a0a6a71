"""Versions, disk use and readiness, in `reame status`, /metrics and /ready."""

import importlib.metadata
import json
import threading

import pytest

from bench.processes import wait_until
from reame.cli.on_demand import OnDemandWorkers
from reame.config.settings import Config, ModelConfig
from reame.fleet import disk_use
from reame.fleet.arca_info import read_arca_info
from reame.fleet.arca_link import ArcaLink
from reame.protocol.heartbeats import Heartbeat, ModelCard, Pace
from reame_gateway.routing import departures
from tests.support.fleets import Fleet, Store
from tests.support.other_programs import write
from tests.support.prometheus import scrape
from tests.support.servers import Api, assert_one_line, reame

VERSION = importlib.metadata.version("reame")


def test_status_and_the_metrics_give_each_version_and_the_disk_use(deployment):
    api, models = deployment.api, deployment.fleet.directory / "box" / "models"
    size_bytes = sum(path.stat().st_size for path in models.rglob("*") if path.is_file())
    wait_until(lambda: scrape(api, "reame_disk_used_bytes", "holds"), "the disk's figures")
    used = scrape(api, "reame_disk_used_bytes", "holds")
    assert (used["models"].value, used["models"].labels["path"]) == (size_bytes, str(models))
    assert scrape(api, "reame_disk_free_bytes", "holds")["blocks"].value > 0
    assert scrape(api, "reame_arca_used_bytes", "")[None].value > 0
    versions = scrape(api, "reame_version_info", "role")
    assert {role: each.labels["version"] for role, each in versions.items()} == dict.fromkeys(
        ("gateway", "worker", "arca"), VERSION
    )

    done = reame("status", "--json", "--check", "--arca", deployment.arca)
    state = json.loads(done.stdout)
    assert done.returncode == 0 and state["ready"]
    processes = [*state["workers"], *state["gateways"], state["arca"]]
    assert [each["version"] for each in processes] == [VERSION] * 3
    assert {d["holds"]: d["used_bytes"] for d in state["directories"]}["models"] == size_bytes
    assert state["arca"]["limit_bytes"] == 4096 << 20
    beat = json.loads(deployment.fleet.store.client.get(f"reame:worker:{deployment.worker_id}"))
    assert beat["token"] not in done.stdout

    tables = reame("status", "--arca", deployment.arca).stdout
    assert tables.count(f"  {VERSION}\n") == 3 and f":{models}\n" in tables


def test_a_dead_worker_fails_the_readiness_checks_and_reads_as_down(tmp_path, tiny):
    with Fleet("arca", tmp_path, tiny) as fleet:
        api = Api(fleet.start_gateway(server_api_keys="ops:key").port, "key")
        probe, status = Api(api.port), ("status", "--arca", fleet.store.url)
        assert probe.send("/ready").json["error"]["code"] == "no_worker"
        assert probe.send("/metrics").status == 401
        ((worker_id, worker),) = fleet.workers("box").items()
        wait_until(lambda: probe.send("/ready").status == 200, "readiness")
        wait_until(lambda: scrape(api, "reame_worker_up", "worker")[worker_id].value, "its figures")

        # Its last heartbeat is made to outlast the checks, without a version, as 0.1 wrote it.
        key = f"reame:worker:{worker_id}"
        worker.kill()
        beat = json.loads(fleet.store.client.get(key))
        del beat["version"]
        fleet.store.client.set(key, json.dumps(beat))
        assert probe.send("/ready").status == 503
        assert probe.send("/health").json["status"] == "ok"
        assert_one_line(checked := reame(*status, "--check"), "no worker is ready")
        assert "UNREACHABLE" in checked.stdout and "unknown\n" in checked.stdout
        wait_until(lambda: "unknown" in api.send("/metrics").body.decode(), "its last heartbeat")

        fleet.store.client.set(key, json.dumps(beat | {"draining": True}))
        wait_until(lambda: probe.send("/health").json["workers"] == 0, "the gateway to drop it")
        fleet.store.client.delete(key)
        wait_until(lambda: "worker left" in next(tmp_path.glob("gateway*/0.log")).read_text(), "it")
        assert scrape(api, "reame_worker_up", "worker")[worker_id].value == 0
        assert reame(*status).returncode == 0


def test_reame_run_needs_a_worker_from_the_start_only_if_it_was_given_a_model():
    assert OnDemandWorkers(Config(), "", "").standing_by
    assert not OnDemandWorkers(Config(ModelConfig("chat")), "", "").standing_by


def beat(worker_id, model):
    card = ModelCard(model, "digest", "engine", 128, "fingerprint", "corpus")
    return Heartbeat(worker_id, "", "token", card, Pace(0.02, 0.05), 0)


def test_departed_workers_are_forgotten_only_once_their_model_has_another(monkeypatch):
    def after(*workers):
        record.update([beat(*worker) for worker in workers])
        return sorted(each.id for each in record.workers)

    record = departures.Departures()
    assert after(("a", "chat"), ("b", "chat"), ("c", "embed")) == []
    assert after(("a", "chat")) == ["b", "c"]
    assert after(("b", "chat")) == ["a", "c"]
    monkeypatch.setattr(departures, "_KEPT_S", 0)
    assert after(("b", "chat")) == ["c"]
    assert after(("b", "chat"), ("d", "embed")) == []
    for number in range(1000, 1300):
        after((str(number), f"model {number}"))
    assert after() == [str(number) for number in range(1200, 1300)]


async def test_a_slow_disk_delays_no_reader_and_is_measured_once(home, monkeypatch):
    def slow_size(directory):
        measured.append(directory)
        assert may_end.wait(60)
        return 7

    measured, may_end, meter = [], threading.Event(), disk_use.DiskMeter(Config())
    write(home / "models" / "file", b"")
    monkeypatch.setattr(disk_use, "size_of", slow_size)
    monkeypatch.setattr(disk_use, "_FRESH_S", 3600)
    assert await meter.read() == await meter.read() == []
    may_end.set()
    while not (directories := await meter.read()):
        pass
    assert await meter.read() == directories and directories[0].used_bytes == 7
    assert measured == [home / "models"]


@pytest.mark.parametrize(("kind", "nodes"), [("redis", 1), ("cluster", 3)])
async def test_the_version_and_size_of_a_redis(tmp_path, kind, nodes):
    store = Store(kind, tmp_path)
    arca = ArcaLink(store.url, None)
    try:
        everywhere = {"target_nodes": "all"} if kind == "cluster" else {}
        store.client.config_set("maxmemory", 50 << 20, **everywhere)
        async with arca.use(timeout_s=60) as client:
            info = await read_arca_info(client)
        assert (info.program, info.version) == ("redis", store.client.info()["redis_version"])
        assert 0 < info.used_bytes < info.limit_bytes == nodes * (50 << 20)
    finally:
        await arca.aclose()
        store.stop()
