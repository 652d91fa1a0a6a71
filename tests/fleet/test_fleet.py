"""The same fleet on every store, with only the URL changed."""

import json
import struct
import time

import pytest

from bench.processes import wait_until
from reame.protocol.heartbeats import HEARTBEAT_INTERVAL_S
from tests.support.fleets import Fleet
from tests.support.servers import Api, endless, reame
from tests.support.tiny_models import write_gguf_model

CHAT = "/v1/chat/completions"
FRESH = {"Cache-Control": "no-cache"}
EVERY_STORE = pytest.mark.parametrize("fleet", ["arca", "redis", "cluster"], indirect=True)
# The tiny model has about a token for each character, and no end-of-turn token to speak of.
TINY = {"model_context_length": 1024, "memory_kv_mb": 8}


def document(topic):
    return " ".join(f"{topic} {n} is sold at {n * 7 % 13} euros." for n in range(24))


@pytest.fixture
def fleet(request, tmp_path, smollm_nuc):
    with Fleet(getattr(request, "param", "arca"), tmp_path, smollm_nuc) as running:
        yield running


def see(api, workers):
    wait_until(lambda: set(api.workers()) == set(workers), "the gateway to see the workers")


def worker_id(reply):
    assert reply.status == 200, reply.body
    return reply.headers["X-Reame-Worker"]


def busy_worker(api):
    def running():
        return [
            name for name, stats in api.workers().items() if stats["gauges"]["running_requests"]
        ]

    wait_until(running, "a worker to start")
    return running()[0]


@EVERY_STORE
def test_what_one_box_has_computed_no_box_computes_again(fleet):
    first, second, workers = fleet.gateway(), fleet.gateway(), fleet.workers("a", "b")
    see(first, workers)
    see(second, workers)
    replies = {t: first.chat("What is cheap?", document(t), max_tokens=2) for t in ("Tea", "Rum")}
    wait_until(
        lambda: len(list(fleet.store.client.scan_iter("reame:block:*"))) >= 16, "the block index"
    )
    # A worker that another gateway is believed to keep busy may rightly be passed over.
    time.sleep(2 * HEARTBEAT_INTERVAL_S)

    for topic in ("Rum", "Rum", "Tea"):
        reply = second.chat("What is dear?", document(topic), FRESH, max_tokens=2)
        assert worker_id(reply) == worker_id(replies[topic]), "the holder of the prefix gets it"
    assert (
        second.chat("What is cheap?", document("Tea"), max_tokens=2).headers["X-Reame-Cache"]
        == "hit"
    )

    # A newcomer under its own name, so that only it can take these requests.
    first.chat("Why is the sea salty?", max_tokens=24)
    (newcomer,) = fleet.workers("c", server_model_id="newcomer")
    wait_until(
        lambda: first.workers().get(newcomer, {}).get("gauges", {}).get("archive_tokens", 0) > 100,
        "the corpus",
    )
    assert first.chat("What is new?", document("Tea"), model="newcomer", max_tokens=1).cached >= 256
    first.chat("Why is the sea salty?", None, FRESH, model="newcomer", max_tokens=24)
    stats = first.workers()[newcomer]
    assert stats["counters"]["peer_hit_tokens"] >= 256
    # Only its start: on llama.cpp, two answers may part at a near-tie.
    assert stats["drafts"]["corpus"]["accepted"] + stats["drafts"]["corpus"]["withheld_right"] >= 4

    assert reame("erase", "--arca", fleet.store.url).returncode == 0
    assert first.gauge("archive_tokens") == first.gauge("kv_used_tokens") == 0
    assert not [*fleet.directory.glob("?/cache/blocks/*-*"), *fleet.directory.glob("?/archive/*/*")]
    assert first.chat("Why is the sea salty?", max_tokens=24).headers["X-Reame-Cache"] == "miss"


