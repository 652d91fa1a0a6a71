"""Gives a job to the worker that should answer soonest: who holds its prefix, and who is busy."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Set
from dataclasses import dataclass

from reame.errors import unavailable
from reame.protocol.heartbeats import Heartbeat
from reame.protocol.jobs import Generate, TextJob, is_background, may_be_stored
from reame_gateway.routing.hints import Chain, Hints, chain_of
from reame_gateway.routing.registry import Registry

_MAX_CANDIDATES = 12
_BYTES_PER_TOKEN = 4
_TYPICAL_ANSWER_TOKENS = 64
# A newcomer joins the batch rather than waiting for its end, so it feels only part of the backlog.
_BACKLOG_SHARE = 0.5
# Workers within this factor of the best take turns. Measured speeds are noisy, and without it
# every new document would go to the one worker that measured well.
_AS_GOOD = 1.15


@dataclass(eq=False)
class Assignment:
    """A job that this gateway has out with a worker, and the time that it should still take."""

    worker: Heartbeat
    prompt_s: float
    answer_s: float
    background: bool

    def prompt_read(self) -> None:
        self.prompt_s = 0.0


class Router:
    def __init__(
        self, registry: Registry, hints: Hints, gateway_id: str, *, round_robin: bool
    ) -> None:
        self._registry = registry
        self._hints = hints
        self._gateway_id = gateway_id
        self._round_robin = round_robin
        # One for each model: with a shared count, a model might get only the even turns.
        self._turns: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
        self._assignments: dict[str, set[Assignment]] = {}

    @contextlib.asynccontextmanager
    async def assign(
        self, model: str, job: TextJob, excluded: Set[str]
    ) -> AsyncIterator[Assignment]:
        chain = chain_of(model, job)
        if chain.links and len(self._registry.workers_of(model)) > 1 and not self._round_robin:
            await self._hints.load(chain)
        # Nothing awaits until the job is recorded, so jobs that arrive together see each other.
        held = self._hints.held_bytes(chain)
        assignment = self._choose(self._candidates(model, excluded, held), job, chain, held)
        worker_id = assignment.worker.id
        if may_be_stored(job):
            self._hints.note(chain, worker_id)
        self._assignments.setdefault(worker_id, set()).add(assignment)
        try:
            yield assignment
        finally:
            assignments = self._assignments.get(worker_id, set())
            assignments.discard(assignment)
            if not assignments:
                self._assignments.pop(worker_id, None)

    def next_in_turn(self, model: str, excluded: Set[str]) -> Heartbeat:
        """For a job that is short, and that no worker has a head start on."""
        return self._candidates(model, excluded, ())[0]

    def _candidates(
        self, model: str, excluded: Set[str], holders: Iterable[str]
    ) -> list[Heartbeat]:
        """The holders of the prefix and the next few in turn, so a large fleet takes no longer."""
        workers = self._registry.workers_of(model)
        turn = next(self._turns[model]) % len(workers)
        for avoided in (excluded | self._registry.suspects(), excluded):
            in_turn = (w for w in workers[turn:] + workers[:turn] if w.id not in avoided)
            if found := list(itertools.islice(in_turn, _MAX_CANDIDATES)):
                return found + self._registry.among(model, set(holders) - avoided)
        raise unavailable("no_worker", f"Every worker for {model!r} has failed this request.")

    def _choose(
        self, candidates: list[Heartbeat], job: TextJob, chain: Chain, held: dict[str, int]
    ) -> Assignment:
        max_tokens = job.max_tokens if isinstance(job, Generate) else None
        background = is_background(job)
        answer_tokens = min(max_tokens or _TYPICAL_ANSWER_TOKENS, _TYPICAL_ANSWER_TOKENS)

        def costs_s(worker: Heartbeat) -> tuple[float, float]:
            unread_tokens = (chain.text_bytes - held.get(worker.id, 0)) / _BYTES_PER_TOKEN
            return (
                unread_tokens * worker.pace.prompt_token_s,
                answer_tokens * worker.pace.answer_token_s,
            )

        def expected_s(worker: Heartbeat) -> float:
            busy = worker.requests or worker.id in self._assignments
            backlog_s = self._backlog_s(worker, background) if busy else 0
            return sum(costs_s(worker)) + backlog_s * _BACKLOG_SHARE

        times_s = [0.0] if self._round_robin else list(map(expected_s, candidates))
        good_enough_s = min(times_s) * _AS_GOOD
        worker = next(w for w, s in zip(candidates, times_s, strict=False) if s <= good_enough_s)
        return Assignment(worker, *costs_s(worker), background)

    def _backlog_s(self, worker: Heartbeat, background: bool) -> float:
        """Our own jobs are known exactly; other gateways' only by the last heartbeat's count."""
        ours_s = sum(
            other.prompt_s + other.answer_s
            for other in self._assignments.get(worker.id, ())
            if background or not other.background  # A background job delays only its like.
        )
        theirs = sum(worker.requests.values()) - worker.requests.get(self._gateway_id, 0)
        return ours_s + theirs * _TYPICAL_ANSWER_TOKENS * worker.pace.answer_token_s
