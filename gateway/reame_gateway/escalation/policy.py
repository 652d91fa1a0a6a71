"""Decides which answers go to the bigger model, and what stands when that one fails."""

import asyncio
import contextlib
import re
import time
from typing import Protocol

import msgspec
import structlog

from reame.config import Config, EscalationConfig
from reame.errors import RequestError, UserError
from reame.messages import Finished, Job, Text, TokenPrompt
from reame.stats import GatewayCounters
from reame_gateway.exact_cache import job_digest
from reame_gateway.updates import Answer, Order, Source, Started, Update

log = structlog.get_logger()

# The deep road gives up this long before the request itself would, so the first answer can stand.
_MARGIN_S = 0.5
_MAX_WARMING = 8


class Road(Protocol):
    """The way to the bigger model. A failure is a RequestError."""

    @property
    def identity(self) -> list[str]:
        """All that is known to decide its answers."""

    def leads_from(self, model: str) -> bool: ...

    async def ask(self, order: Order) -> tuple[tuple[Text, ...], Finished]: ...

    async def warm(self, order: Order) -> None: ...


def compile_trigger(settings: EscalationConfig) -> re.Pattern[str] | None:
    if (settings.trigger or settings.on_split) and not (settings.endpoint or settings.model_id):
        raise UserError("[escalation] has nowhere to go: set its endpoint or its model_id")
    try:
        return re.compile(settings.trigger) if settings.trigger else None
    except re.error as error:
        raise UserError(f"escalation.trigger is not a regular expression: {error}") from None


class Escalation:
    def __init__(
        self, road: Road, trigger: re.Pattern[str] | None, config: Config, counters: GatewayCounters
    ) -> None:
        self.road = road
        self._settings = config.escalation
        self._trigger = trigger
        self._request_timeout_s = config.server.timeout_seconds
        self._counters = counters
        self._warming: dict[bytes, asyncio.Task[None]] = {}

    def covers(self, order: Order) -> bool:
        # Another model's token ids mean other text.
        portable = not isinstance(order.job.prompt, TokenPrompt)
        return portable and not order.relayed and self.road.leads_from(order.model)

    @property
    def identity(self) -> bytes:
        """Part of a stored answer's key, so that new settings get new answers."""
        settings = self._settings
        return msgspec.json.encode([*self.road.identity, settings.trigger, settings.on_split])

    async def review(self, order: Order, source: Source) -> Source:
        """Holds the text back until it is known whose answer it will be."""
        deadline = time.monotonic() + self._request_timeout_s - _MARGIN_S
        heard: list[Update] = []
        async with contextlib.aclosing(source):
            async for update in source:
                heard.append(update)
                if isinstance(update, Started):
                    yield update
        answer = Answer.of(heard)
        if self._falls_short(answer):
            answer = await self._ask_deeper(order, answer, deadline - time.monotonic())
        for update in answer.updates[1:]:
            yield update

    def warm(self, order: Order) -> None:
        """Has the bigger model read the prompt too, while nobody waits for it."""
        digest = job_digest(order.job, b"")
        if digest not in self._warming and len(self._warming) < _MAX_WARMING:
            self._warming[digest] = asyncio.create_task(self._warm(order, digest))

    async def aclose(self) -> None:
        for task in (tasks := list(self._warming.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _falls_short(self, answer: Answer) -> bool:
        def is_poor(text: Text) -> bool:
            triggers = self._trigger is not None and self._trigger.search(text.text) is not None
            return triggers or not (text.text.strip() or text.calls)

        vote = answer.end.vote
        split = self._settings.on_split and vote is not None and vote.is_split
        return split or all(map(is_poor, answer.texts))

    async def _ask_deeper(self, order: Order, first: Answer, time_left_s: float) -> Answer:
        try:
            async with asyncio.timeout(min(self._settings.timeout_seconds, time_left_s)):
                texts, end = await self.road.ask(order._replace(job=_portable(order.job)))
        except (RequestError, TimeoutError) as error:
            self._counters.escalation_failures += 1
            log.warning("escalation failed; the first answer stands", reason=_reason(error))
            return first._replace(end=msgspec.structs.replace(first.end, escalated=False))
        self._counters.escalations += 1
        end = msgspec.structs.replace(end, escalated=True, vote=first.end.vote)
        return Answer(first.start, texts, end)

    async def _warm(self, order: Order, digest: bytes) -> None:
        try:
            async with asyncio.timeout(self._request_timeout_s):
                await self.road.warm(order)
        except (RequestError, TimeoutError) as error:
            log.warning("could not warm the escalation model", reason=_reason(error))
        finally:
            del self._warming[digest]


def _portable(job: Job) -> Job:
    """One answer for each choice, and nothing that names the first model's tokens."""
    sampling = msgspec.structs.replace(job.sampling, logit_bias=())
    return msgspec.structs.replace(job, sampling=sampling, candidates=job.choices, streamed=False)


def _reason(error: Exception) -> str:
    """The code alone: a message may quote the prompt."""
    return error.problem.code if isinstance(error, RequestError) else "timeout"