@EVERY_STORE
def test_a_workers_death_costs_a_retry_unless_its_stream_has_begun(fleet):
    api, workers = fleet.gateway(), fleet.workers("a", "b", "c")
    see(api, workers)
    with api.opened(CHAT, endless(stream=True)) as connection:
        response = connection.getresponse()
        while b'"content":"' not in (line := response.readline()) or b'"role"' in line:
            pass
        workers[response.headers["X-Reame-Worker"]].kill()
        last = response.read().strip().rpartition(b"\n")[2]
    assert json.loads(last[6:])["error"]["code"] == "worker_lost"

    with api.opened(CHAT, endless("Another.", max_tokens=120)) as connection:
        steps = api.counters()["steps"]
        wait_until(lambda: api.counters()["steps"] > steps + 5, "the middle of the answer")
        workers[victim := busy_worker(api)].kill()
        response = connection.getresponse()
        assert json.loads(response.read())["usage"]["completion_tokens"] == 120
        assert response.headers["X-Reame-Worker"] != victim


def test_a_stream_whose_worker_dies_before_the_first_token_goes_on_elsewhere(fleet):
    api, workers = fleet.gateway(), fleet.workers("a", "b")
    see(api, workers)
    with api.opened(CHAT, endless(document("Oil"), stream=True, max_tokens=3)) as connection:
        response = connection.getresponse()
        workers[response.headers["X-Reame-Worker"]].kill()
        body = response.read()
    assert body.endswith(b"[DONE]\n\n") and body.count(b'"role"') == 1 and b"error" not in body
    assert api.counters()["retries"] == 1


@pytest.mark.parametrize("fleet", ["arca", "redis", "cluster", "tls"], indirect=True)
def test_requests_go_on_while_the_store_is_hung_down_or_wiped(fleet, tiny):
    def caching(prompt):
        stored = len(list(fleet.store.client.scan_iter("reame:answer:*")))
        api.chat(f"{prompt} {next(numbers)}")
        return len(list(fleet.store.client.scan_iter("reame:answer:*"))) > stored

    def rejoined():
        return fleet.store.client.scard("reame:workers") == 1 and caching("again")

    numbers = iter(range(10**6))
    api, workers = fleet.gateway(), fleet.workers("a", model=tiny, **TINY)
    see(api, workers)
    api.chat(document("Tea"))
    with fleet.store.hung():
        assert [api.chat(f"hung {n}").status for n in range(3)] == [200] * 3
    wait_until(rejoined, "recovery from a hang")
    fleet.store.stop()
    assert [api.chat(document(f"down {n}")[:400]).status for n in range(3)] == [200] * 3
    fleet.store.start()
    wait_until(rejoined, "recovery from a restart")
    fleet.store.client.flushall()
    assert api.chat("wiped").status == 200
    wait_until(rejoined, "recovery from a wipe")
    wait_until(
        lambda: len(list(fleet.store.client.scan_iter("reame:block:*"))) > 15,
        "the index to be rebuilt",
    )


def test_sigterm_drains_workers_and_gateways(fleet):
    api, workers = fleet.gateway(), fleet.workers("a")
    see(api, workers)
    with api.opened(CHAT, endless(max_tokens=40, stream=True)) as connection:
        response = connection.getresponse()
        for process in (*workers.values(), api.process):
            process.child.terminate()
        assert response.read().endswith(b"[DONE]\n\n")
    assert [process.child.wait(20) for process in (*workers.values(), api.process)] == [0, 0]
    assert "No workers" in reame("status", "--arca", fleet.store.url).stdout


@pytest.mark.parametrize("fault", ["deleted", "damaged"])
def test_stale_and_damaged_peer_blocks_are_a_miss_and_heal(fleet, fault):
    api = fleet.gateway()
    see(api, fleet.workers("a", server_model_id="a") | fleet.workers("b", server_model_id="b"))
    expected = api.chat("Well?", document("Tea"), model="a").text
    wait_until(lambda: any(fleet.directory.glob("a/cache/blocks/256-*")), "the blocks")
    (block,) = fleet.directory.glob("a/cache/blocks/96-*")
    key, shelf = f"reame:block:{block.name}", (block.parent / "id").read_text()
    wait_until(lambda: fleet.store.client.sismember(key, shelf), "the index")
    block.unlink() if fault == "deleted" else block.write_bytes(block.read_bytes()[:-9])
    reply = api.chat("Well?", document("Tea"), FRESH, model="b")
    assert (reply.text, reply.cached) == (expected, 64)
    assert not fleet.store.client.sismember(key, shelf)


