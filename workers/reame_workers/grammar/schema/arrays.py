"""The rule for an array."""

from typing import Any, NamedTuple

from reame_workers.grammar.schema.branch import Branch, canonical
from reame_workers.grammar.schema.context import Context
from reame_workers.grammar.schema.lark import COMMA, Rule, separated
from reame_workers.grammar.schema.literals import lexemes

# Under this name, the grammar captures a set's items so far, each time that one more is complete.
SET_CAPTURE = "set_items"
# Without `maxItems`, a list of labels ends after this many, or after as many as there are labels.
# A small model would repeat them for ever.
MAX_LABELS = 32
# A rule's parameter has a bit for each label that has been used.
_PARAMETER_BITS = 64
# A set of other items takes a rule for each length up to its bound.
_MAX_COUNTED = 1000


class _Shape(NamedTuple):
    # The schemas of each of a tuple's items, and those of all later items.
    prefix: list[list[Any]]
    later: list[Any]
    # Every value that an item can have, if the schema lists them.
    labels: list[Any] | None
    least: int
    most: int | None


def array_rule(context: Context, branch: Branch) -> Rule:
    least, most = branch.count_range("Items")
    prefix, later = branch.item_schemas()
    if "unevaluatedItems" in branch.keywords and all(schema is True for schema in later):
        later = branch.values("unevaluatedItems")
    is_set = True in branch.values("uniqueItems")
    labels = None if prefix else _labels(context, later)
    if labels is not None and is_set:
        most = len(labels) if most is None else min(most, len(labels))
    elif labels and most is None:
        most = max(MAX_LABELS, len(labels), least)
    if most is not None and least > most:
        return context.impossible("no list can have as many items as `minItems` asks for", branch)
    if "contains" in branch.keywords:
        context.loosen("contains", branch)

    array = context.rules.new()
    if least == 0:
        array.add('"["', '"]"')
    if most == 0:
        return array
    shape = _Shape(prefix, later, labels, least, most)
    items = _distinct_items(context, branch, shape) if is_set else _items(context, shape)
    return array.add('"["', items, '"]"')


def _distinct_items(context: Context, branch: Branch, shape: _Shape) -> Rule:
    if shape.labels and len(shape.labels) <= _PARAMETER_BITS:
        return _distinct_labels(context, shape.labels, shape.least, shape.most)
    if shape.most == 1:
        return _items(context, shape)
    if shape.prefix or (shape.most or shape.least) > _MAX_COUNTED:
        context.loosen("uniqueItems", branch)
        return _items(context, shape)
    if not all(map(_can_always_differ, context.document.branches(shape.later))):
        context.loosen("uniqueItems", branch)
    return _watched_items(context, shape.later, shape.least, shape.most)


def _labels(context: Context, schemas: list[Any]) -> list[Any] | None:
    labels: dict[str, Any] = {}
    for branch in context.document.branches(schemas):
        if branch.literals is None:
            return None
        labels |= {canonical(value): value for value in branch.literals}
    return list(labels.values())


def _items(context: Context, shape: _Shape) -> Rule:
    """One item or more. Built from the last of a tuple's items to the first."""
    prefix, later, _, least, most = shape
    prefix, rest = prefix[:most], context.rules.new()
    if most is None or most > len(prefix):
        further = None if most is None else most - len(prefix)
        rest.add(*separated(context.value(later), least - len(prefix), further))
    for count, schemas in reversed(list(enumerate(prefix, 1))):
        item = context.value(schemas)
        rest = context.rules.new().add(item, COMMA, rest)
        if count >= least:
            rest.add(item)
    return rest


def _distinct_labels(context: Context, labels: list[Any], least: int, most: int | None) -> Rule:
    """One label or more, each at most once and in any order."""
    label, rest = context.rules.new("::_"), context.rules.new("::_")
    for bit, value in enumerate(labels):
        label.add(lexemes(value), rest, f"::set_bit({bit}) %if bit_clear({bit})")
    rest.add(f'"" %if bit_count_ge(_, {least})')
    rest.add(COMMA, label, f"::_ %if bit_count_lt(_, {most})")
    return context.rules.new().add(label, "::0x0")


def _watched_items(context: Context, schemas: list[Any], least: int, most: int | None) -> Rule:
    """One item or more. After each, all so far are captured, for `repeats.py` to look at."""
    item, items = context.value(schemas), context.rules.new()
    capture = f'[capture="{SET_CAPTURE}"]'
    so_far = context.rules.new(capture).add(item)
    for count in range(1, most or least):
        if count >= least:
            items.add(so_far)
        so_far = context.rules.new(capture).add(so_far, COMMA, item)
    if most is None:
        so_far.add(so_far, COMMA, item)
    return items.add(so_far)


def _can_always_differ(item: Branch) -> bool:
    """Whether an item that is about to repeat an earlier one can still go on to become another."""
    is_open = item.keywords <= {"type", "minLength"}
    return is_open and set(item.types) <= {"string", "integer", "number"}
