"""Each stage of the pipeline by itself, before a scripted rest."""

import asyncio
import contextlib
import re
from unittest import mock

import pytest

from reame.config.settings import Config
from reame.errors import Problem, RequestError
from reame.protocol.events import Finished, Text
from reame.protocol.jobs import Sampling
from reame.protocol.prompts import Message
from reame.protocol.stats import GatewayCounters
from reame_gateway.pipeline.answer_store import StoredAnswer, job_digest
from reame_gateway.pipeline.deadline import Deadline
from reame_gateway.pipeline.escalation import Escalation
from reame_gateway.pipeline.exact_cache import ExactCache
from reame_gateway.pipeline.model_choice import ModelChoice
from reame_gateway.pipeline.request import Request, Started, collect
from reame_gateway.pipeline.retries import Retries
from reame_gateway.pipeline.session_turns import SessionTurns
from reame_gateway.pipeline.single_flight import SingleFlight
from reame_gateway.pipeline.stage import compose
from reame_gateway.routing.worker_client import WorkerError
from reame_gateway.sessions.session import Session, Setting
from tests.support.rig import job_of

END = Finished(("stop",), 5, 0, 1)


def chat(text="Hi", temperature=0, streamed=False, background=False, **fields):
    messages, sampling = (Message("user", text),), Sampling(temperature)
    job = job_of(messages, sampling=sampling, streamed=streamed, background=background)
    return Request(job, **{"model": "m", **fields})


def digest_of(request):
    return job_digest(request.job, b"")


class Rest:
    """Answers every request alike. `before_the_end` may wait or raise."""

    def __init__(self, text="Hello", before_the_end=None):
        self.requests, self.closed = [], 0
        self._text, self._before_the_end = text, before_the_end or mock.AsyncMock()

    async def __call__(self, request):
        self.requests.append(request)
        try:
            yield Started(request.model, "bypass", "w", "fingerprint")
            yield Text(self._text)
            await self._before_the_end()
            yield END
        finally:
            self.closed += 1


async def test_stages_run_in_the_order_of_their_list():
    def naming(letter):
        return lambda request, rest: rest(request.but(model=request.model + letter))

    answer = await collect(compose([naming("a"), naming("b")], Rest())(chat()))
    assert answer.start.model == "mab"


async def test_the_deadline_ends_a_request_and_closes_the_rest():
    rest = Rest(before_the_end=asyncio.Event().wait)
    with pytest.raises(RequestError, match="timeout_seconds"):
        await collect(Deadline(0.01)(chat(), rest))
    assert rest.closed == 1


async def test_a_background_answer_has_no_deadline_and_no_live_request_waits_for_it():
    rest = Rest(before_the_end=lambda: asyncio.sleep(0.02))
    assert (await collect(Deadline(0.001)(chat(background=True), rest))).end == END
    flights = SingleFlight(digest_of, GatewayCounters())
    await asyncio.gather(*(collect(flights(chat(background=b), rest)) for b in (True, False)))
    assert [request.job.background for request in rest.requests[1:]] == [True, False]


async def test_the_model_is_the_one_that_the_registry_names():
    stage = ModelChoice(mock.AsyncMock(**{"resolve.return_value": "served"}))
    assert (await collect(stage(chat(model=""), Rest()))).start.model == "served"


@pytest.mark.parametrize("streamed", [False, True])
async def test_only_a_client_that_has_no_text_yet_begins_again_on_another_worker(streamed):
    full = WorkerError(Problem(503, "queue_full", ""), mock.Mock(id="first"))
    rest = Rest(before_the_end=mock.AsyncMock(side_effect=[full, None]))
    stage = Retries(mock.Mock(ready={"m": [mock.Mock(id="second")]}), GatewayCounters())
    with pytest.raises(WorkerError) if streamed else contextlib.nullcontext():
        assert (await collect(stage(chat(streamed=streamed), rest))).texts[0].text == "Hello"
        assert rest.requests[1].excluded_workers == {"first"}


async def test_identical_requests_share_one_answer_even_if_the_first_client_leaves():
    release = asyncio.Event()
    stage, rest = SingleFlight(digest_of, GatewayCounters()), Rest(before_the_end=release.wait)
    first, second = stage(chat(), rest), stage(chat(), rest)
    start = await anext(first), await anext(second)
    await first.aclose()
    release.set()
    *_, end = [update async for update in second]
    assert start[0] == start[1] and end.cached_tokens == 5 and len(rest.requests) == 1
    await asyncio.gather(*(collect(stage(chat(temperature=1), rest)) for _ in range(2)))
    assert len(rest.requests) == 3


async def test_the_exact_cache_stores_a_miss_and_answers_a_hit_alone():
    answers, rest = mock.AsyncMock(digest_of=digest_of), Rest()
    answers.get.side_effect = [None, StoredAnswer((Text("Stored"),), END, "w", 1.0)]
    stage = ExactCache(answers, GatewayCounters())
    miss, hit = [await collect(stage(chat(), rest)) for _ in range(2)]
    bypass = await collect(stage(chat(reusable=False), rest))
    assert [each.start.cache for each in (miss, hit, bypass)] == ["miss", "hit", "bypass"]
    assert answers.put.await_count == 1 and answers.put.await_args.args[1] == miss
    assert hit.texts[0].text == "Stored" and len(rest.requests) == 2


@pytest.mark.parametrize(("first", "final"), [("Rome", "Rome"), ("Not sure", "Deep")])
async def test_escalation_replaces_only_an_answer_that_falls_short(first, final):
    upstream = mock.Mock(generate=mock.AsyncMock(return_value=((Text("Deep"),), END)))
    upstream.serves.return_value = False
    stage = Escalation(upstream, re.compile("sure"), Config(), GatewayCounters())
    assert (await collect(stage(chat(), Rest(first)))).texts[0].text == final


async def test_a_turn_follows_the_history_and_is_stored_only_if_it_ends():
    earlier = Message("system", "Be brief.")
    store = mock.AsyncMock(locked=lambda _: contextlib.nullcontext())
    store.read.return_value = Session("s", 0, 0, (earlier,), Setting("kept"))
    failing = Rest(before_the_end=mock.AsyncMock(side_effect=ConnectionError))
    with pytest.raises(ConnectionError):
        await collect(SessionTurns(store)(chat(session_id="s"), failing))
    store.add_turn.assert_not_awaited()
    await collect(SessionTurns(store)(chat(model="", session_id="s"), rest := Rest()))
    (turn,) = rest.requests
    assert (turn.job.prompt.messages[0], turn.model, turn.cacheable) == (earlier, "kept", False)
    assert [each.content for each in store.add_turn.await_args.args[1]] == ["Hi", "Hello"]
