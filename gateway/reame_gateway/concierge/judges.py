"""The two models' part in a concierge's answer."""

import asyncio
import itertools
import math
import statistics
from collections.abc import Sequence

import msgspec
import structlog

from reame.errors import RequestError
from reame.messages import Job
from reame_gateway.answers import Answers
from reame_gateway.concierge import consulting
from reame_gateway.concierge.selector import Selection
from reame_gateway.routing.registry import Registry
from reame_gateway.updates import Order, collect

log = structlog.get_logger()

# Each costs the small model about 40 tokens to read.
_MOST_JUDGED = 3
_RIVAL_SHARE = 0.25
_SHORTLIST = 8
# A small model's Yes or No alone is right less often than the selector. Its log-odds, added to the
# selector's with this weight, beat both.
_MODEL_WEIGHT = 1.7
# It leans further to Yes on a near miss from its own sheet than on the controls.
_MODEL_MARGIN = 0.5


class Judges:
    def __init__(self, facts: Sequence[str], answers: Answers, registry: Registry) -> None:
        self._facts = facts
        self._answers = answers
        self._registry = registry
        # By the fingerprints of the model that they were measured on.
        self._biases: dict[frozenset[str], float] = {}

    async def warm(self) -> bool:
        try:
            model = await self._registry.resolve(None)
            job = consulting.warming_job(self._background(model))
            await collect(self._answers.updates(Order(model, job, relayed=True)))
            await self._bias(model)
        except RequestError as error:
            log.warning("could not warm a concierge", reason=error.problem.code)
            return False
        return True

    async def review(self, selection: Selection, question: str, no_store: bool) -> Selection:
        """The likeliest few facts, with the small model's opinion added to their odds."""
        model, least = (
            await self._registry.resolve(None),
            max(selection.odds.values()) + math.log(_RIVAL_SHARE),
        )
        judged = [line for line, odds in selection.odds.items() if odds >= least][:_MOST_JUDGED]
        bias = await self._bias(model)
        leanings = await self._leanings(model, [(line, question) for line in judged], no_store)
        shifts = [_MODEL_WEIGHT * (leaning - bias - _MODEL_MARGIN) for leaning in leanings]
        # What was not judged does not overtake what was.
        padded = itertools.chain(shifts, itertools.repeat(min(0, *shifts)))
        return Selection.of({line: odds + next(padded) for line, odds in selection.odds.items()})

    async def escalate(
        self, selection: Selection, question: str, no_store: bool
    ) -> list[str] | None:
        """The bigger model's choice: one fact or none. None if there is no such model."""
        if not (escalation := self._answers.escalation):
            return None
        shortlist = list(selection.odds)[:_SHORTLIST]
        order = _order("", consulting.choosing_job(shortlist, question), no_store)
        (reply,), _ = await escalation.road.ask(order)
        return consulting.chosen(reply, shortlist)

    def _background(self, model: str) -> Sequence[str]:
        context = min(worker.model.context_tokens for worker in self._registry.workers_of(model))
        return self._facts if consulting.fits(self._facts, context) else ()

    async def _bias(self, model: str) -> float:
        identity = frozenset(self._registry.fingerprints_of(model))
        if identity not in self._biases:
            leanings = await self._leanings(model, consulting.CONTROLS, no_store=False)
            self._biases[identity] = statistics.mean(leanings)
        return self._biases[identity]

    async def _leanings(
        self, model: str, pairs: Sequence[tuple[str, str]], no_store: bool
    ) -> list[float]:
        background = self._background(model)
        orders = [
            _order(model, consulting.judging_job(background, *pair), no_store) for pair in pairs
        ]
        replies = await asyncio.gather(*(collect(self._answers.updates(order)) for order in orders))
        return [consulting.leaning(reply.texts[0]) for reply in replies]


def _order(model: str, job: Job, no_store: bool) -> Order:
    return Order(model, msgspec.structs.replace(job, no_store=no_store), not no_store, relayed=True)
