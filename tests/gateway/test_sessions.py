"""Conversations that the server keeps."""

import contextlib
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from bench.processes import wait_until
from reame.fleet.arca_link import ArcaUnavailableError
from reame.protocol.prompts import Message
from reame_gateway.sessions import records
from reame_gateway.sessions.session import Setting
from reame_gateway.sessions.store import SessionStore
from tests.support.fleets import Fleet
from tests.support.servers import DOCUMENT, endless, reame, serving

SYSTEM = {"role": "system", "content": DOCUMENT}


def create(api, body=b""):
    return api.send("/v1/sessions", body).json["id"]


def act(api, session, action):
    return api.send(f"/v1/sessions/{session}/{action}", b"")


def contents(api, session):
    return [each["content"] for each in api.send(f"/v1/sessions/{session}").json["messages"]]


def test_a_turn_continues_the_conversation_and_load_goes_back_to_the_snapshot(api):
    session = create(api)
    first = api.chat("My cat is called Ziggy.", session_id=session).text
    assert act(api, session, "load").json["error"]["code"] == "session_not_saved"
    assert act(api, session, "save").json["saved_messages"] == 2
    events = api.chat(
        "What is my cat called?", session_id=session, stream=True, max_tokens=16
    ).events
    second = "".join(each["choices"][0]["delta"].get("content", "") for each in events[:-1])
    assert "Ziggy" in second
    assert contents(api, session)[1:] == [first, "What is my cat called?", second]
    assert act(api, session, "load").json["warm"]
    assert contents(api, session) == ["My cat is called Ziggy.", first]


def test_a_turn_that_fails_or_is_abandoned_leaves_no_trace_and_parallel_ones_all_stay(api):
    session = create(api)
    assert api.chat("word " * 3000, session_id=session).status == 400
    with api.opened("/v1/chat/completions", endless(session_id=session, stream=True)) as connection:
        connection.getresponse().readline()
    assert api.chat("Hi", session_id=session, n=2).status == 400
    assert api.chat("Hi", None, {"Cache-Control": "no-store"}, session_id=session).status == 400
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda word: api.chat(word, session_id=session).text, "abc"))
    assert sorted(contents(api, session)[::2]) == ["a", "b", "c"]


def test_a_deleted_session_stays_deleted_even_if_a_turn_was_running(api):
    session = create(api)
    with ThreadPoolExecutor(1) as thread:
        body = endless(session_id=session, max_tokens=150)
        running = thread.submit(api.send, "/v1/chat/completions", body)
        wait_until(lambda: api.gauge("running_requests"), "the turn to start")
        assert api.send(f"/v1/sessions/{session}", method="DELETE").json["deleted"]
    assert running.result().status == 404
    for unknown in (session, "*", "sess_" + "0" * 40):
        assert api.send(f"/v1/sessions/{unknown}").status == 404
        assert api.send(f"/v1/sessions/{unknown}", method="DELETE").status == 404
        assert act(api, unknown, "save").status == 404
        assert api.chat("Hi", session_id=unknown).status == 404


def test_a_snapshot_is_warm_after_a_kill_and_cold_but_whole_after_eviction(tiny, home):
    system = {"role": "system", "content": "the price list " * 12}
    with serving(tiny, home) as api:
        session = create(api, {"messages": [system]})
        api.chat("hello", session_id=session)
        saved = act(api, session, "save").json
        api.process.kill()
    with serving(tiny, home) as api:
        loaded = act(api, session, "load")
        assert loaded.cached == loaded.json["usage"]["prompt_tokens"] - 1
        assert loaded.json["messages"] == saved["messages"]
    shutil.rmtree(home / "cache")
    with serving(tiny, home) as api:
        loaded = act(api, session, "load")
        assert (loaded.cached, loaded.json["messages"]) == (0, saved["messages"])
        assert reame("erase").returncode == 0
        assert api.send(f"/v1/sessions/{session}").status == 404


@pytest.mark.parametrize("store", ["arca", "cluster"])
def test_a_snapshot_loads_warm_on_another_box_and_waits_for_the_store(smollm_nuc, tmp_path, store):
    with Fleet(store, tmp_path, smollm_nuc) as fleet:
        api, (first,) = fleet.gateway(), fleet.workers("one").values()
        wait_until(api.ready, "the worker")
        session = create(api, {"messages": [SYSTEM]})
        assert act(api, session, "save").json["warm"]
        assert fleet.store.client.ttl(f"reame:session:{session}") == -1
        wait_until(lambda: any(fleet.store.client.scan_iter("reame:block:*")), "the index")
        # The first box stays up to serve its blocks, under a name that gets no requests.
        first.stop()
        fleet.workers("one", server_model_id="other")
        (second,) = fleet.workers("two")
        wait_until(lambda: second in api.workers(), "the second worker")
        loaded = act(api, session, "load")
        assert loaded.headers["X-Reame-Worker"] == second and loaded.cached > 350
        fleet.store.stop()
        assert api.chat("Hi", session_id=session).status == 503
        assert api.chat("Hi").status == 200


def test_a_session_keeps_its_salt(api):
    session = create(api, {"cache_salt": "a"})
    assert api.chat("Hi", session_id=session, cache_salt="b").status == 400
    assert api.chat("Hi", session_id=session, cache_salt="a").status == 200


def test_turns_that_arrive_together_each_see_the_ones_before(api):
    session = create(api)
    with ThreadPoolExecutor(3) as threads:
        replies = list(threads.map(lambda _: api.chat("Hi", session_id=session).json, range(3)))
    assert len({reply["usage"]["prompt_tokens"] for reply in replies}) == 3


def test_a_turn_that_fails_because_arca_hangs_is_not_stored_when_arca_wakes(tiny, tmp_path):
    with Fleet("arca", tmp_path, tiny) as fleet:
        api, (worker,) = fleet.gateway(), fleet.workers("one", model_context_length=512).values()
        wait_until(api.ready, "the worker")
        session = create(api)
        body = endless(session_id=session, stream=True, max_tokens=400)
        with api.opened("/v1/chat/completions", body) as connection:
            response = connection.getresponse()
            worker.child.send_signal(signal.SIGSTOP)
            with fleet.store.hung():
                worker.child.send_signal(signal.SIGCONT)
                streamed = response.read()
        assert b"arca_unavailable" in streamed and b"[DONE]" not in streamed
        assert api.chat("Again", session_id=session).status == 200
        assert contents(api, session)[::2] == ["Again"]


async def test_a_write_that_gets_no_reply_is_repeated_and_counts_once():
    stored = [records.header_record(0)]

    async def rpushx(_key, record):
        stored.append(record)
        if len(stored) == 2:
            raise ArcaUnavailableError("TimeoutError")
        return len(stored)

    client = mock.AsyncMock(rpushx=rpushx, **{"lrange.return_value": stored})
    store = SessionStore(mock.Mock(use=lambda **_: contextlib.nullcontext(client)))
    await store.add_turn(session := "sess_" + "a" * 40, [Message("user", "Hi")], Setting())
    assert len(stored) == 3 and (await store.read(session)).messages == (Message("user", "Hi"),)
