"""Decides which sequences are in the batch, and how many rows each of them gets.

There are no separate prefill and decode phases. Some of a sequence's tokens have KV. A step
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
    # Whether the rows include the sequence's last token, so that the next one can be sampled.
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
            batch = self._divide_rows()
            if self._cache.reclaim(sum(item.rows for item in batch)):
                return batch
            if self._cache.saving:
                return []  # Cells will be freed as soon as the pending saves end.
            self._preempt(next(reversed(self.running)))

    def spare_rows(self, batch: list[BatchItem]) -> int:
        """How many rows a planned batch leaves for drafts. Drafts never cause a preemption."""
        rows = sum(item.rows for item in batch)
        wanted = min(self._backend.traits.max_rows, rows + self._backend.traits.efficient_rows)
        self._cache.reclaim(wanted)
        return min(wanted, self._backend.free_cells) - rows

    def branch(self, clone: Sequence, parent: Lease, length: int) -> None:
        """Adds a sequence that shares its parent's KV, or queues it first if the batch is full."""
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
        background = all(is_background(sequence.job) for sequence in everyone)
        for sequence in [s for s in self.running if is_background(s.job) and not background]:
            self._preempt(sequence)
        for sequence in [s for s in self.waiting if is_background(s.job) == background]:
            if len(self.running) == self._backend.traits.parallel:
                return
            if self._cache.will_compute(sequence.query):
                continue  # A running sequence is reading the same prefix, so wait and reuse it.
            if not self._start(sequence):
                return

    def _start(self, sequence: Sequence) -> bool:
        match = self._cache.match(sequence.query)
        held = {lease.slot: lease.length for lease in self.running.values()}
        if match.source:
            held.setdefault(match.source.slot, match.length)
        promised = sum(other.pending + _HEADROOM_CELLS for other in self.running)
        needed = self._backend.cells_held(held) + promised + len(sequence.tokens) - match.length
        if needed > self._backend.traits.pool_cells:
            return False
        sequence.lease = self._cache.open(sequence.query, match)
        if sequence.lease:
            self.waiting.remove(sequence)
            self.running[sequence] = sequence.lease
        return sequence.lease is not None

    def _preempt(self, sequence: Sequence) -> None:
        """Returns the sequence to the head of the queue. The prefix cache may keep its KV."""
        self.remove(sequence)
        self.waiting.appendleft(sequence)
        self._counters.preemptions += 1

    def _divide_rows(self) -> list[BatchItem]:
        ready = [
            BatchItem.of(s, lease, lease.runnable)
            for s, lease in self.running.items()
            if lease.ready
        ]
        single = [item for item in ready if item.rows == 1]
        longer = [item for item in ready if item.rows > 1]
        budget = self._step_rows(sum(item.rows for item in ready), len(single))
        return single + _allocate_rows(longer, max(0, budget - len(single)))

    def _step_rows(self, wanted: int, single: int) -> int:
        most, efficient = self._backend.traits.max_rows, self._backend.traits.efficient_rows
        for sequence, lease in self.running.items():
            if not lease.ready or lease.length >= sequence.prompt_length:
                # A client is waiting on this step, so use the smallest efficient batch.
                return min(most, max(efficient, 2 * single))
        # Split the end of a prompt so that its last step is not inefficiently small.
        return wanted - efficient if most < wanted < most + efficient else most


def _allocate_rows(wanted: list[BatchItem], budget: int) -> list[BatchItem]:
    """Gives the oldest sequence up to half of the rows, and the rest to the shortest first.

    A short question then does not wait behind a long document, and the document still advances.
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
