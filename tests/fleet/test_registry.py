"""When the gateway reads the roster of workers."""

import math
from unittest import mock

import msgspec
import pytest

from reame.config.settings import Config
from reame.errors import RequestError
from reame.protocol.heartbeats import Heartbeat, ModelCard, Pace
from reame_gateway.routing.registry import Registry


def beat(model, kind):
    card = ModelCard(model, "digest", "engine", 128, "fingerprint", "corpus", kind=kind)
    return Heartbeat(model, "", "token", card, Pace(0.02, 0.05), 0, group="us")


async def test_a_worker_started_on_demand_is_found_however_recent_the_last_poll(monkeypatch):
    roster = [beat("chat", "text")]
    read_roster = mock.AsyncMock(return_value=roster)
    monkeypatch.setattr("reame_gateway.routing.registry.read_roster", read_roster)
    monkeypatch.setattr("reame_gateway.routing.registry._FRESH_S", math.inf)

    async def start_worker(name, kind):
        if name != "minilm":
            return None
        roster.append(beat(name, kind))
        return name

    host = mock.Mock(start=start_worker, models=mock.AsyncMock(return_value=[]))
    registry = Registry(mock.MagicMock(), "us", Config(), host)
    await registry.refresh()
    assert await registry.resolve("minilm", "embedding") == "minilm"
    reads = read_roster.await_count
    with pytest.raises(RequestError, match="no embedding model 'other'"):
        await registry.resolve("other", "embedding")
    assert read_roster.await_count == reads


async def test_a_worker_of_another_protocol_is_not_used_and_clients_are_told_why(monkeypatch):
    newer = msgspec.structs.replace(beat("chat", "text"), protocol=2)
    monkeypatch.setattr(
        "reame_gateway.routing.registry.read_roster", mock.AsyncMock(return_value=[newer])
    )
    with pytest.raises(RequestError, match="same release of Reame"):
        await Registry(mock.MagicMock(), "us", Config()).resolve(None)


@pytest.mark.parametrize(("beat_after_s", "is_kept"), [(5, False), (60, True)])
async def test_a_worker_that_failed_and_recovered_outlasts_a_restart_of_arca(
    monkeypatch, beat_after_s, is_kept
):
    worker, clock = beat("chat", "text"), mock.Mock(**{"monotonic.return_value": 0})
    rosters = mock.AsyncMock(side_effect=[[worker], [worker], []])
    monkeypatch.setattr("reame_gateway.routing.registry.read_roster", rosters)
    monkeypatch.setattr("reame_gateway.routing.registry.time", clock)
    registry = Registry(mock.MagicMock(full=False), "us", Config())
    await registry.refresh()
    registry.suspect(worker)
    clock.monotonic.return_value = beat_after_s
    await registry.refresh()
    await registry.refresh()
    assert ("chat" in registry.ready) == is_kept
