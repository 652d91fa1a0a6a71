"""Fits a task's predictor from its examples. The arithmetic runs in threads, off the event loop."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from reame.errors import RequestError
from reame_gateway.learning.rows import Rows, row_text
from reame_gateway.learning.span_tagger import words_of
from reame_gateway.tasks.closed_fields import ClosedFields
from reame_gateway.tasks.confidence import Confidence
from reame_gateway.tasks.copied_fields import CopiedFields, tagged_examples
from reame_gateway.tasks.definition import Definition
from reame_gateway.tasks.examples import Example, cells_of
from reame_gateway.tasks.guesses import HeldOut
from reame_gateway.tasks.models import Models
from reame_gateway.tasks.open_fields import OpenFields
from reame_gateway.tasks.plan import FieldPlan, label_text, plan_field
from reame_gateway.tasks.predictor import Predictor
from reame_gateway.tasks.schema import Schema
from reame_gateway.tasks.shots import Shots
from reame_gateway.tasks.vectors import Vectors

# With fewer examples than the first number, all embedding models are used side by side. With
# more, the one that does best on up to the second number of them, which also halves the time.
_FEWEST_TO_COMPARE, _MOST_TO_COMPARE = 200, 500
# A tagger also finds values that no example had, so labels must beat it by this much.
_LABELS_MARGIN = 0.03

# BLAS's idle threads spin, and would take the cores of a model on the same box.
threadpool_limits(1, "blas")


class Material(NamedTuple):
    """What a task was when a fit began."""

    definition: Definition
    schema: Schema
    examples: Sequence[Example]


async def fit(
    material: Material, vectors: Vectors, models: Models, *, tests_model: bool = True
) -> Predictor:
    definition, schema, examples = material
    plans = await asyncio.to_thread(_plan, schema, examples)
    closed_plans = [plan for plan in plans if plan.labels]
    copied_plans = [plan for plan in plans if plan.can_be_tagged]
    open_plans = [plan for plan in plans if plan.is_open]
    embedders, warnings = await models.embedders() if closed_plans or copied_plans else ([], [])
    held_out: dict[str, HeldOut] = {}
    closed = copied = open_fields = None
    row_models = embedders
    if closed_plans:
        row_models = await _best_embedders(closed_plans, examples, vectors, embedders)
        closed = await _fit_closed(closed_plans, examples, vectors, row_models)
        held_out |= closed.held_out
    if copied_plans:
        copied = await _fit_copied(copied_plans, examples, vectors, embedders)
        held_out |= {n: it for n, it in copied.held_out.items() if _beats(it, held_out.get(n))}
    if open_plans:
        open_fields = await asyncio.to_thread(
            OpenFields, definition, open_plans, examples, models.serve
        )
        try:
            held_out |= await open_fields.test() if tests_model else open_fields.held_out({})
        except RequestError as error:
            held_out |= open_fields.held_out({})
            warnings.append(f"The open fields could not be tested, so none is sure. {error}")
    if constant := [
        repr(plan.field.name) for plan in plans if plan.is_constant and len(examples) > 1
    ]:
        warnings.append(
            f"All examples give {' and '.join(constant)} one value, so no new row is sure: "
            "add an example with another."
        )
    methods = {each.method for each in held_out.values()}
    return Predictor(
        definition,
        schema,
        examples,
        {plan.field.name: plan for plan in plans},
        closed if methods & {"label", "tags"} else None,
        copied if "span" in methods else None,
        open_fields,
        held_out,
        await asyncio.to_thread(Confidence, held_out, plans, examples, definition.precision),
        await asyncio.to_thread(Shots, [it for it in examples if len(it.values) == len(plans)]),
        vectors,
        row_models,
        embedders,
        warnings,
    )


def _plan(schema: Schema, examples: Sequence[Example]) -> list[FieldPlan]:
    return [plan_field(field, examples) for field in schema.fields.values()]


async def _best_embedders(
    plans: Sequence[FieldPlan], examples: Sequence[Example], vectors: Vectors, models: list[str]
) -> list[str]:
    """Which is best depends on the language, and the examples tell without naming it."""
    if len(models) < 2 or len(examples) < _FEWEST_TO_COMPARE:
        return models
    sample = examples[:_MOST_TO_COMPARE]
    plans = [plan._replace(known=[i for i in plan.known if i < len(sample)]) for plan in plans]
    merits = []
    for model in models:
        records = (await _fit_closed(plans, sample, vectors, [model])).held_out.values()
        merits.append(sum(float(each.probability @ each.right) for each in records))
    return [models[int(np.argmax(merits))]]


async def _fit_closed(
    plans: Sequence[FieldPlan], examples: Sequence[Example], vectors: Vectors, models: list[str]
) -> ClosedFields:
    cells = await asyncio.to_thread(lambda: [cells_of(example.input) for example in examples])
    texts = await asyncio.to_thread(lambda: list(map(row_text, cells)))
    names = [label_text(label) for plan in plans for label in plan.labels]
    ends = np.cumsum([len(texts), *(len(plan.labels) for plan in plans)])
    of_rows, *of_names = np.split(await vectors.of_examples(models, texts + names), ends[:-1])
    by_field = {plan.field.name: own for plan, own in zip(plans, of_names, strict=True)}
    return await asyncio.to_thread(ClosedFields, plans, examples, Rows(cells, of_rows), by_field)


async def _fit_copied(
    plans: Sequence[FieldPlan], examples: Sequence[Example], vectors: Vectors, models: list[str]
) -> CopiedFields:
    words = await asyncio.to_thread(
        lambda: words_of([cells_of(examples[i].input) for i in tagged_examples(plans, examples)])
    )
    by_word = dict(zip(words, await vectors.of_examples(models, words), strict=True))
    return await asyncio.to_thread(CopiedFields, plans, examples, by_word)


def _beats(spans: HeldOut, labels: HeldOut | None) -> bool:
    return labels is None or (spans.accuracy or 0) + _LABELS_MARGIN >= (labels.accuracy or 0)
