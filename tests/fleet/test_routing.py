"""Who gets a job, and when a peer's block is worth fetching."""

import asyncio
import contextlib
from types import SimpleNamespace
from unittest import mock

import aiohttp
import pytest
from aiohttp import test_utils, web

from reame.fleet.arca_link import ArcaLink
from reame.protocol.events import Embedded, Embedding
from reame.protocol.heartbeats import Heartbeat, ModelCard, Pace
from reame.protocol.stats import GatewayCounters
from reame_gateway.embeddings import EmbeddingRequest, Embeddings
from reame_gateway.routing.hints import Hints
from reame_gateway.routing.router import Router
from reame_gateway.routing.short_jobs import ShortJobs
from reame_workers.fleet.peers import Peers
from reame_workers.prefix.blocks import Block
from tests.support.rig import job_of

DOCUMENT = "word " * 800


def worker(name, slowness=1, url="", **fields):
    card = ModelCard("m", "digest", "engine", 4096, "fingerprint", "corpus")
    return Heartbeat(name, url, "token", card, Pace(0.02 * slowness, 0.05 * slowness), 0, **fields)


@pytest.fixture
async def route():
    """Assigns jobs and keeps them open, with no ARCA."""
    arca = ArcaLink("127.0.0.1:1", None)
    arca.healthy = False
    registry = SimpleNamespace(
        workers_of=lambda _: assign.workers,
        suspects=set,
        among=lambda _, ids: [w for w in assign.workers if w.id in ids],
    )
    router = Router(registry, Hints(arca), "us", round_robin=False)

    async def assign(prompt, finish=True, **fields):
        job = router.assign("m", job_of(prompt, **fields), set())
        async with contextlib.AsyncExitStack() as now:
            ticket = await (now if finish else later).enter_async_context(job)
        return ticket.worker.id

    async with contextlib.AsyncExitStack() as later:
        yield assign


async def test_the_holder_of_a_prefix_gets_its_questions_until_it_is_too_busy(route):
    route.workers = [worker("a"), worker("b")]
    holder = await route(DOCUMENT)
    chosen = [await route(f"{DOCUMENT} question {n}", finish=False) for n in range(12)]
    assert chosen[:4] == [holder] * 4 and set(chosen) == {"a", "b"}


async def test_a_batch_spreads_over_the_workers_and_sends_no_live_job_away(route):
    route.workers = [worker("a"), worker("b")]
    holder = await route(DOCUMENT)
    rows = [await route(f"{DOCUMENT} row {n}", False, background=True) for n in range(12)]
    assert rows[0] == holder and set(rows) == {"a", "b"}
    other = await route(other_document := "text " * 800)
    route.workers = [worker(other)]
    for number in range(50):
        await route(f"row {number}", False, background=True)
    route.workers = [worker("a"), worker("b")]
    assert await route(f"{other_document} question") == other


async def test_unrelated_jobs_go_to_the_idle_and_the_fast(route):
    route.workers = [
        worker("slow", 3),
        worker("busy", requests={"them": 9}),
        worker("stale", requests={"us": 9}),
    ]
    assert [await route(f"job {n}") for n in range(3)] == ["stale"] * 3
    assert "slow" in [await route(f"job {n}", finish=False) for n in range(8)]


@pytest.mark.parametrize(("prompt_token_s", "fetches"), [(1.0, 3), (0.0001, 1)])
async def test_blocks_are_fetched_only_while_that_beats_computing_them(prompt_token_s, fetches):
    async def serve(_request):
        await asyncio.sleep(0.02)
        return web.Response(body=b"block")

    app = web.Application()
    app.router.add_get("/blocks/{name}", serve)
    async with (
        test_utils.TestServer(app, host="127.0.0.1") as server,
        aiohttp.ClientSession() as http,
    ):
        index = mock.AsyncMock(**{"holders.return_value": [{"shelf"}]})
        peers = Peers(None, index, http, lambda: Pace(prompt_token_s, 1))
        peers._worker_of = mock.AsyncMock(return_value=worker("peer", url=str(server.make_url(""))))
        fetched = [await asyncio.to_thread(peers.fetch, Block(b"k", 0, 32)) for _ in range(3)]
    assert fetched.count((b"block", "shelf")) == fetches


async def test_a_holder_is_found_among_a_hundred_workers(route):
    route.workers = [worker(f"w{n}") for n in range(100)]
    assert len({await route(f"{DOCUMENT} question {n}") for n in range(50)}) == 1
    assert len({await route(f"job {n}") for n in range(100)}) == 100


async def test_each_embedding_worker_takes_its_turn_whatever_else_is_routed():
    workers, served = [worker("a"), worker("b")], []
    registry = SimpleNamespace(workers_of=lambda _: workers, suspects=set, among=lambda *_: [])
    registry.holding = contextlib.nullcontext
    router = Router(registry, None, "us", round_robin=False)

    async def run(chosen, _job):
        served.append(chosen.id)
        yield Embedded((Embedding(b"", 1),))

    jobs = ShortJobs(registry, router, SimpleNamespace(run=run), GatewayCounters())
    embeddings = Embeddings(registry, jobs, None, GatewayCounters(), None)
    for _ in range(4):
        await embeddings.embed(EmbeddingRequest("m", ["text"]))
        router.next_in_turn("another model", set())
    assert served == ["a", "b", "a", "b"]
