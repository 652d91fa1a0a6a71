"""What clients stored through a gateway comes back, on every store, while that gateway runs."""

import asyncio
import re

import pytest

from bench.fleet import Boxes
from bench.processes import wait_until
from tests.support.backups import backup, contents, restore
from tests.support.batches import chats, once, results, submit
from tests.support.servers import Api
from tests.support.stand_in import stand_in_worker

TASK = "/v1/tasks/queues"
SCHEMA = {"type": "object", "properties": {"queue": {"enum": ["refund", "invoice"]}}}
PRESENCE = re.compile("reame:(worker|gateway)")


@pytest.fixture(scope="module", params=["arca", "redis", "cluster"])
def api(request, stores, tmp_path_factory):
    store = stores(request.param)
    with (
        Boxes(tmp_path_factory.mktemp("boxes"), store.url) as boxes,
        stand_in_worker(store.client) as worker,
    ):
        api = Api(boxes.start_gateway().port)
        api.store, api.worker = store, worker
        yield api


def lasting(store):
    """All that has no TTL, whether or not a backup knows of it."""
    stored = contents(store.client).items()
    return {key: value for key, (value, ttl) in stored if ttl == -1 and not PRESENCE.match(key)}


def wipe(store):
    for key in lasting(store):
        store.client.delete(key)


def teach(api, *texts, queue="refund"):
    examples = [{"input": text, "output": {"queue": queue}} for text in texts]
    assert api.send(f"{TASK}/examples", {"examples": examples}).status == 200


def store_one_of_each(api):
    """Returns the paths that show them."""
    session = api.send("/v1/sessions", {}).json["id"]
    api.chat("Où est la gare? ☀", session_id=session)
    api.send(TASK, {"schema": SCHEMA}, method="PUT")
    teach(api, *(f"Parcel {number}" for number in range(150)))
    teach(api, "A bill", queue="invoice")
    api.send("/v1/concierge/shop", {"facts": ["We open at 9."]}, method="PUT")
    api.store.client.lpush("reame:unanswered:shop", '{"question":"Dogs?","last_asked":1}')
    api.store.client.lpush("reame:task-rows:unsure:queues", '{"input":"?","values":{}}')
    response = api.openai.responses.create(model="reame", input="Hello")
    empty = api.openai.files.create(file=("empty.jsonl", b""), purpose="batch")
    batch = once(api.openai, submit(api.openai, chats("One", "Two")), "completed")
    wait_until(lambda: not api.store.client.exists("reame:batch:open"), "the batch to be closed")
    return [
        f"/v1/sessions/{session}",
        f"{TASK}/examples",
        "/v1/concierge/shop",
        "/v1/concierge/shop/unanswered",
        f"/v1/responses/{response.id}",
        f"/v1/files/{empty.id}",
        f"/v1/files/{batch.output_file_id}/content",
        f"/v1/batches/{batch.id}",
    ]


def test_every_kind_comes_back_as_it_was(api, file):
    paths = store_one_of_each(api)
    shown, stored = [api.send(path).body for path in paths], lasting(api.store)
    everything = "1 session, 1 concierge, 1 task, 1 response, 3 files, 1 batch"
    assert f"Copied {everything} from" in asyncio.run(backup(api.store, file))
    teach(api, "Later")  # The gateway now has the task open, in a state that the backup lacks.
    wipe(api.store)
    assert f"Restored {everything} to" in asyncio.run(restore(api.store, file))
    assert lasting(api.store) == stored
    replies = [api.send(path) for path in paths]
    assert [(reply.status, reply.body) for reply in replies] == [(200, body) for body in shown]
    assert f"Already there: {everything}." in asyncio.run(restore(api.store, file))
    wipe(api.store)


@pytest.mark.parametrize("api", ["arca"], indirect=True)
def test_a_batch_that_was_running_goes_on(api, file):
    batch = submit(api.openai, chats("Quick", "wait"))
    wait_until(lambda: api.openai.batches.retrieve(batch.id).request_counts.completed, "a row")
    asyncio.run(backup(api.store, file))
    api.worker.release.set()
    once(api.openai, batch, "completed")
    wait_until(lambda: not api.store.client.exists("reame:batch:open"), "the batch to be closed")
    wipe(api.store)
    api.worker.jobs.clear()
    asyncio.run(restore(api.store, file))
    output = once(api.openai, batch, "completed").output_file_id
    assert [name for name, _ in results(api.openai, output)] == ["row-0", "row-1"]
    assert len(api.worker.jobs) == 1
    wait_until(lambda: not api.store.client.exists("reame:batch:open"), "the batch to be closed")
    wipe(api.store)
