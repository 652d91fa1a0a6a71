"""The two models' part in a concierge's answer."""

import asyncio
from collections.abc import Sequence

import structlog
from msgspec.structs import replace

from reame.errors import RequestError
from reame.protocol.heartbeats import ModelCard
from reame_gateway.concierge import consulting, likelihood
from reame_gateway.concierge.models import Models
from reame_gateway.concierge.selector import Selection
from reame_gateway.pipeline.request import Request, collect

log = structlog.get_logger()

_SHORTLIST = 8


class Judges:
    def __init__(self, facts: Sequence[str], models: Models) -> None:
        self._facts = facts
        self._serve, self._upstream = models.serve, models.upstream
        self._registry = models.registry

    async def warm(self) -> bool:
        try:
            model, sheet = await self._model_and_sheet()
            job = likelihood.warming_job(sheet)
            await collect(self._serve(Request(job, model.name, relayed=True)))
        except RequestError as error:
            log.warning("could not warm a concierge", reason=error.problem.code)
            return False
        return True

    async def review(self, selection: Selection, question: str, no_store: bool) -> Selection:
        """The selector's odds, with the small model's opinion of the likeliest few."""
        model, sheet = await self._model_and_sheet()
        judged = selection.first(likelihood.MOST_JUDGED)
        jobs = likelihood.scoring_jobs(sheet, list(judged.odds), question)
        requests = [
            Request(
                replace(job, no_store=no_store), model.name, reusable=not no_store, relayed=True
            )
            for job in jobs
        ]
        answers = await asyncio.gather(*(collect(self._serve(each)) for each in requests))
        replies = [answer.texts[0] for answer in answers]
        return likelihood.reviewed(judged, replies, likelihood.weights_for(model.parameters, sheet))

    async def escalate(
        self, selection: Selection, question: str, no_store: bool
    ) -> list[str] | None:
        """The bigger model's choice: one fact or none. None if there is no such model."""
        if not self._upstream:
            return None
        shortlist = list(selection.odds)[:_SHORTLIST]
        job = replace(consulting.choosing_job(shortlist, question), no_store=no_store)
        (reply,), _ = await self._upstream.generate(job, not no_store)
        return consulting.chosen(reply, shortlist)

    async def _model_and_sheet(self) -> tuple[ModelCard, Sequence[str]]:
        """The default model, and what all its workers have the context to read."""
        workers = self._registry.workers_of(await self._registry.resolve(None))
        model = min((worker.model for worker in workers), key=lambda card: card.context_tokens)
        return model, likelihood.background(self._facts, model.context_tokens)
