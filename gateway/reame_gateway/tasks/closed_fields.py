"""Decides the closed fields, which take one of their labels or a set of them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from reame_gateway.learning.arrays import Floats
from reame_gateway.learning.classifier import Choices, Classifier, Predictions, Target
from reame_gateway.learning.rows import Rows
from reame_gateway.tasks.examples import Example
from reame_gateway.tasks.field import value_key
from reame_gateway.tasks.guesses import Guess, HeldOut, Method
from reame_gateway.tasks.plan import FieldPlan, label_text


class ClosedFields:
    def __init__(
        self,
        plans: Sequence[FieldPlan],
        examples: Sequence[Example],
        rows: Rows,
        names: dict[str, Floats],
    ) -> None:
        """`rows` are the examples' inputs, and `names` each field's embeddings of `label_text`."""
        # Fields that the same examples give share a classifier, and so most of its work.
        groups: dict[tuple[int, ...], list[FieldPlan]] = {}
        for plan in plans:
            groups.setdefault(tuple(plan.known), []).append(plan)
        self._classifiers: list[tuple[list[FieldPlan], Classifier]] = []
        self.held_out: dict[str, HeldOut] = {}
        for known, group in groups.items():
            targets = [_target(plan, examples, names[plan.field.name]) for plan in group]
            classifier = Classifier(rows.subset(known), targets)
            self._classifiers.append((group, classifier))
            for plan, guesses in _guesses(group, classifier.held_out, most_candidates=0):
                by_example, name = dict(zip(known, guesses, strict=True)), plan.field.name
                method: Method = "tags" if plan.field.is_list else "label"
                self.held_out[name] = HeldOut.of(method, name, by_example, examples)

    def predict(self, rows: Rows) -> dict[str, list[Guess]]:
        return {
            plan.field.name: guesses
            for group, classifier in self._classifiers
            for plan, guesses in _guesses(group, classifier.predict(rows))
        }


def _target(plan: FieldPlan, examples: Sequence[Example], name_vectors: Floats) -> Target:
    index_of = {value_key(label.value): index for index, label in enumerate(plan.labels)}
    # An enum may list labels that differ only in case, and then means them to differ.
    exact = {label.value: n for n, label in enumerate(plan.labels) if isinstance(label.value, str)}

    def indexes(value: Any) -> list[int]:
        items = plan.items(value)
        own = (
            exact[i] if isinstance(i, str) and i in exact else index_of[value_key(i)] for i in items
        )
        return sorted(set(own))

    labels = [indexes(examples[index].values[plan.field.name]) for index in plan.known]
    names = Rows([{"": label_text(label)} for label in plan.labels], name_vectors)
    return Target(names, labels, plan.field.is_list)


def _guesses(
    plans: Sequence[FieldPlan], predictions: Predictions, most_candidates: int | None = None
) -> Iterator[tuple[FieldPlan, list[Guess]]]:
    for plan, choices in zip(plans, predictions.fields, strict=True):
        values = [label.value for label in plan.labels]
        rows = zip(
            map(np.ndarray.tolist, choices.candidates),
            _counts(plan, choices),
            (choices.probability * _chance_of_a_known_label(plan)).tolist(),
            predictions.familiar.tolist(),
            strict=True,
        )
        guesses = []
        for candidates, count, probability, is_familiar in rows:
            ranked = [values[index] for index in candidates]
            value = (
                [values[i] for i in sorted(candidates[:count])] if plan.field.is_list else ranked[0]
            )
            guesses.append(Guess(value, probability, is_familiar, tuple(ranked[:most_candidates])))
        yield plan, guesses


def _chance_of_a_known_label(plan: FieldPlan) -> float:
    """Where only the examples name the labels, the next row may need a new one."""
    return 1.0 if plan.field.labels else 1 - 1 / (len(plan.known) + 2)


def _counts(plan: FieldPlan, choices: Choices) -> list[int]:
    """How many of each row's likeliest tags to take, within the schema's bounds."""
    schema = plan.field.list_schema
    counts = np.clip(choices.chosen.sum(axis=1), schema.get("minItems", 0), schema.get("maxItems"))
    return list(counts.tolist())
