"""What a task can say about its own quality, from examples that it was tested on unseen."""

import asyncio
from collections import Counter
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from reame_gateway.learning.arrays import Flags
from reame_gateway.learning.calibration import lower_bound
from reame_gateway.message_json import Json
from reame_gateway.tasks.examples import input_key
from reame_gateway.tasks.field import value_key
from reame_gateway.tasks.fitting import Material, fit
from reame_gateway.tasks.guesses import HeldOut
from reame_gateway.tasks.predictor import Predictor
from reame_gateway.tasks.task import Task

_MOST_CONFUSIONS, _MOST_SUSPECTS = 5, 20
# An example looks mislabelled if the others contradict it with this confidence.
_SUSPECT_CONFIDENCE = 0.8
# More examples help if the second half of them raised the fields' accuracy by this much.
_WORTHWHILE_GAIN = 0.01
_FEWEST_TO_HALVE = 40

# What the second half of each predictor's examples added, which takes another fit to find.
_gains: WeakKeyDictionary[Predictor, float] = WeakKeyDictionary()


async def describe_task(task: Task) -> Json:
    predictor = await task.predictor(latest=True)
    report = await asyncio.to_thread(_cross_validation, predictor)
    checks = await _spot_checks(task)
    report |= {
        "more_examples_help": await _more_examples_help(task, predictor),
        "spot_checks": checks,
    }
    warnings = [*predictor.warnings, *_drift(checks, predictor.definition.precision)]
    if set_aside := await task.values_set_aside():
        warnings.append(
            f"{set_aside} of the examples' values do not fit this schema. They are neither used "
            "nor exported, and return if the schema that they fit does."
        )
    return {
        "name": task.name,
        "object": "task",
        **predictor.definition._asdict(),
        "examples": len(predictor.examples),
        "model_examples": sum(example.author == "model" for example in predictor.examples),
        "report": report,
        **({"warning": " ".join(warnings)} if warnings else {}),
    }


def _cross_validation(predictor: Predictor) -> Json:
    confidence = predictor.confidence
    right = confidence.rows.right
    sure = (confidence.rows.confidence >= confidence.threshold) & confidence.proves(predictor.plans)
    return {
        "accuracy": _share(right),
        "sure_share": _share(sure),
        "sure_accuracy": _share(right[sure]),
        "fields": [_field(predictor, name, predictor.held_out[name]) for name in predictor.plans],
        "suspects": _suspects(predictor),
    }


def _field(predictor: Predictor, name: str, held_out: HeldOut) -> Json:
    pairs = Counter(
        msgspec.json.encode([predictor.examples[index].values[name], held_out.values[place]])
        for place, index in _mistakes(held_out)
    )
    confusions = [
        dict(zip(("expected", "got", "count"), [*msgspec.json.decode(pair), count], strict=True))
        for pair, count in pairs.most_common(_MOST_CONFUSIONS)
    ]
    return {
        "name": name,
        "method": held_out.method,
        "examples": len(predictor.plans[name].known),
        "accuracy": _share(held_out.right),
        "confusions": confusions,
    }


def _suspects(predictor: Predictor) -> list[Json]:
    suspects: list[dict[str, Any]] = []
    for name, held_out in predictor.held_out.items():
        for place, index in _mistakes(held_out):
            example = predictor.examples[index]
            confidence = predictor.confidence.of_field(name, held_out.probability[place])
            if confidence >= _SUSPECT_CONFIDENCE:
                suspects.append(
                    {
                        "input": example.input,
                        "field": name,
                        "value": example.values[name],
                        "suggested": held_out.values[place],
                        "confidence": round(confidence, 4),
                    }
                )
    return sorted(suspects, key=lambda suspect: -suspect["confidence"])[:_MOST_SUSPECTS]


def _mistakes(held_out: HeldOut) -> list[tuple[int, int]]:
    """The place of each wrong guess, and the index of its example."""
    return [(place, held_out.examples[place]) for place in np.flatnonzero(~held_out.right).tolist()]


async def _more_examples_help(task: Task, predictor: Predictor) -> bool | None:
    """Compares the predictor with one fitted to half of its examples, tested on the same half."""
    learned = [name for name, each in predictor.held_out.items() if each.method != "model"]
    if len(predictor.examples) < _FEWEST_TO_HALVE or not learned:
        return True if learned else None
    if predictor not in _gains:
        half = Material(predictor.definition, predictor.schema, predictor.examples[::2])
        smaller = await fit(half, predictor.vectors, task.models, tests_model=False)
        _gains[predictor] = _mean_accuracy(predictor, learned, 2) - _mean_accuracy(
            smaller, learned, 1
        )
    return _gains[predictor] >= _WORTHWHILE_GAIN


def _mean_accuracy(predictor: Predictor, names: list[str], step: int) -> float:
    records = [predictor.held_out[name] for name in names]
    return float(np.mean([_share(it.right[it.examples % step == 0]) or 0 for it in records]))


async def _spot_checks(task: Task) -> dict[str, int]:
    """Sure rows that a person or the escalation model has answered since."""
    agreed = {}
    for row in await task.store.rows(task.name, "spot-checks"):
        known = task.examples.values(key := input_key(row.input))
        if shared := known.keys() & row.values.keys():
            agreed[key] = all(value_key(known[n]) == value_key(row.values[n]) for n in shared)
    return {"checked": len(agreed), "agreed": sum(agreed.values())}


def _drift(checks: dict[str, int], precision: float) -> list[str]:
    checked, wrong = checks["checked"], checks["checked"] - checks["agreed"]
    if wrong < 2 or lower_bound(np.array(wrong / checked), np.array(checked)) <= 1 - precision:
        return []
    return [
        f"{wrong} of the last {checked} sure rows that were checked were wrong: "
        "the inputs may have changed, so add examples of the new ones."
    ]


def _share(flags: Flags) -> float | None:
    return round(float(flags.mean()), 4) if len(flags) else None
