"""The columns `confidence` and `review` of a batch's output, and who filled in which cell.

An output may come back as examples. Reame must then learn what a person did to it, and none of its
own guesses.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from reame.text.cells import Record, column_key, is_unchanged, parse_number, plain_text

CONFIDENCE, REVIEW = "confidence", "review"
UNSURE = "yes"
# Only a row with no guess in it has a confidence of 1.
HIGHEST_GUESS = 0.99


class Guess(NamedTuple):
    """What Reame wrote in a row: the cells that it guessed, by field, and the row's `review`."""

    cells: dict[str, Any]
    review: str


class ReviewColumns(NamedTuple):
    confidence: str
    review: str

    def guess_confidence(self, cells: Mapping[str, Any]) -> float | None:
        """None for a row that holds no guess, or whose confidence a person cleared."""
        confidence = parse_number(cells.get(self.confidence))
        return None if confidence == 1 else confidence

    def vouched_for(
        self, cells: Mapping[str, Any], values: dict[str, Any], guesses: Sequence[Guess]
    ) -> dict[str, Any]:
        """Those of a guessed row's `values` that a person stands for.

        `guesses` are what Reame may have written there. With none, a correction cannot be told
        from a guess, and only a mark in `review` counts.
        """
        review = plain_text(cells.get(self.review)).casefold()
        was_cleared = not review and guesses and all(guess.review for guess in guesses)
        if was_cleared or review not in ("", UNSURE):
            return values
        return {
            field: value
            for field, value in values.items()
            if guesses and not any(_is_guess(field, value, guess) for guess in guesses)
        }


def find_review_columns(sample: Sequence[Record]) -> ReviewColumns | None:
    """None unless these rows are from a batch's output."""
    columns = list(dict.fromkeys(column for record in sample for column in record.cells))
    confidence, review = _last_named(CONFIDENCE, columns), _last_named(REVIEW, columns)
    if confidence is None or review is None:
        return None
    filled = [cell for record in sample if (cell := plain_text(record.cells.get(confidence)))]
    numbers = [number for cell in filled if (number := parse_number(cell)) is not None]
    marks = [plain_text(record.cells.get(review)) for record in sample]
    # A column of that name may instead hold people's reviews of a product.
    is_prose = UNSURE not in marks and 2 * sum(" " in mark for mark in marks) >= len(marks)
    is_confidence = 2 * len(numbers) >= len(filled) and all(0 <= n <= 1 for n in numbers)
    return ReviewColumns(confidence, review) if is_confidence and not is_prose else None


def _last_named(name: str, columns: list[str]) -> str | None:
    """Where the input had such a column already, the output's has `_answer` added."""
    named = (each for each in columns if re.fullmatch(f"{name}(answer)*", column_key(each)))
    return max(named, key=len, default=None)


def _is_guess(field: str, value: object, guess: Guess) -> bool:
    return any(
        column_key(name) == column_key(field) and is_unchanged(written, value)
        for name, written in guess.cells.items()
    )
