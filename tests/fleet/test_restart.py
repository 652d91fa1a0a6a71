"""Requests for users' data outlast a restart of ARCA."""

import asyncio
import contextlib

import pytest

from reame.config.settings import Config
from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError
from reame.fleet.keys import batch_key, session_key
from reame.protocol.prompts import Message
from reame_arca.service import running_arca
from reame_gateway.batches.ids import new_id
from reame_gateway.batches.store import BATCH_PREFIX, BatchStore, Change, Order
from reame_gateway.sessions.session import Setting
from reame_gateway.sessions.store import SessionStore


@pytest.fixture
async def arca():
    async with contextlib.aclosing(ArcaLink.configured(Config())) as arca:
        yield arca


async def test_a_request_that_finds_arca_down_is_answered_when_it_is_back(arca, monkeypatch):
    monkeypatch.setattr("reame.fleet.arca_link._RESTART_S", 60)
    sessions = SessionStore(arca)
    async with running_arca(Config(), None):
        session = await sessions.create((), Setting())
    reading = asyncio.create_task(sessions.read(session.id))
    for _ in range(20):  # Those who do not wait fail at once, as often as they try.
        with pytest.raises(ArcaUnavailableError):
            async with arca.use(background=True) as client:
                await client.ping()
    async with running_arca(Config(), None):
        assert (await reading).id == session.id


async def test_a_first_write_that_was_sent_twice_counts_once(arca):
    sessions, batches = SessionStore(arca), BatchStore(arca)
    order = Order(new_id(BATCH_PREFIX), 1, "file-1", "/v1/embeddings", None, 1, None)
    async with running_arca(Config(), None):
        session = await sessions.create((Message("user", "Hello"),), Setting())
        await batches.create(order, Change("in_progress"))
        async with arca.use(background=True, timeout_s=60) as client:
            for key in (session_key(session.id), batch_key(order.id)):
                await client.rpush(key, *await client.lrange(key, 0, -1))
        assert (await sessions.read(session.id)).messages == session.messages
        assert (await batches.read(order.id)).status == "in_progress"