def test_a_peers_checkpoint_serves_a_model_that_cannot_be_cut(fleet, tmp_path):
    hybrid, api = write_gguf_model(tmp_path / "hybrid.gguf", "qwen35"), fleet.gateway()
    see(
        api,
        {
            name
            for box in "ab"
            for name in fleet.workers(box, model=hybrid, server_model_id=box, **TINY)
        },
    )
    api.send(
        "/v1/warm", {"model": "a", "messages": [{"role": "system", "content": document("Tea")}]}
    )
    wait_until(lambda: fleet.store.client.exists("reame:checkpoint-lengths"), "the index")
    assert api.chat("Well?", document("Tea"), model="b").cached > 500
    assert "reame_mechanism_unusable{" in api.send("/metrics").body.decode()


def test_several_models_and_what_status_says_of_them(fleet, tiny, tmp_path):
    api = fleet.gateway()
    assert (api.send("/v1/models").status, api.chat("Hi").status) == (503, 503)
    other = write_gguf_model(tmp_path / "other.gguf", "olmoe")
    workers = fleet.workers("a", model=tiny, **TINY) | fleet.workers("b", model=other, **TINY)
    assert [worker_id(api.chat("Hi", model=name)) for name in ("tiny", "other")] == list(workers)
    ((impostor, process),) = fleet.workers("c", model=other, server_model_id="tiny", **TINY).items()
    process.kill()
    status = reame("status", "--arca", fleet.store.url).stdout
    states = {
        line.split()[0]: line.split()[3] for line in status.splitlines() if line.startswith("w-")
    }
    assert states == dict.fromkeys(workers, "ready") | {impostor: "UNREACHABLE"}
    assert "'tiny' names 2 different models" in status


def test_a_workers_port_needs_its_token_and_its_corpus_is_arcas(fleet, tiny):
    api, workers = fleet.gateway(), fleet.workers("a", model=tiny, **TINY)
    beat = json.loads(fleet.store.client.get(f"reame:worker:{next(iter(workers))}"))
    port = int(beat["url"].rpartition(":")[2])
    for path in ("/stats", "/jobs", f"/blocks/8-{'0' * 64}"):
        assert {Api(port, key).send(path).status for key in (None, "guess")} == {401}
    assert Api(port, beat["token"]).send("/stats").status == 200

    corpus = beat["model"]["corpus"]
    fleet.store.client.execute_command("ARCA.OBSERVE", struct.pack("<3I", 1, 2, 2**32 - 2), corpus)
    see(api, workers)
    wait_until(lambda: api.gauge("archive_tokens"), "the observed tokens")
    api.chat("Hi")
    wait_until(lambda: fleet.store.client.xlen(f"reame:corpus:{corpus}") == 2, "the answer")
    tokens = fleet.store.client.xrevrange(f"reame:corpus:{corpus}", count=1)[0][1][b"tokens"]
    assert fleet.store.client.execute_command("ARCA.DRAFT", tokens[:-8], 9, corpus) == tokens[-8:]


def test_a_worker_that_was_stopped_obeys_an_erasure_when_it_starts(fleet, tiny):
    api, workers = fleet.gateway(), fleet.workers("a", model=tiny, **TINY)
    api.chat(document("Tea"))
    next(iter(workers.values())).stop()
    assert reame("erase", "--arca", fleet.store.url).returncode == 0
    assert list(fleet.directory.glob("a/archive/*/*"))
    fleet.workers("a", model=tiny, **TINY)
    assert not [*fleet.directory.glob("a/archive/*/*"), *fleet.directory.glob("a/cache/blocks/*-*")]
