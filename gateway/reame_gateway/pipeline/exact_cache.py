"""The stage that answers a repeated request from ARCA, and stores the answers to new ones."""

import contextlib
import time

from reame.protocol.stats import GatewayCounters
from reame_gateway.pipeline.answer_store import AnswerStore, is_worth_storing
from reame_gateway.pipeline.request import Answer, Request, Started, Update, Updates
from reame_gateway.pipeline.stage import Handler, Stage


class ExactCache:
    def __init__(self, answers: AnswerStore, counters: GatewayCounters) -> None:
        self._answers = answers
        self._counters = counters
        self._bypass = count_bypasses(counters)

    def __call__(self, request: Request, rest: Handler) -> Updates:
        stage = self._recall_or_store if request.cacheable else self._bypass
        return stage(request, rest)

    async def _recall_or_store(self, request: Request, rest: Handler) -> Updates:
        digest = self._answers.digest_of(request)
        if stored := await self._answers.get(request.model, digest):
            self._counters.exact_hits += 1
            self._counters.exact_saved_seconds += stored.seconds
            for update in stored.reused(Started(request.model, "hit")).updates:
                yield update
            return
        started_at = time.perf_counter()
        received: list[Update] = []
        async with contextlib.aclosing(rest(request)) as updates:
            async for update in updates:
                if isinstance(update, Started) and update.cache == "bypass":
                    self._counters.exact_misses += 1
                    update = update._replace(cache="miss")
                received.append(update)
                yield update
        answer = Answer.of(received)
        if answer.start.cache == "miss" and is_worth_storing(answer.end):
            await self._answers.put(digest, answer, time.perf_counter() - started_at)


def count_bypasses(counters: GatewayCounters) -> Stage:
    """The stage for requests that cannot use the cache, and for all when it is off."""

    def bypass(request: Request, rest: Handler) -> Updates:
        counters.exact_bypasses += 1
        return rest(request)

    return bypass
