import json
import shutil

import pytest

from bench.processes import wait_until
from tests.released.recorded import FOLDER, WIRE
from tests.support.endpoint import mock_endpoint
from tests.support.fleets import Fleet
from tests.support.servers import serving

_REFUSAL = b'{"type":"Failed","problem":{"status":400,"code":"unrecorded","message":""}}\n'


@pytest.fixture(scope="session")
def upgraded(tmp_path_factory):
    """Today's gateway and ARCA, on the released database, with a stand-in for its workers.

    The stand-in has their heartbeats, and refuses a job whose bytes were not recorded.
    """
    directory = tmp_path_factory.mktemp("upgraded")
    (directory / "arca").mkdir()
    shutil.copy(FOLDER / "arca.sqlite", directory / "arca")
    events = {e["job"].encode(): e["events"].encode() for e in WIRE["exchanges"] + WIRE["jobs"]}
    with Fleet("arca", directory, None) as fleet, mock_endpoint() as worker:
        worker.behave = lambda _: (200, events.get(worker.request.body, _REFUSAL))
        for key, beat in WIRE["heartbeats"].items():
            if key.startswith("reame:worker:"):
                fleet.store.client.set(key, beat.replace(json.loads(beat)["url"], worker.url))
                fleet.store.client.sadd("reame:workers", json.loads(beat)["id"])
        api = fleet.gateway()
        wait_until(lambda: api.send("/health").json["workers"] == 2, "the workers")
        api.worker, api.fleet = worker, fleet
        yield api


@pytest.fixture(scope="session")
def box(tmp_path_factory):
    """Today's `reame run`, on the released model file and archive."""
    home = tmp_path_factory.mktemp("box")
    shutil.copytree(FOLDER / "archive", home / "archive")
    shutil.copy(FOLDER / "tiny.nuc", home)
    settings = {"model_context_length": 512, "server_api_key": "key"}
    with serving(home / "tiny.nuc", home, **settings) as api:
        api.home = home
        wait_until(lambda: api.gauge("archive_tokens"), "the archive")
        api.archived_at_start = api.gauge("archive_tokens")
        yield api
