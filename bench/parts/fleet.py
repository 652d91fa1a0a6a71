"""The fleet: routing, a newcomer's first answer, and requests through faults."""

import contextlib
import random
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

from bench import jobs
from bench.arms import read_counters
from bench.client import Client, chat
from bench.figures import Comparison, Figure
from bench.fleet import Boxes, start_arca
from bench.parts.setting import Setting
from bench.processes import Process, wait_until

FRESH = {"Cache-Control": "no-cache"}
ONE_THREAD = {"model_threads": 1}


@contextlib.contextmanager
def _fleet(setting: Setting, **settings: object) -> Iterator[tuple[Process, Boxes, Client]]:
    directory = setting.fresh("fleet")
    with (
        start_arca(directory) as arca,
        Boxes(directory, f"127.0.0.1:{arca.port}", setting.model, **settings) as boxes,
    ):
        yield arca, boxes, Client(boxes.start_gateway().port, FRESH)


def await_workers(client: Client, count: int) -> None:
    wait_until(lambda: client.call("/health")["workers"] == count, f"{count} workers")


def routing(setting: Setting) -> Comparison:
    """Peers' blocks are off, or they would hide what the routing does."""
    articles, comparison = setting.data.articles()[:8], Comparison("routing")
    bodies = [jobs.question(article, number).body for article in articles for number in range(5)]
    random.Random(0).shuffle(bodies)
    with _fleet(setting) as (_, boxes, client):
        boxes.workers("alone")
        client.ask_all([{**body, "max_tokens": 1} for body in bodies])
        distinct = read_counters(client)["prefill_tokens"]
    for policy in ("cache-aware", "round-robin") * setting.rounds:
        with _fleet(setting, server_routing=policy, cache_peers=False, **ONE_THREAD) as (
            _,
            boxes,
            client,
        ):
            boxes.workers("a", "b")
            await_workers(client, 2)
            started = time.perf_counter()
            client.ask_all(bodies, clients=2)
            seconds = time.perf_counter() - started
            share = read_counters(client)["prefill_tokens"] / distinct
        comparison.add(
            policy,
            [
                Figure("prefill, over the distinct tokens", share, "times"),
                Figure("whole run", seconds, "s"),
            ],
        )
    return comparison


def newcomer(setting: Setting) -> Comparison:
    """A worker with an empty disk joins one that has read a document and done some `extract`."""
    article, comparison = setting.data.articles()[0], Comparison("newcomer")
    *earlier, last = [task.body for task in jobs.extract(setting.data, rows=7)]
    for _ in range(setting.rounds):
        with _fleet(setting) as (_, boxes, client):
            boxes.workers("veteran", server_model_id="veteran")
            cold_s = client.ask({**jobs.question(article, 0).body, "model": "veteran"}).seconds
            client.ask_all([{**body, "model": "veteran"} for body in earlier])
            boxes.workers("newcomer", server_model_id="newcomer")
            await_workers(client, 2)
            # Stored nowhere, so that neither worker learns this row from the other.
            unstored = Client(client.port, {"Cache-Control": "no-store"})
            for name in ("newcomer", "veteran"):
                before = read_counters(client)
                unstored.ask({**last, "model": name})
                accepted = (read_counters(client) - before)["accepted"]
                comparison.add(name, [Figure("drafts accepted on one new row", accepted, "tokens")])
            fetched_before = read_counters(client)["peer_hit_tokens"]
            warm_s = client.ask({**jobs.question(article, 0).body, "model": "newcomer"}).seconds
            if read_counters(client)["peer_hit_tokens"] == fetched_before:
                raise RuntimeError("the newcomer fetched nothing")
        comparison.add("newcomer", [Figure("first answer on the document", warm_s, "s")])
        comparison.add("veteran", [Figure("first answer on the document", cold_s, "s")])
    return comparison


def through_faults(
    client: Client, count: int, faults: Mapping[int, Callable[[], object]]
) -> list[Figure]:
    """Four clients send `count` requests. Each fault strikes at the request of its number."""

    def attempt(number: int) -> float | None:
        faults.get(number, lambda: None)()
        with contextlib.suppress(RuntimeError, OSError):
            return client.ask(
                chat(f"Say something about the number {number}.", max_tokens=8)
            ).seconds
        return None

    with ThreadPoolExecutor(4) as threads:
        seconds = [each for each in threads.map(attempt, range(count)) if each is not None]
    return [
        Figure("sent", count, "requests"),
        Figure("lost", count - len(seconds), "requests"),
        Figure("retried", read_counters(client)["retries"], "requests"),
        Figure("slowest", max(seconds), "s"),
    ]


def faults(setting: Setting) -> Comparison:
    comparison = Comparison("faults")
    with _fleet(setting, **ONE_THREAD) as (arca, boxes, client):
        victim, _ = boxes.workers("a", "b").values()
        await_workers(client, 2)
        plan = {40: victim.kill, 70: victim.start, 100: arca.kill, 140: arca.start}
        comparison.add("reame", through_faults(Client(client.port), 200, plan))
    return comparison
