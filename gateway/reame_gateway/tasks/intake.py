"""Checks the inputs and examples that a client sends. One bad one refuses them all."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from reame.errors import bad_request
from reame_gateway.message_json import Json
from reame_gateway.tasks.definition import MAX_COLUMNS, MAX_EXAMPLES, MAX_INPUT_CHARACTERS
from reame_gateway.tasks.examples import Author, Example, Input, cells_of, input_key
from reame_gateway.tasks.field import value_key

if TYPE_CHECKING:
    from reame_gateway.tasks.task import Task

_MOST_CONTRADICTIONS = 100


class Intake(NamedTuple):
    # Those that tell the task something new.
    examples: list[Example]
    contradictions: list[Json]


def input_fault(given: Input) -> str | None:
    """Why no task can take this input, if there is a reason."""
    cells = cells_of(given)
    if not cells:
        return "is empty"
    if len(cells) > MAX_COLUMNS:
        return f"has {len(cells)} columns, and {MAX_COLUMNS} is the most"
    if (size := sum(map(len, [*cells, *cells.values()]))) > MAX_INPUT_CHARACTERS:
        return f"has {size:,} characters, and {MAX_INPUT_CHARACTERS:,} is the most"
    return None


def take_in(task: "Task", given: Sequence[tuple[Input, Json, Author]]) -> Intake:
    """Where two examples of one input disagree, the later one wins."""
    examples: dict[tuple[bytes, Author], Example] = {}
    first_given: dict[tuple[bytes, Author, str], tuple[int, Any]] = {}
    contradictions = []
    for index, (source, output, author) in enumerate(given):
        example = _checked(task, index, task.in_own_form(source), output, author)
        key = input_key(example.input), author
        for name, value in example.values.items():
            earlier, other = first_given.setdefault((*key, name), (index, value))
            if value_key(other) != value_key(value):
                found = {"indexes": [earlier, index], "field": name, "values": [other, value]}
                contradictions.append(found)
        if key in examples:
            example = example._replace(values={**examples[key].values, **example.values})
        examples[key] = example
    total = len(task.examples) + sum(not task.examples.values(key) for key, _ in examples)
    if total > MAX_EXAMPLES:
        message = f"The task would have {total:,} examples, and {MAX_EXAMPLES:,} is the most."
        raise bad_request(message, "examples")
    new = list(filter(task.examples.would_change, examples.values()))
    return Intake(new, contradictions[:_MOST_CONTRADICTIONS])


def _checked(task: "Task", index: int, given: Input, output: Json, author: Author) -> Example:
    param = f"examples[{index}]"
    if fault := input_fault(given):
        raise bad_request(f"In `{param}`, the input {fault}.", param)
    try:
        values = task.schema.values_of(output)
    except ValueError as error:
        raise bad_request(f"In `{param}`, {error}.", param) from None
    if not values:
        raise bad_request(f"In `{param}`, the output has no field.", param)
    return Example(given, values, author)
