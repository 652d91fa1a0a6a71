"""Today's gateways and workers exchange the bytes that the released ones do."""

import json

import msgspec
import pytest

from reame.protocol import wire
from reame.protocol.heartbeats import GatewayBeat, Heartbeat
from reame.protocol.jobs import Embed, Generate, Prefill, Score
from tests.released.recorded import EXCHANGES, WIRE, assert_keeps
from tests.support.servers import Reply

RECORDS = WIRE["exchanges"] + WIRE["jobs"]


def test_every_kind_of_job_is_read_and_written_as_it_was():
    kinds = set()
    for data in (record["job"].encode() for record in RECORDS):
        job = (wire.decode_embed_job if b'"texts"' in data else wire.decode_text_job)(data)
        assert wire.encode_job(job) == data
        kinds.add(type(job))
    assert kinds == {Generate, Prefill, Score, Embed}


def test_every_kind_of_event_is_read_and_written_as_it_was():
    kinds = set()
    for record in RECORDS:
        for line in filter(bytes.strip, record["events"].encode().splitlines(keepends=True)):
            event = wire.decode_event(line)
            assert wire.encode_event(event) == line
            kinds.add(type(event).__name__)
    assert kinds == {"Accepted", "Text", "Finished", "Embedded", "Failed"}


def test_heartbeats_keep_every_field():
    """A heartbeat may gain fields, because the released readers skip those they do not know."""
    for key, data in WIRE["heartbeats"].items():
        beat = msgspec.json.decode(data, type=Heartbeat if ":worker:" in key else GatewayBeat)
        assert_keeps(json.loads(msgspec.json.encode(beat)), json.loads(data))


@pytest.mark.parametrize("name", EXCHANGES)
def test_a_request_becomes_the_same_job_and_its_events_the_same_reply(upgraded, name):
    exchange = EXCHANGES[name]
    headers = {"Cache-Control": "no-cache"} | exchange["headers"]
    reply = upgraded.send(exchange["route"], exchange["body"], headers)
    job = json.loads(exchange["job"])
    path, sent_headers, _ = next(call for call in upgraded.worker.calls[::-1] if call[2] == job)
    assert path == "/jobs"
    assert sent_headers["X-Reame-Gateway"].startswith("g-")
    token = sent_headers["Authorization"].removeprefix("Bearer ")
    assert token in [json.loads(beat).get("token") for beat in WIRE["heartbeats"].values()]

    released = Reply(exchange["status"], None, exchange["reply"].encode())
    assert reply.status == released.status
    if name == "stream":
        assert streamed_text(reply) == streamed_text(released)
        found, expected = ([r.events[0], *r.events[-3:]] for r in (reply, released))
    else:
        found, expected = reply.json, released.json
    assert_keeps(found, expected, ignored={"id", "created"})


def streamed_text(reply):
    choices = [choice for event in reply.events[:-1] for choice in event["choices"]]
    return "".join(choice["delta"].get("content") or "" for choice in choices)
