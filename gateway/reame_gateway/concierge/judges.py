"""The two models' part in a concierge's answer."""

import asyncio
from collections.abc import Sequence

import msgspec
import structlog

from reame.errors import RequestError
from reame.fleet import ModelCard
from reame.messages import Job
from reame_gateway.answers import Answers
from reame_gateway.concierge import consulting, likelihood
from reame_gateway.concierge.selector import Selection
from reame_gateway.routing.registry import Registry
from reame_gateway.updates import Order, collect

log = structlog.get_logger()

_SHORTLIST = 8


class Judges:
    def __init__(self, facts: Sequence[str], answers: Answers, registry: Registry) -> None:
        self._facts = facts
        self._answers = answers
        self._registry = registry

    async def warm(self) -> bool:
        try:
            model, sheet = await self._model_and_sheet()
            order = Order(model.name, likelihood.warming_job(sheet), relayed=True)
            await collect(self._answers.updates(order))
        except RequestError as error:
            log.warning("could not warm a concierge", reason=error.problem.code)
            return False
        return True

    async def review(self, selection: Selection, question: str, no_store: bool) -> Selection:
        """The selector's odds, with the small model's opinion of the likeliest few."""
        model, sheet = await self._model_and_sheet()
        judged = selection.first(likelihood.MOST_JUDGED)
        jobs = likelihood.scoring_jobs(sheet, list(judged.odds), question)
        answers = await asyncio.gather(
            *(collect(self._answers.updates(_order(model.name, job, no_store))) for job in jobs)
        )
        replies = [answer.texts[0] for answer in answers]
        return likelihood.reviewed(judged, replies, likelihood.weights_for(model.parameters, sheet))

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

    async def _model_and_sheet(self) -> tuple[ModelCard, Sequence[str]]:
        """The default model, and what all its workers have the context to read."""
        workers = self._registry.workers_of(await self._registry.resolve(None))
        model = min((worker.model for worker in workers), key=lambda card: card.context_tokens)
        return model, likelihood.background(self._facts, model.context_tokens)


def _order(model: str, job: Job, no_store: bool) -> Order:
    return Order(model, msgspec.structs.replace(job, no_store=no_store), not no_store, relayed=True)
