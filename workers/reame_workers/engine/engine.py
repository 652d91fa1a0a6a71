"""The step: plan a batch, run it, apply its logits."""

import time

from reame.errors import Problem, RequestError
from reame.stats import Counters, Gauges
from reame_workers.backends.protocol import Backend, Logits, Span
from reame_workers.engine.pace import PaceMeter
from reame_workers.engine.scheduler import Scheduler, Work
from reame_workers.engine.sequence import Sequence
from reame_workers.prefix.cache import PrefixCache

_CANCELLED = Problem(499, "cancelled", "The client left.")


class Engine:
    """Only the model's thread may call it."""

    def __init__(
        self, backend: Backend, cache: PrefixCache, meter: PaceMeter, counters: Counters
    ) -> None:
        self._backend = backend
        self._cache = cache
        self._counters = counters
        self._scheduler = Scheduler(backend, cache, counters)
        self._meter = meter

    @property
    def sequences(self) -> list[Sequence]:
        return [*self._scheduler.running, *self._scheduler.waiting]

    @property
    def idle(self) -> bool:
        return not self.sequences and not self._cache.saving

    def gauges(self) -> Gauges:
        pool = self._backend.traits.pool_cells
        return Gauges(
            running_requests=len(self._scheduler.running),
            waiting_requests=len(self._scheduler.waiting),
            kv_token_bytes=self._backend.traits.token_bytes,
            kv_pool_tokens=pool,
            kv_used_tokens=pool - self._backend.free_cells,
            pending_saves=self._cache.saving,
        )

    def add(self, sequence: Sequence) -> None:
        self._scheduler.waiting.append(sequence)

    def step(self) -> bool:
        """Returns False when there is nothing to do until a request or the disk brings news."""
        started = time.perf_counter()
        self._drop_cancelled()
        self._cache.pump()
        batch = self._scheduler.plan()
        if not batch:
            return False
        spans = [self._span(work) for work in batch]
        logits = self._run(spans)
        for work, span in zip(batch, spans, strict=True):
            self._apply(work, logits[: span.outputs])
            logits = logits[span.outputs :]
        self._counters.step_seconds += time.perf_counter() - started
        return True

    def _span(self, work: Work) -> Span:
        sequence, lease, rows = work
        wants_logits = rows == sequence.pending and not sequence.job.warm
        return Span(lease.slot, sequence.tokens[lease.length :][:rows], int(wants_logits))

    def _run(self, spans: list[Span]) -> Logits:
        started = time.perf_counter()
        logits = self._backend.run(spans)
        seconds, rows = time.perf_counter() - started, sum(len(span.tokens) for span in spans)
        self._meter.observe(rows, seconds)
        self._counters.model_seconds += seconds
        self._counters.steps += 1
        self._counters.step_rows += rows
        return logits

    def _apply(self, work: Work, logits: Logits) -> None:
        sequence, lease, rows = work
        prefilled = max(0, min(rows, sequence.prompt_length - lease.length))
        sequence.prefilled += prefilled
        self._counters.prefill_tokens += prefilled
        self._cache.advance(lease, rows)
        try:
            if len(logits):
                self._counters.generated_tokens += 1
                sequence.append(sequence.choose(logits[0]))
            elif sequence.pending == 0:
                sequence.finish("stop")
        except RequestError as error:
            sequence.fail(error.problem)
        if sequence.ended:
            self._retire(sequence)

    def _drop_cancelled(self) -> None:
        for sequence in self.sequences:
            if sequence.cancelled:
                self._counters.cancelled_requests += 1
                sequence.fail(_CANCELLED)
                self._retire(sequence)

    def _retire(self, sequence: Sequence) -> None:
        self._counters.requests += 1
        self._scheduler.remove(sequence)
