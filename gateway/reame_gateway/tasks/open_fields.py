"""Has the language model write the open fields, and tests it on examples that it has not seen."""

import asyncio
import math
from collections.abc import Sequence
from typing import Any

import msgspec

from reame.errors import Problem, RequestError
from reame.protocol.jobs import Generate
from reame.protocol.prompts import ChatPrompt
from reame_gateway.pipeline.request import CacheControl, Request, collect
from reame_gateway.pipeline.stage import Handler
from reame_gateway.tasks import prompts
from reame_gateway.tasks.definition import Definition
from reame_gateway.tasks.examples import Example, Input
from reame_gateway.tasks.guesses import Guess, HeldOut
from reame_gateway.tasks.plan import FieldPlan
from reame_gateway.tasks.shots import Shots

_MAX_TOKENS, _MAX_TOKENS_WITH_THINKING = 1024, 8192
# Testing takes the model a second an example. It is skipped when there are too few for any result
# to be sure, and stops early when most are wrong, as they always are for free text.
_FEWEST_TESTS, _MOST_TESTS, _TESTS_AT_ONCE = 50, 96, 16
# The tests see shots from the first examples only. Their prompts then stay the same as the task
# grows, and a refit gets their answers from the exact cache.
_SHOTS_FOR_TESTS = 200
# A near example doubles a row's time, and measured no gain over the fixed ones. So the model sees
# one only if it is almost the same text, as a correction of such a row would be.
_LEAST_COSINE = 0.6


class OpenFields:
    def __init__(
        self,
        definition: Definition,
        plans: Sequence[FieldPlan],
        examples: Sequence[Example],
        serve: Handler,
    ) -> None:
        self._definition, self._plans, self._serve = definition, plans, serve
        self.names = [plan.field.name for plan in plans]
        self._examples = examples
        self._complete = sorted(set.intersection(*(set(plan.known) for plan in plans)))
        self._shots = Shots([examples[index] for index in self._complete])

    async def write(self, given: Input, control: CacheControl) -> dict[str, Guess]:
        return await self._write(given, self._shots, control)

    async def test(self) -> dict[str, HeldOut]:
        """Raises RequestError if the model cannot be asked."""
        pool = self._complete[:_SHOTS_FOR_TESTS]
        shots = Shots([self._examples[index] for index in pool])
        indexes = [index for index in pool if self._examples[index] not in shots.fixed]
        indexes = indexes[:_MOST_TESTS] if len(indexes) >= _FEWEST_TESTS else []
        written: dict[int, dict[str, Guess]] = {}
        for start in range(0, len(indexes), _TESTS_AT_ONCE):
            part = indexes[start : start + _TESTS_AT_ONCE]
            answers = await asyncio.gather(*(self._try(index, shots) for index in part))
            written.update(zip(part, answers, strict=True))
            if any(each.right.mean() < 0.5 for each in self.held_out(written).values()):
                break
        return self.held_out(written)

    def held_out(self, written: dict[int, dict[str, Guess]]) -> dict[str, HeldOut]:
        return {
            name: HeldOut.of(
                "model", name, {i: it[name] for i, it in written.items()}, self._examples
            )
            for name in self.names
        }

    async def _try(self, index: int, shots: Shots) -> dict[str, Guess]:
        try:
            return await self._write(self._examples[index].input, shots, CacheControl())
        except RequestError as error:
            if not is_about_the_row(error):
                raise
            return dict.fromkeys(self.names, Guess(f"({error.problem.code})", 0.0))

    async def _write(self, given: Input, shots: Shots, control: CacheControl) -> dict[str, Guess]:
        job = prompts.values_job(
            self._definition.instructions, self._plans, shots.before(given, _LEAST_COSINE), given
        )
        values, probability = await ask_model(self._serve, self._definition, job, control)
        # The model gives one probability for them all, and each gets an equal part of it.
        share = probability ** (1 / len(self.names))
        try:
            fields = (plan.field for plan in self._plans)
            return {it.name: Guess(it.coerce(values[it.name]), share) for it in fields}
        except ValueError as error:
            message = f"The model's value for {error}."
            raise RequestError(Problem(422, "schema_not_met", message)) from None


async def ask_model(
    serve: Handler, definition: Definition, job: Generate, control: CacheControl
) -> tuple[Any, float]:
    """The JSON that the task's model answers with, and the probability that it gave to that."""
    assert isinstance(job.prompt, ChatPrompt) and job.constraint
    prompt = msgspec.structs.replace(job.prompt, thinking=bool(definition.thinking))
    max_tokens = _MAX_TOKENS_WITH_THINKING if definition.thinking else _MAX_TOKENS
    # The prompt describes the fields already.
    constraint = msgspec.structs.replace(job.constraint, shown=False)
    job = msgspec.structs.replace(
        job, prompt=prompt, constraint=constraint, max_tokens=max_tokens, no_store=control.no_store
    )
    request = Request(job, definition.model or "", reusable=control.reusable, relayed=True)
    try:
        _, (text,), end = await collect(serve(request))
    except RequestError as error:
        if error.problem.param != "response_format":
            raise
        _, (text,), end = await collect(serve(request.but(job=prompts.loosened(job))))
    if end.reasons != ("stop",):
        message = f"The model had not finished this row after {end.completion_tokens} tokens."
        raise RequestError(Problem(422, "answer_cut_off", message))
    return msgspec.json.decode(text.text), math.exp(sum(each.logprob for each in text.logprobs))


def is_about_the_row(error: RequestError) -> bool:
    """Rather than about the server, in which case the other rows would fail too."""
    return error.problem.status == 422 or error.problem.code == "context_length_exceeded"
