"""The engine's step: plan a batch, run the model on it, and sample from the logits."""

import time
from collections.abc import Callable

from reame.errors import Problem, RequestError
from reame.protocol.stats import Counters, Gauges
from reame_workers.backends.protocol import Backend, Logits, Span
from reame_workers.drafting.drafter import Draft, Drafter, PlannedRows
from reame_workers.engine.pace import PaceMeter
from reame_workers.engine.scheduler import BatchItem, Scheduler
from reame_workers.engine.sequence import Sequence
from reame_workers.prefix.cache import PrefixCache
from reame_workers.prefix.lease import Lease

_CANCELLED = Problem(499, "cancelled", "The client left.")


class Engine:
    """Only the model's thread may call it."""

    def __init__(
        self,
        backend: Backend,
        cache: PrefixCache,
        drafter: Drafter,
        meter: PaceMeter,
        counters: Counters,
        on_answer: Callable[[Sequence], None],
    ) -> None:
        self._backend = backend
        self._cache = cache
        self._drafter = drafter
        self._meter = meter
        self._counters = counters
        self._on_answer = on_answer
        self._scheduler = Scheduler(backend, cache, counters)

    @property
    def sequences(self) -> list[Sequence]:
        return [*self._scheduler.running, *self._scheduler.waiting]

    @property
    def idle(self) -> bool:
        return not self.sequences and not self._cache.saving

    def gauges(self) -> Gauges:
        traits = self._backend.traits
        return Gauges(
            running_requests=len(self._scheduler.running),
            waiting_requests=len(self._scheduler.waiting),
            kv_token_bytes=traits.token_bytes,
            kv_pool_tokens=traits.pool_cells,
            kv_used_tokens=traits.pool_cells - self._backend.free_cells,
            pending_saves=self._cache.saving,
            token_cost_seconds=self._drafter.costs.token_s,
            row_cost_seconds=self._drafter.costs.row_s,
            draft_rows=self._drafter.rows_sent,
        )

    def add(self, sequence: Sequence) -> None:
        self._scheduler.waiting.append(sequence)
        if sequence.outcome:  # Its grammar forced the whole answer.
            self._report(sequence)
            for clone in sequence.clones:
                self.add(clone)

    def step(self) -> bool:
        """Returns False if there is nothing to do until a request arrives or a disk read ends."""
        started = time.perf_counter()
        self._drop_unwanted()
        self._cache.poll()
        batch = self._scheduler.plan()
        if not batch:
            return False
        planned = [
            PlannedRows(item.sequence, item.lease.length, item.rows, item.samples) for item in batch
        ]
        drafts = self._drafter.draft(planned, self._scheduler.spare_rows(batch))
        spans = list(map(self._span, batch, drafts))
        logits = self._run(spans)
        for item, draft, span in zip(batch, drafts, spans, strict=True):
            self._apply(item, draft, logits[: len(span.outputs)])
            logits = logits[len(span.outputs) :]
        self._counters.step_seconds += time.perf_counter() - started
        return True

    def _span(self, item: BatchItem, draft: Draft) -> Span:
        sequence, lease, rows, _ = item
        tokens, ahead = sequence.tokens[lease.length :][:rows], draft.rows
        outputs = [rows - 1] if item.samples else []
        for position in ahead:
            tokens.extend(position)
            outputs.append(len(tokens) - 1)
        limit, wanted = self._backend.traits.max_sparse_logits, None
        if limit and item.samples and sequence.grammar and sequence.decoding.logprobs is None:
            wanted = sequence.grammar.allowed_along([position[0] for position in ahead], limit)
        return Span(lease.slot, tokens, outputs, wanted)

    def _run(self, spans: list[Span]) -> Logits:
        started = time.perf_counter()
        logits = self._backend.run(spans)
        seconds, rows = time.perf_counter() - started, sum(len(span.tokens) for span in spans)
        self._meter.observe(rows, seconds)
        self._drafter.observe_step(seconds)
        self._counters.model_seconds += seconds
        self._counters.steps += 1
        self._counters.step_rows += rows
        return logits

    def _apply(self, item: BatchItem, draft: Draft, logits: Logits) -> None:
        sequence, lease, rows, _ = item
        prefilled = max(0, min(rows, sequence.prompt_length - lease.length))
        sequence.prefilled += prefilled
        self._counters.prefill_tokens += prefilled
        if item.samples:
            self._clone(sequence, lease, lease.length + rows, logits[0])
        rows += self._verify(sequence, draft, logits)
        self._backend.truncate(lease.slot, lease.length + rows)
        self._cache.advance(lease, rows)
        if sequence.is_prefill and sequence.pending == 0:
            sequence.outcome = "stop"
        if item.samples or sequence.outcome:
            self._report(sequence)

    def _clone(self, sequence: Sequence, lease: Lease, length: int, logits: Logits) -> None:
        """Starts the other candidates on the KV and the logits of the prompt that was just read."""
        clones, sequence.clones = sequence.clones, []
        for clone in clones:
            self._scheduler.branch(clone, lease, length)
        for clone in clones:
            self._verify(clone, Draft(), logits[None].copy())
            self._report(clone)

    def _verify(self, sequence: Sequence, draft: Draft, logits: Logits) -> int:
        """Samples as it would without a draft, and stops at the first token that differs from it.

        Returns the number of accepted draft rows, whose KV is kept.
        """
        accepted_rows = 0
        try:
            for position, row in enumerate(logits):
                token = sequence.advance(row)
                # Before its draft is counted, so that no reader sees more drafts than tokens.
                self._count_tokens(sequence)
                matched = self._drafter.check(draft, position, token)
                if sequence.outcome or not matched:
                    break
                accepted_rows += len(matched)
        except RequestError as error:
            sequence.outcome = error.problem
        return accepted_rows

    def _count_tokens(self, sequence: Sequence) -> None:
        generated, forced = sequence.take_uncounted()
        self._counters.generated_tokens += generated
        self._counters.forced_tokens += forced

    def _report(self, sequence: Sequence) -> None:
        if sequence.outcome:
            self._counters.requests += sequence.candidate == 0
            self._count_tokens(sequence)
        sequence.report()
        if sequence.outcome:
            self._scheduler.remove(sequence)
            if not isinstance(sequence.outcome, Problem):
                self._on_answer(sequence)

    def _drop_unwanted(self) -> None:
        for sequence in self.sequences:
            if sequence.cancelled:
                self._counters.cancelled_requests += sequence.candidate == 0
                sequence.outcome = _CANCELLED
            elif sequence.tokens_left <= 0:  # The Conclave reached a majority without it.
                sequence.outcome = "length"
            if sequence.outcome:
                self._report(sequence)
