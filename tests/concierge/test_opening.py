"""Opening a concierge is costly, so no stranger may cause it and no visitor may cancel it."""

import asyncio
import threading
from unittest import mock

import numpy as np
import pytest
from aiohttp.test_utils import make_mocked_request

from reame.config.settings import ConciergeConfig, Config, ServerConfig
from reame.errors import RequestError, unavailable
from reame.protocol.events import Embedding
from reame_gateway.api.guard import Guard
from reame_gateway.api.visitors import Visitors
from reame_gateway.concierge.catalog import Concierges
from reame_gateway.concierge.encoders import Encoders
from reame_gateway.concierge.index import Index
from reame_gateway.concierge.models import Models
from reame_gateway.concierge.sheet import Sheet


@pytest.fixture
def opened(monkeypatch):
    monkeypatch.setattr("reame_gateway.concierge.concierge.Concierge", opened := mock.Mock())
    return opened


@pytest.fixture
def concierges():
    store = mock.AsyncMock(**{"revision.return_value": b"1"})
    store.read.return_value = b"1", Sheet(("Tea: 2 €",), ("https://shop.example",))
    return Concierges(store, mock.Mock())


async def test_the_guard_decides_without_opening_it(concierges, opened):
    guard = Guard(ServerConfig(api_key="key"), Visitors(concierges, Config()))

    def asking_from(origin):
        headers = {"Origin": origin, "Host": "localhost"}
        return guard.check(make_mocked_request("POST", "/v1/concierge/tea/ask", headers))

    assert await asking_from("https://shop.example") is None
    with pytest.raises(RequestError, match="not allowed"):
        await asking_from("https://other.example")
    opened.assert_not_called()


async def test_it_opens_once_though_the_first_visitor_leaves(concierges, opened):
    begun, may_end = threading.Event(), threading.Event()
    opened.side_effect = lambda *_: (begun.set(), may_end.wait(10), mock.Mock(revision=b"1"))[-1]
    first, second = (asyncio.create_task(concierges.get("tea")) for _ in range(2))
    await asyncio.to_thread(begun.wait, 10)
    first.cancel()
    await asyncio.wait([first])
    may_end.set()
    assert (await second).revision == b"1" and opened.call_count == 1


async def test_a_fleet_without_the_default_embedder_is_served_by_its_own():
    async def resolve(name, kind):
        if name:
            raise unavailable("model_not_found", "There is no such model.")
        return f"own {kind}"

    async def embed(request):
        rows = np.random.default_rng(0).random((len(request.texts), 8), np.float32)
        return [Embedding(row.tobytes(), 1) for row in rows], None

    registry = mock.Mock(resolve=resolve, ready={"own rerank"}, fingerprints_of=lambda name: {name})
    models = Models(mock.Mock(embed=embed), mock.Mock(), registry, None, ConciergeConfig())
    encoders = Encoders(Index(Sheet(("Tea: 2 €",))), models)
    assert await encoders.prepare() is None and (await encoders.compare("Tea?")).meanings
    assert list(models.probes) == [{"own embedding"}]
