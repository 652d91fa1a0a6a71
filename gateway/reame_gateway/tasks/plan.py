"""Decides from the schema and the examples which ways there are to fill in each field."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from reame_gateway.learning.tokens import find_span, tokenize
from reame_gateway.tasks.definition import MAX_LABELS
from reame_gateway.tasks.examples import Example, cells_of
from reame_gateway.tasks.field import Field, Label, value_key

# A field is closed if this share of its examples have a value that another one has too.
_REPEATED = 0.5
# Copied values also repeat by chance, so more is asked of them, and of more examples.
_REPEATED_IF_COPIED, _FEWEST_IF_COPIED = 0.95, 10
# A field is copied if this share of its values occur in their inputs, among the latest few.
_COPIED, _CHECKED_FOR_COPIES = 0.8, 200
# With fewer examples, the language model finds a copied value more often than the tagger does.
_FEWEST_TO_TAG = 40


class FieldPlan(NamedTuple):
    field: Field
    # The indexes of the examples that give this field.
    known: Sequence[int]
    # Empty unless it is closed.
    labels: Sequence[Label]
    is_copied: bool
    # The one spelling of each label that only the examples name, by its `value_key`.
    spellings: Mapping[Hashable, Any] = MappingProxyType({})

    # Whether all its examples have one value, so that nothing shows when it takes another.
    is_constant: bool = False
    # How its examples write that it has no value.
    empty: Any = ""

    @property
    def can_be_tagged(self) -> bool:
        return self.is_copied and len(self.known) >= _FEWEST_TO_TAG

    @property
    def is_open(self) -> bool:
        """Whether it needs the language model."""
        return not (self.labels or self.can_be_tagged)

    def items(self, value: Any) -> Sequence[Any]:
        """The labels that a value consists of."""
        return (value or []) if self.field.is_list and not isinstance(value, str) else [value]


def plan_field(field: Field, examples: Sequence[Example]) -> FieldPlan:
    known = [index for index, example in enumerate(examples) if field.name in example.values]
    own = [examples[index] for index in known]
    values = [example.values[field.name] for example in own]
    plan = FieldPlan(
        field,
        known,
        labels=(),
        is_copied=not field.labels and _is_copied(field, own),
        is_constant=len(field.labels) != 1 and len(set(map(value_key, values))) == 1,
        empty=next((value for value in values if value_key(value) == ""), ""),
    )
    items = [item for value in values for item in plan.items(value)]
    if field.labels:
        # A boolean's labels have no names to go by, so without examples it stays open.
        has_names = any(map(label_text, field.labels))
        absent = [Label(None)] if any(map(field.is_absent, items)) else []
        return plan._replace(labels=[*field.labels, *absent] if has_names or known else ())
    labels = _repeated(items, _REPEATED_IF_COPIED if plan.is_copied else _REPEATED)
    if plan.is_copied and len(items) < _FEWEST_IF_COPIED:
        labels = []
    return plan._replace(labels=labels, spellings={value_key(it.value): it.value for it in labels})


def label_text(label: Label) -> str:
    """What a label's name and description say, as words."""
    name = label.value if isinstance(label.value, str) else ""
    words = re.sub(r"_+|(?<=[a-z])(?=[A-Z][a-z])", " ", name)
    return ": ".join(filter(None, [words.strip(), label.description]))


def as_written(value: Any) -> str:
    """A text or a number as an input would hold it. Empty for any other value."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value_key(value))
    return value if isinstance(value, str) else ""


def _repeated(items: Sequence[Any], least_share: float) -> list[Label]:
    """Each value in its commonest spelling, if the values keep repeating."""
    if any(isinstance(item, dict | list) for item in items):
        return []
    spellings: dict[Hashable, Counter[Any]] = {}
    for item in items:
        spellings.setdefault(value_key(item), Counter())[item] += 1
    counts = [own.total() for key, own in spellings.items() if key != ""]
    repeated = sum(count for count in counts if count > 1)
    if repeated < least_share * sum(counts) or len(spellings) > MAX_LABELS or len(items) < 2:
        return []
    return [Label(own.most_common(1)[0][0]) for own in spellings.values()]


def _is_copied(field: Field, examples: Sequence[Example]) -> bool:
    filled = [each for each in examples if value_key(each.values[field.name]) != ""]
    found = [
        find_span(tokenize(cells_of(each.input)), as_written(each.values[field.name])) is not None
        for each in filled[-_CHECKED_FOR_COPIES:]
    ]
    return bool(found) and sum(found) >= _COPIED * len(found)
