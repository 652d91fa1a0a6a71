"""The stage that asks a bigger model when an answer falls short."""

import asyncio
import contextlib
import re

import msgspec
import structlog

from reame.config.settings import Config, EscalationConfig
from reame.errors import RequestError, UserError
from reame.protocol.events import Finished, Text
from reame.protocol.jobs import Generate, is_background
from reame.protocol.prompts import ChatPrompt, TokenPrompt
from reame.protocol.stats import GatewayCounters
from reame_gateway.pipeline.answer_store import job_digest
from reame_gateway.pipeline.request import Answer, Request, Started, Update, Updates
from reame_gateway.pipeline.stage import Handler
from reame_gateway.upstream.protocol import Upstream, failure_code

log = structlog.get_logger()

# The bigger model is given up this long before the request's deadline, so that the first answer
# can still be sent.
_MARGIN_S = 0.5
_MAX_WARMING = 8


def compile_trigger(settings: EscalationConfig) -> re.Pattern[str] | None:
    if (settings.trigger or settings.on_split) and not (settings.endpoint or settings.model_id):
        raise UserError("[escalation] has nowhere to go: set its endpoint or its model_id")
    try:
        return re.compile(settings.trigger) if settings.trigger else None
    except re.error as error:
        raise UserError(f"escalation.trigger is not a regular expression: {error}") from None


class Escalation:
    def __init__(
        self,
        upstream: Upstream,
        trigger: re.Pattern[str] | None,
        config: Config,
        counters: GatewayCounters,
    ) -> None:
        self._upstream = upstream
        self._settings = config.escalation
        self._trigger = trigger
        self._warming_timeout_s = config.server.timeout_seconds
        self._counters = counters
        self._warming: dict[bytes, asyncio.Task[None]] = {}

    def __call__(self, request: Request, rest: Handler) -> Updates:
        if self._covers(request) and isinstance(request.job, Generate):
            return self._review(request, request.job, rest)
        if self._covers(request) and is_background(request.job):
            return self._warm_both(request, rest)
        return rest(request)

    def identity(self, request: Request) -> bytes:
        """Part of a stored answer's key, so that new settings get new answers."""
        if not self._covers(request):
            return b""
        settings = self._settings
        return msgspec.json.encode([*self._upstream.identity, settings.trigger, settings.on_split])

    async def aclose(self) -> None:
        for task in (tasks := list(self._warming.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _covers(self, request: Request) -> bool:
        # To another model, token ids would mean other text, and a begun answer a finished one.
        prompt = request.job.prompt
        is_begun = isinstance(prompt, ChatPrompt) and prompt.continues
        is_portable = not (isinstance(prompt, TokenPrompt) or is_begun)
        return is_portable and not request.relayed and not self._upstream.serves(request.model)

    async def _review(self, request: Request, job: Generate, rest: Handler) -> Updates:
        """Holds the text back until it is known whose answer it will be."""
        job = msgspec.structs.replace(job, streamed=False)
        received: list[Update] = []
        async with contextlib.aclosing(rest(request.but(job=job))) as updates:
            async for update in updates:
                received.append(update)
                if isinstance(update, Started):
                    yield update
        answer = Answer.of(received)
        if self._falls_short(answer):
            answer = await self._escalate(request, job, answer)
        for update in answer.updates[1:]:
            yield update

    def _falls_short(self, answer: Answer) -> bool:
        def is_poor(text: Text) -> bool:
            triggers = self._trigger is not None and self._trigger.search(text.text) is not None
            return triggers or not (text.text.strip() or text.calls)

        vote = answer.end.vote
        split = self._settings.on_split and vote is not None and vote.is_split
        return split or all(map(is_poor, answer.texts))

    async def _escalate(self, request: Request, job: Generate, first: Answer) -> Answer:
        time_left_s = request.deadline - _MARGIN_S - asyncio.get_running_loop().time()
        try:
            async with asyncio.timeout(min(self._settings.timeout_seconds, time_left_s)):
                texts, end = await self._upstream.generate(_portable(job), request.reusable)
        except (RequestError, TimeoutError) as error:
            self._counters.escalation_failures += 1
            log.warning("escalation failed; the first answer stands", reason=failure_code(error))
            return first._replace(end=msgspec.structs.replace(first.end, escalated=False))
        self._counters.escalations += 1
        end = msgspec.structs.replace(end, escalated=True, vote=first.end.vote)
        return Answer(first.start, texts, end)

    async def _warm_both(self, request: Request, rest: Handler) -> Updates:
        """The bigger model reads second: on a shared box, the two would compete for cores."""
        async with contextlib.aclosing(rest(request)) as updates:
            async for update in updates:
                if isinstance(update, Finished):
                    self._start_warming(request)
                yield update

    def _start_warming(self, request: Request) -> None:
        digest = job_digest(request.job, b"")
        if digest not in self._warming and len(self._warming) < _MAX_WARMING:
            self._warming[digest] = asyncio.create_task(self._warm_upstream(request, digest))

    async def _warm_upstream(self, request: Request, digest: bytes) -> None:
        try:
            async with asyncio.timeout(self._warming_timeout_s):
                await self._upstream.prefill(request.job.prompt, request.job.salt)
        except (RequestError, TimeoutError) as error:
            log.warning("could not warm the escalation model", reason=failure_code(error))
        finally:
            del self._warming[digest]


def _portable(job: Generate) -> Generate:
    """One answer for each choice, and nothing that names the first model's tokens."""
    sampling = msgspec.structs.replace(job.sampling, logit_bias=())
    return msgspec.structs.replace(job, sampling=sampling, candidates=job.choices)
