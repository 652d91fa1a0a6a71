"""The Backend protocol on nucleo's C core."""

import itertools
import weakref
from array import array
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from reame.errors import UserError
from reame.models.nuc.file import NucFile
from reame.models.nuc.weight_types import BAND_ROWS, padded_rows
from reame_workers.backends.nucleo import binding
from reame_workers.backends.nucleo.binding import PAGE_TOKENS
from reame_workers.backends.nucleo.description import ModelDescription
from reame_workers.backends.nucleo.page_layout import PageLayout
from reame_workers.backends.nucleo.pages import PagePool
from reame_workers.backends.protocol import Logits, Payload, Span, Traits

# A span may need two more pages than its rows suggest: one for the copy of a shared page, and one
# that it only starts to fill.
SPARE_PAGES_PER_SPAN = 2


class NucleoBackend:
    def __init__(self, file: NucFile, traits: Traits, kernels: str, threads: int) -> None:
        self.traits = traits
        self._vocabulary = file.manifest.shape.vocabulary
        self._spare_pages = SPARE_PAGES_PER_SPAN * traits.parallel
        pages = traits.pool_cells // PAGE_TOKENS + self._spare_pages
        self._pool = PagePool(PageLayout(file.manifest.shape, traits.kv_type), pages, traits.slots)
        self._logits = np.zeros((traits.max_rows, padded_rows(self._vocabulary)), np.float32)
        # The C core keeps pointers into this, so it must stay alive.
        self._description = ModelDescription(file, traits.context_tokens)
        core, kv = binding.core(), self._pool.describe(traits.context_tokens)
        self._engine = core.nucleo_open(self._description.model, kv, kernels.encode(), threads)
        if not self._engine:
            raise UserError(f"nucleo cannot start {threads} threads, or is out of memory")
        # Do not close at exit, when the model's thread may still be in a step.
        weakref.finalize(self, core.nucleo_close, self._engine).atexit = False

    @property
    def free_cells(self) -> int:
        return max(0, self._pool.free_pages - self._spare_pages) * PAGE_TOKENS

    def cells_held(self, lengths: Mapping[int, int]) -> int:
        return self._pool.count(lengths) * PAGE_TOKENS

    def exclusive_cells(self, slot: int) -> int:
        return self._pool.count_exclusive(slot) * PAGE_TOKENS

    def run(self, spans: Sequence[Span]) -> Logits:
        self._check(spans)
        for span in spans:
            self._pool.extend(span.slot, len(span.tokens))
        rows, page_ids, first_rows = array("i"), array("i"), {}
        # Sorting by page table puts spans with a common prefix next to each other, so that
        # attention reads their shared pages once.
        for span in sorted(spans, key=lambda span: self._pool.tables[span.slot]):
            first_rows[span.slot] = len(rows) // 3
            start = self._pool.lengths[span.slot] - len(span.tokens)
            for position, token in enumerate(span.tokens, start):
                rows.extend((token, position, len(page_ids)))
            page_ids += self._pool.tables[span.slot]
        outputs = array("i", (first_rows[s.slot] + index for s in spans for index in s.outputs))
        bands = _wanted_bands(spans)
        batch = binding.Batch(
            *(each.buffer_info()[0] for each in (rows, page_ids, outputs)),
            None if bands is None else bands.ctypes.data,
            self._logits.ctypes.data,
            len(rows) // 3,
            len(outputs),
            0 if bands is None else len(bands),
        )
        binding.core().nucleo_step(self._engine, batch)
        return self._logits[: len(outputs), : self._vocabulary]

    def can_rewind(self, slot: int, length: int) -> bool:
        return True

    def fork(self, source: int, target: int, length: int) -> None:
        self._pool.share(source, target, length)

    def truncate(self, slot: int, length: int) -> None:
        self._pool.truncate(slot, length)

    def export(self, slot: int, start: int, end: int) -> Payload:
        return self._pool.read(slot, start, end)

    def attach(self, slot: int, end: int, payload: Payload) -> bool:
        start = self._pool.lengths[slot]
        if end <= start or len(payload) != (end - start) * self.traits.token_bytes:
            return False
        self._pool.extend(slot, end - start)
        self._pool.write(slot, start, end, payload)
        return True

    def _check(self, spans: Sequence[Span]) -> None:
        """Validates the batch, because the C core checks nothing."""
        tokens = list(itertools.chain.from_iterable(span.tokens for span in spans))
        valid = (
            0 < len(tokens) <= self.traits.max_rows
            and min(tokens) >= 0
            and max(tokens) < self._vocabulary
            and len({span.slot for span in spans}) == len(spans)
            and all(map(self._fits, spans))
        )
        if not valid:
            raise ValueError("this batch is outside the model's limits")

    def _fits(self, span: Span) -> bool:
        rows, wanted = range(len(span.tokens)), span.wanted
        return (
            self._pool.lengths[span.slot] + len(rows) <= self.traits.context_tokens
            and len(span.outputs) <= len(rows)
            and all(index in rows for index in span.outputs)
            and (wanted is None or bool(((wanted >= 0) & (wanted < self._vocabulary)).all()))
        )


def _wanted_bands(spans: Sequence[Span]) -> NDArray[np.int32] | None:
    """The bands of the output matrix to compute, or None for all if any row needs all of them."""
    wanted = [span.wanted for span in spans if span.outputs]
    listed = [tokens for tokens in wanted if tokens is not None]
    if not listed or len(listed) < len(wanted):
        return None
    return np.unique(np.concatenate(listed) // BAND_ROWS).astype(np.int32)
