"""Works out a task's output for each input, each field by the cheapest way that is right."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reame.errors import Problem, RequestError
from reame.protocol.events import Source, Verdict
from reame_gateway.message_json import Json
from reame_gateway.pipeline.request import CacheControl
from reame_gateway.tasks import escalation, prompts
from reame_gateway.tasks.examples import Example, Input, input_key, is_spot_check
from reame_gateway.tasks.field import value_key
from reame_gateway.tasks.guesses import Guess
from reame_gateway.tasks.intake import input_fault
from reame_gateway.tasks.open_fields import ask_model, is_about_the_row
from reame_gateway.tasks.predictor import Predictor
from reame_gateway.tasks.store import AnsweredRow
from reame_gateway.tasks.task import Task

# Enough to fill a few workers' batches, and far from filling one worker's queue.
_MODEL_CALLS_AT_ONCE = 16
# With an escalation model, a long run stops to learn each time that it has gone through this many
# rows, or this share of the examples' number if that is more.
_LEARNING_ROWS, _LEARNING_SHARE = 32, 0.1


class Result(NamedTuple):
    output: Json
    verdict: Verdict


@dataclass
class _Row:
    input: Input
    key: bytes
    # The values that its examples give, or that the escalation model just has.
    known: dict[str, Any]
    guesses: dict[str, Guess] = field(default_factory=dict)
    source: Source = "example"
    was_escalated: bool = False


async def run_task(
    task: Task, inputs: Sequence[Input], control: CacheControl
) -> list[Result | Problem]:
    """A Problem stands for a row that cannot be answered. Equal inputs are worked out once."""
    inputs = list(map(task.in_own_form, inputs))
    keys = list(map(input_key, inputs))
    distinct = dict(zip(keys, inputs, strict=True))
    results: dict[bytes, Result | Problem] = {
        key: Problem(400, "invalid_input", f"The input {fault}.")
        for key, given in distinct.items()
        if (fault := input_fault(given))
    }
    waiting = [(key, given) for key, given in distinct.items() if key not in results]
    learns, has_learned = task.models.upstream and not control.no_store, False
    while waiting:
        count = max(_LEARNING_ROWS, int(_LEARNING_SHARE * len(task.examples)))
        part, waiting = (waiting[:count], waiting[count:]) if learns else (waiting, [])
        predictor = await task.predictor(latest=has_learned)
        rows = [_Row(given, key, task.examples.values(key)) for key, given in part]
        run = _Run(task, predictor, control)
        results.update(zip((row.key for row in rows), await run.answer(rows), strict=True))
        has_learned = bool(run.new_examples)
    return [results[key] for key in keys]


class _Run:
    """Some rows' way through one predictor."""

    def __init__(self, task: Task, predictor: Predictor, control: CacheControl) -> None:
        self._task, self._predictor, self._control = task, predictor, control
        self._model_calls = asyncio.Semaphore(_MODEL_CALLS_AT_ONCE)
        self._spot_checks: list[AnsweredRow] = []
        self.new_examples: list[Example] = []

    async def answer(self, rows: Sequence[_Row]) -> list[Result | Problem]:
        incomplete = [row for row in rows if self._missing(row)]
        guessed = await self._predictor.guess([row.input for row in incomplete])
        for row, guesses in zip(incomplete, guessed, strict=True):
            row.guesses = {name: it for name, it in guesses.items() if name not in row.known}
            row.source = "learned"
        try:
            async with asyncio.TaskGroup() as group:
                finishing = [group.create_task(self._finish(row)) for row in rows]
        except* RequestError as errors:
            raise errors.exceptions[0] from None
        finally:
            # Even if the run fails or its client leaves: the big model's answers were paid for.
            if self.new_examples and not self._control.no_store:
                await asyncio.shield(self._task.learn(self.new_examples))
        results = [each.result() for each in finishing]
        if not self._control.no_store:
            self._keep_for_review(rows, results)
        return results

    async def _finish(self, row: _Row) -> Result | Problem:
        try:
            # A row that is unsure already will not become sure by what the small model writes.
            if row.guesses and not self._verdict(row).sure:
                await self._escalate(row)
            if self._missing(row):
                await self._write_open_fields(row)
            if not self._predictor.schema.accepts(self._output(row)):
                await self._write_whole_output(row)
        except RequestError as error:
            if not is_about_the_row(error):
                raise
            return error.problem
        verdict = self._verdict(row)
        is_checked = verdict.sure and is_spot_check(row.key)
        if row.guesses and is_checked:
            self._spot_checks.append(_answered(row, verdict))
        if row.guesses and (is_checked or not verdict.sure):
            await self._escalate(row)
        return Result(self._output(row), verdict if row.guesses else self._verdict(row))

    async def _write_open_fields(self, row: _Row) -> None:
        assert self._predictor.open
        async with self._model_calls:
            written = await self._predictor.open.write(row.input, self._control)
        row.guesses |= {name: written[name] for name in self._missing(row)}
        row.source = "model"

    async def _write_whole_output(self, row: _Row) -> None:
        """For rules that tie fields together, or that a field's own guess could not keep."""
        predictor, schema = self._predictor, self._predictor.schema
        shots = [
            (it.input, schema.output_of(it.values)) for it in predictor.shots.before(row.input)
        ]
        job = prompts.object_job(predictor.definition.instructions, schema.whole, shots, row.input)
        try:
            async with self._model_calls:
                output, _ = await ask_model(
                    self._task.models.serve, predictor.definition, job, self._control
                )
            values = schema.values_of(
                {key: output[key] for key in schema.whole["properties"] if key in output}
            )
            if not schema.accepts(schema.output_of(values | row.known)):
                raise ValueError("its output breaks the schema too.")
        except (RequestError, ValueError) as error:
            message = f"The likeliest values break a rule of the schema. Asking the model: {error}"
            raise RequestError(Problem(422, "schema_not_met", message)) from None
        row.source = "model"
        row.guesses = {n: Guess(values.get(n), 0.0) for n in schema.fields if n not in row.known}

    async def _escalate(self, row: _Row) -> None:
        if not self._task.models.upstream or row.was_escalated:
            return
        row.was_escalated = True
        async with self._model_calls:
            values = await escalation.ask(
                self._task.models, self._predictor, row.input, self._control
            )
        schema = self._predictor.schema
        if values is not None and schema.accepts(schema.output_of(values | row.known)):
            new = {name: value for name, value in values.items() if name not in row.known}
            self.new_examples.append(Example(row.input, new, "model"))
            row.known, row.guesses, row.source = values | row.known, {}, "escalation"

    def _keep_for_review(self, rows: Sequence[_Row], results: list[Result | Problem]) -> None:
        unsure = [
            _answered(row, result.verdict)
            for row, result in zip(rows, results, strict=True)
            if isinstance(result, Result) and not result.verdict.sure
        ]
        self._task.store.keep_rows(self._task.name, "unsure", unsure)
        self._task.store.keep_rows(self._task.name, "spot-checks", self._spot_checks)

    def _missing(self, row: _Row) -> list[str]:
        fields = self._predictor.schema.fields
        return [name for name in fields if name not in row.known and name not in row.guesses]

    def _output(self, row: _Row) -> Json:
        values = dict(self._known_values(row)) | {n: it.value for n, it in row.guesses.items()}
        return self._predictor.schema.output_of(values)

    def _known_values(self, row: _Row) -> Iterator[tuple[str, Any]]:
        """A label gets the spelling that it has in every other row."""
        for name, value in row.known.items():
            plan = self._predictor.plans.get(name)
            yield name, plan.spellings.get(value_key(value), value) if plan else value

    def _verdict(self, row: _Row) -> Verdict:
        confidence = self._predictor.confidence
        if row.guesses:
            chance = confidence.of(row.guesses)
            return Verdict(round(chance, 4), confidence.is_sure(row.guesses, chance), row.source)
        # Nothing here can measure the big model, so it is trusted as far as the task requires.
        by_person = self._task.examples.by("person", row.key).keys() >= row.known.keys()
        return Verdict(1.0 if by_person else self._predictor.definition.precision, True, row.source)


def _answered(row: _Row, verdict: Verdict) -> AnsweredRow:
    values = {name: guess.value for name, guess in row.guesses.items()}
    return AnsweredRow(row.input, values, verdict.confidence)
