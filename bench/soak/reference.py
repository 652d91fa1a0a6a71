"""Compares answers with those of a fleet that has no caches, no drafts and no faults."""

import asyncio
import math
from collections import Counter
from collections.abc import Hashable
from typing import Any

from bench.soak.caller import Call, Caller
from bench.soak.dialects import CHAT, COMPLETIONS
from bench.soak.fleets import EMBEDDER
from bench.soak.questions import Question
from bench.soak.tally import Breach, BreachError, Tally


class Reference:
    """It is always asked in OpenAI's words, so the other dialects' translation is checked too."""

    def __init__(self, caller: Caller, tally: Tally) -> None:
        self._caller, self._tally = caller, tally
        self._replies: dict[Hashable, asyncio.Task[Any]] = {}
        self._expected: dict[Hashable, Hashable] = {}

    @property
    def alike_share(self) -> float:
        """Of all pairs of questions, those with one answer, whose crossing would go unnoticed."""
        alike = sum(math.comb(count, 2) for count in Counter(self._expected.values()).values())
        return alike / max(1, math.comb(len(self._expected), 2))

    async def check_answer(self, question: Question, answer: str) -> None:
        dialect = COMPLETIONS if question.is_raw else CHAT
        expected = await self._ask(question, dialect.whole(question))
        self._compare("answers", question, answer, expected)

    async def check_embedding(self, text: str, vector: list[float]) -> None:
        call = Call("POST", "/v1/embeddings", {"model": EMBEDDER, "input": text}, excuses=())
        (expected,) = (await self._ask(text, call))["data"]
        self._compare("embeddings", text, tuple(vector), tuple(expected["embedding"]))

    async def _ask(self, key: Hashable, call: Call) -> Any:
        if key not in self._replies:
            self._replies[key] = asyncio.create_task(self._caller.send(call))
        return await self._replies[key]

    def _compare(self, kind: str, asked: Hashable, given: Hashable, expected: Hashable) -> None:
        self._tally.compared[kind] += 1
        self._expected[asked] = expected
        if given != expected:
            breach = Breach.CROSSED if given in self._expected.values() else Breach.CHANGED
            raise BreachError(breach, f"{given!r} instead of {expected!r}, for {asked!r}")
