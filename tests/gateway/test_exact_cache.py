"""Exact repeats, twins in flight, and clients that leave."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from bench.processes import wait_until
from tests.support.servers import DOCUMENT, endless

CHAT = "/v1/chat/completions"


def cache_of(reply):
    assert reply.status == 200
    return reply.headers["X-Reame-Cache"]


def test_a_repeat_does_not_run_the_model_streamed_or_not(api):
    first = api.chat("Name a bird.")
    steps = api.counters()["steps"]
    again, streamed = (
        api.chat("Name a bird.", seed=9, metadata={"a": "b"}),
        api.chat("Name a bird.", stream=True),
    )
    assert list(map(cache_of, (first, again, streamed))) == ["miss", "hit", "hit"]
    assert again.text == first.text == streamed.events[1]["choices"][0]["delta"]["content"]
    assert again.cached == first.json["usage"]["prompt_tokens"]
    assert again.headers["X-Reame-Worker"] == first.headers["X-Reame-Worker"]
    assert api.counters()["steps"] == steps


def test_a_streamed_answer_serves_an_unstreamed_repeat(api):
    api.chat("Name a fish.", stream=True)
    assert cache_of(api.chat("Name a fish.")) == "hit"


@pytest.mark.parametrize(
    "change",
    [
        {"max_tokens": 3},
        {"stop": "x"},
        {"cache_salt": "tenant"},
        {"system": "Be kind."},
        {"logit_bias": {"5": 1}},
        {"presence_penalty": 0.1},
        {"temperature": 0.5, "seed": 1},
        {"logprobs": True},
        {"response_format": {"type": "json_object"}},
    ],
)
def test_whatever_can_change_the_answer_is_in_the_key(api, change):
    base = {"user": "Name a tree.", "max_tokens": 2}
    api.chat(**base)
    assert [cache_of(api.chat(**base | change)) for _ in range(2)] == ["miss", "hit"]


def test_an_unseeded_sample_is_never_cached(api):
    assert {cache_of(api.chat("Name a rock.", temperature=0.7)) for _ in range(2)} == {"bypass"}


def test_no_cache_skips_the_answer_and_no_store_leaves_no_prefix(api):
    def ask(directive):
        return api.chat("Why?", DOCUMENT[:300], {"Cache-Control": directive}, cache_salt="control")

    replies = [ask(each) for each in ("No-Store", "max-age=0, no-cache", "", "no-cache")]
    assert list(map(cache_of, replies)) == ["bypass", "bypass", "miss", "bypass"]
    assert [reply.cached > 0 for reply in replies] == [False, False, True, True]


def test_identical_requests_in_flight_run_once(api):
    before = api.counters()
    with ThreadPoolExecutor(8) as threads:
        replies = list(
            threads.map(lambda _: api.send(CHAT, endless("Twins", max_tokens=40)), range(8))
        )
    assert sorted(map(cache_of, replies)) == ["hit"] * 7 + ["miss"]
    assert len({reply.text for reply in replies}) == 1
    assert (api.counters() - before)["requests"] == 1


def test_a_shared_answer_runs_until_its_last_listener_leaves_and_is_then_not_stored(api):
    body, before = endless("Listeners", stream=True), api.counters()
    with api.opened(CHAT, body) as second:
        with api.opened(CHAT, body) as first:
            first.getresponse().readline()
            listener = second.getresponse()
        steps = api.counters()["steps"]
        wait_until(lambda: api.counters()["steps"] > steps + 10, "the answer to go on")
        assert api.counters()["cancelled_requests"] == before["cancelled_requests"]
        listener.close()
    wait_until(lambda: (api.counters() - before)["cancelled_requests"] == 1, "the cancellation")
    with api.opened(CHAT, body) as again:
        assert again.getresponse().headers["X-Reame-Cache"] == "miss"
    # Or the next test, on the same server, would count this request's work as its own.
    wait_until(lambda: (api.counters() - before)["cancelled_requests"] == 2, "the cancellation")


def test_a_client_that_leaves_in_prefill_stops_the_work_and_the_prefix_is_kept(api):
    body, before = {"prompt": DOCUMENT * 4, "max_tokens": 1, "cache_salt": "leaver"}, api.counters()
    with api.opened("/v1/completions", body):
        wait_until(lambda: (api.counters() - before)["prefill_tokens"], "the first chunk")
    wait_until(lambda: (api.counters() - before)["cancelled_requests"], "the cancellation")
    read = (api.counters() - before)["prefill_tokens"]
    assert read < 800
    assert api.send("/v1/completions", body | {"prompt": DOCUMENT * 2}).cached >= min(read, 700)


def test_a_full_queue_answers_503_and_leavers_free_it(api):
    with contextlib.ExitStack() as clients:
        for n in range(6):
            clients.enter_context(api.opened(CHAT, endless(f"Story {n}")))
        wait_until(
            lambda: api.gauge("running_requests") + api.gauge("waiting_requests") == 6,
            "a full queue",
        )
        refused = api.chat("One more", stream=True)
    assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    assert "max_concurrent_requests" in refused.json["error"]["message"]
    wait_until(
        lambda: api.gauge("running_requests") + api.gauge("waiting_requests") == 0, "an empty queue"
    )
    assert api.chat("One more").status == 200
