"""Which of a task's rows a person should look at, and in what order."""

import asyncio
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from reame_gateway.learning.arrays import Floats
from reame_gateway.learning.neighbours import ngram_cosines
from reame_gateway.learning.ngrams import NgramVectorizer, count_ngrams
from reame_gateway.learning.rows import row_text
from reame_gateway.message_json import Json
from reame_gateway.tasks.examples import Example, cells_of, input_key
from reame_gateway.tasks.field import value_key
from reame_gateway.tasks.guesses import Guess
from reame_gateway.tasks.plan import FieldPlan
from reame_gateway.tasks.predictor import Predictor
from reame_gateway.tasks.store import AnsweredRow, RowList
from reame_gateway.tasks.task import Task

_MOST_ROWS = 100
# The latest unsure rows are guessed again, since the task may have learned them meanwhile.
_RECONSIDERED = 1000
# One row in this many is a spot check, while there are some.
_SPOT_CHECK_SPACING = 10


async def rows_to_review(task: Task) -> list[Json]:
    predictor = await task.predictor()
    earlier = await _reconsidered(predictor, await _unreviewed(task, "unsure", _RECONSIDERED))
    unsure = [(row, guesses) for row, guesses, is_sure in earlier if not is_sure]
    texts = [row_text(cells_of(row.input)) for row, _ in unsure]
    doubt = 1 - np.array([row.confidence for row, _ in unsure])
    chosen = [unsure[index] for index in await asyncio.to_thread(_most_useful, texts, doubt)]
    checks = await _unreviewed(task, "spot-checks", _MOST_ROWS // _SPOT_CHECK_SPACING)
    for number, (row, guesses, _) in enumerate(await _reconsidered(predictor, checks), 1):
        if all(row.input != other.input for other, _ in chosen):
            chosen.insert(number * _SPOT_CHECK_SPACING - 1, (row, guesses))
    return [_describe(task, predictor, *each) for each in chosen[:_MOST_ROWS]]


async def _unreviewed(task: Task, kind: RowList, most: int) -> list[AnsweredRow]:
    rows: dict[bytes, AnsweredRow] = {}
    for row in await task.store.rows(task.name, kind):
        key = input_key(row.input)
        if task.examples.values(key).keys() < task.schema.fields.keys():
            # The schema may have changed since the row was run.
            fitting = next(task.schema.fitting([Example(row.input, row.values)]), None)
            rows.setdefault(key, replace(row, values=dict(fitting.values) if fitting else {}))
    return list(rows.values())[:most]


async def _reconsidered(
    predictor: Predictor, rows: Sequence[AnsweredRow]
) -> list[tuple[AnsweredRow, dict[str, Guess], bool]]:
    """Each with today's guesses, and whether they are sure. Open fields keep what was written."""
    found = []
    for row, guesses in zip(rows, await predictor.guess([it.input for it in rows]), strict=True):
        guesses = {name: it for name, it in guesses.items() if name in row.values} or guesses
        values = row.values | {name: guess.value for name, guess in guesses.items()}
        confidence = predictor.confidence.of(guesses) if guesses else 1.0
        is_sure = not predictor.open and predictor.confidence.is_sure(guesses, confidence)
        confidence = min(confidence, row.confidence) if predictor.open else confidence
        found.append((AnsweredRow(row.input, values, round(confidence, 4)), guesses, is_sure))
    return found


def _most_useful(texts: Sequence[str], doubt: Floats) -> list[int]:
    """The row that would settle the most doubt comes first: its own, and that of rows like it.
    Those then count for less, so that the next row is of another kind."""
    counts = count_ngrams(texts)
    ngrams = NgramVectorizer(counts).weigh(counts)
    likeness = np.minimum(np.square(ngram_cosines(ngrams, ngrams.T.tocsr())), 1)
    order: list[int] = []
    for _ in range(min(_MOST_ROWS, len(texts))):
        gains = doubt * (likeness @ doubt)
        gains[order] = -1
        order.append(best := int(gains.argmax()))
        doubt = doubt * (1 - likeness[best])
    return order


def _describe(
    task: Task, predictor: Predictor, row: AnsweredRow, guesses: dict[str, Guess]
) -> Json:
    values = row.values | task.examples.values(input_key(row.input))
    choices = {
        name: _ranked_labels(predictor.plans[name], guess)
        for name, guess in guesses.items()
        if guess.candidates
    }
    output = predictor.schema.output_of(values)
    return {"input": row.input, "output": output, "confidence": row.confidence, "choices": choices}


def _ranked_labels(plan: FieldPlan, guess: Guess) -> list[object]:
    values = [*guess.candidates, *(label.value for label in plan.labels)]
    return list({value_key(value): value for value in values}.values())
