"""All that has been fitted from a task's examples. It never changes: a refit makes a new one."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from reame_gateway.learning.columns import Cells
from reame_gateway.learning.rows import Rows, row_text
from reame_gateway.learning.span_tagger import words_of
from reame_gateway.tasks.closed_fields import ClosedFields
from reame_gateway.tasks.confidence import Confidence
from reame_gateway.tasks.copied_fields import CopiedFields
from reame_gateway.tasks.definition import Definition
from reame_gateway.tasks.examples import Example, Input, cells_of
from reame_gateway.tasks.guesses import Guess, HeldOut
from reame_gateway.tasks.open_fields import OpenFields
from reame_gateway.tasks.plan import FieldPlan
from reame_gateway.tasks.schema import Schema
from reame_gateway.tasks.shots import Shots
from reame_gateway.tasks.vectors import Vectors

# Bounds the kernel's temporary matrices, and the time between two chances to cancel.
_ROWS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Predictor:
    definition: Definition
    schema: Schema
    examples: Sequence[Example]
    plans: Mapping[str, FieldPlan]
    closed: ClosedFields | None
    copied: CopiedFields | None
    open: OpenFields | None
    # For each field, the record of the method that fills it in.
    held_out: Mapping[str, HeldOut]
    confidence: Confidence
    # For a model that writes whole outputs.
    shots: Shots
    vectors: Vectors
    # The embedding models for the closed fields' rows, and for the copied fields' words.
    row_models: Sequence[str]
    word_models: Sequence[str]
    warnings: Sequence[str]

    @property
    def needs_embedders(self) -> bool:
        return bool(self.closed or self.copied)

    async def guess(self, inputs: Sequence[Input]) -> list[dict[str, Guess]]:
        """For each input, the fields that need no language model."""
        guesses: list[dict[str, Guess]] = []
        for start in range(0, len(inputs), _ROWS_AT_ONCE):
            rows = list(map(cells_of, inputs[start : start + _ROWS_AT_ONCE]))
            by_field = await self._labels(rows) | await self._spans(rows)
            guesses += ({n: own[row] for n, own in by_field.items()} for row in range(len(rows)))
        return guesses

    async def _labels(self, rows: Sequence[Cells]) -> dict[str, list[Guess]]:
        if not self.closed:
            return {}
        vectors = await self.vectors.of_rows(self.row_models, list(map(row_text, rows)), keep=False)
        return await asyncio.to_thread(self.closed.predict, Rows(rows, vectors))

    async def _spans(self, rows: Sequence[Cells]) -> dict[str, list[Guess]]:
        if not self.copied:
            return {}
        words = await asyncio.to_thread(words_of, rows)
        vectors = await self.vectors.of_rows(self.word_models, words, keep=True)
        found = await asyncio.to_thread(
            self.copied.predict, rows, dict(zip(words, vectors, strict=True))
        )
        return {name: own for name, own in found.items() if self.held_out[name].method == "span"}
