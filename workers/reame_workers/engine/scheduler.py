"""Decides who is in the batch, and how many of each one's tokens the next step computes.

There is no prefill phase and no decode phase. A sequence has tokens, some of which have KV; a step
computes more of them, and asks for logits when it reaches the last.
"""

from collections import deque
from typing import NamedTuple

from reame.protocol.jobs import is_background
from reame.protocol.stats import Counters
from reame_workers.backends.protocol import Backend
from reame_workers.engine.sequence import Sequence
from reame_workers.prefix.cache import PrefixCache
from reame_workers.prefix.lease import Lease

# Cells left free for each running answer when another is admitted. No `max_tokens` is reserved,
# so this only makes preemption rare.
_HEADROOM_CELLS = 32


class BatchItem(NamedTuple):
    sequence: Sequence
    lease: Lease
    rows: int
    # Whether the rows reach the sequence's last token, whose logits give the next.
    samples: bool

    @classmethod
    def of(cls, sequence: Sequence, lease: Lease, rows: int) -> "BatchItem":
        return cls(sequence, lease, rows, rows == sequence.pending and not sequence.is_prefill)


class Scheduler:
    def __init__(self, backend: Backend, cache: PrefixCache, counters: Counters) -> None:
        self._backend = backend
        self._cache = cache
        self._counters = counters
        self.waiting: deque[Sequence] = deque()
        # In order of admission.
        self.running: dict[Sequence, Lease] = {}

    def plan(self) -> list[BatchItem]:
        """The next batch. Empty when there is no work, or all of it waits for the disk."""
        self._admit()
        while True:
            batch = self._share_rows()
            if self._cache.reclaim(sum(item.rows for item in batch)):
                return batch
            if self._cache.saving:
                return []  # Their cells come free in a moment.
            self._preempt(next(reversed(self.running)))

    def spare_rows(self, batch: list[BatchItem]) -> int:
        """The room that a planned batch leaves for drafts. A draft never preempts anyone."""
        rows = sum(item.rows for item in batch)
        wanted = min(self._backend.traits.max_rows, rows + self._backend.traits.efficient_rows)
        self._cache.reclaim(wanted)
        return min(wanted, self._backend.free_cells) - rows

    def branch(self, clone: Sequence, parent: Lease, length: int) -> None:
        """Adds a sequence that shares its parent's KV. Without room, it is next in the queue."""
        if len(self.running) < self._backend.traits.parallel:
            clone.lease = self._cache.branch(clone.query, parent, length)
        if clone.lease:
            self.running[clone] = clone.lease
        else:
            self.waiting.appendleft(clone)

    def remove(self, sequence: Sequence) -> None:
        if sequence in self.running:
            self._cache.close(self.running.pop(sequence))
            sequence.lease = None
        else:
            self.waiting.remove(sequence)

    def _admit(self) -> None:
        everyone = (*self.running, *self.waiting)
        warming = all(is_background(sequence.job) for sequence in everyone)
        for sequence in [s for s in self.running if is_background(s.job) and not warming]:
            self._preempt(sequence)
        for sequence in [s for s in self.waiting if is_background(s.job) == warming]:
            if len(self.running) == self._backend.traits.parallel:
                return
            if self._cache.will_compute(sequence.query):
                continue  # A running sequence is reading the same prefix: share it when read.
            if not self._start(sequence):
                return

    def _start(self, sequence: Sequence) -> bool:
        match = self._cache.match(sequence.query)
        held = {lease.slot: lease.length for lease in self.running.values()}
        if match.source:
            held.setdefault(match.source.slot, match.length)
        owed = sum(other.pending + _HEADROOM_CELLS for other in self.running)
        needed = self._backend.cells_held(held) + owed + len(sequence.tokens) - match.length
        if needed > self._backend.traits.pool_cells:
            return False
        sequence.lease = self._cache.open(sequence.query, match)
        if sequence.lease:
            self.waiting.remove(sequence)
            self.running[sequence] = sequence.lease
        return sequence.lease is not None

    def _preempt(self, sequence: Sequence) -> None:
        """Back to the head of the queue. The prefix cache keeps what it can of its KV."""
        self.remove(sequence)
        self.waiting.appendleft(sequence)
        self._counters.preemptions += 1

    def _share_rows(self) -> list[BatchItem]:
        ready = [
            BatchItem.of(s, lease, lease.runnable)
            for s, lease in self.running.items()
            if lease.ready
        ]
        single = [item for item in ready if item.rows == 1]
        longer = [item for item in ready if item.rows > 1]
        budget = self._step_rows(sum(item.rows for item in ready), len(single))
        return single + _share_out(longer, max(0, budget - len(single)))

    def _step_rows(self, wanted: int, single: int) -> int:
        most, efficient = self._backend.traits.max_rows, self._backend.traits.efficient_rows
        for sequence, lease in self.running.items():
            if not lease.ready or lease.length >= sequence.prompt_length:
                # Someone waits for this step to end, so it is as short as it can efficiently be.
                return min(most, max(efficient, 2 * single))
        # The last step of a prompt is not left a slow stub.
        return wanted - efficient if most < wanted < most + efficient else most


def _share_out(wanted: list[BatchItem], budget: int) -> list[BatchItem]:
    """The oldest is sure of half the rows; the rest go to the shortest first.

    So a question does not wait behind a long document, and a long document is never starved.
    """
    granted = [0] * len(wanted)
    if wanted:
        granted[0] = min(wanted[0].rows, budget // 2)
        budget -= granted[0]
    for index in sorted(range(len(wanted)), key=lambda index: wanted[index].rows):
        extra = min(wanted[index].rows - granted[index], budget)
        granted[index] += extra
        budget -= extra
    return [
        BatchItem.of(item.sequence, item.lease, rows)
        for item, rows in zip(wanted, granted, strict=True)
        if rows
    ]
