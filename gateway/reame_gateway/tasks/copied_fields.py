"""Finds the fields whose values are copied from the input, and cross-validates that."""

from collections.abc import Sequence

from reame_gateway.learning.columns import Cells
from reame_gateway.learning.span_tagger import Found, SpanTagger, WordVectors
from reame_gateway.tasks.examples import Example, cells_of
from reame_gateway.tasks.field import value_key
from reame_gateway.tasks.guesses import Guess, HeldOut
from reame_gateway.tasks.plan import FieldPlan, as_written

# The tagger learns from the latest examples, up to about this much text: some 40,000 tokens.
_MOST_CHARACTERS = 200_000
_FOLDS = 3
# No further fold is fitted once this many examples have been held out.
_ENOUGH_HELD_OUT = 500


def tagged_examples(plans: Sequence[FieldPlan], examples: Sequence[Example]) -> list[int]:
    """The indexes of the examples that the tagger learns from."""
    indexes, characters = [], 0
    for index in sorted({index for plan in plans for index in plan.known}, reverse=True):
        if characters > _MOST_CHARACTERS:
            break
        indexes.append(index)
        characters += sum(map(len, cells_of(examples[index].input).values()))
    return indexes[::-1]


class CopiedFields:
    def __init__(
        self, plans: Sequence[FieldPlan], examples: Sequence[Example], vectors: WordVectors
    ) -> None:
        """`vectors` has the words of the `tagged_examples`."""
        self._plans, indexes = plans, tagged_examples(plans, examples)
        cells = {index: cells_of(examples[index].input) for index in indexes}

        def fit(part: Sequence[int]) -> SpanTagger:
            values = [[_text(plan, examples[index]) for plan in plans] for index in part]
            return SpanTagger([cells[index] for index in part], values, vectors)

        self._tagger = fit(indexes)
        found: dict[int, list[Found]] = {}
        for fold in range(_FOLDS):
            held_out = indexes[fold::_FOLDS]
            if len(found) < _ENOUGH_HELD_OUT:
                tagger = fit(sorted(set(indexes).difference(held_out)))
                results = tagger.predict([cells[index] for index in held_out], vectors)
                found.update(zip(held_out, results, strict=True))
        self.held_out: dict[str, HeldOut] = {}
        for number, plan in enumerate(plans):
            guesses = {i: self._guess(number, found[i][number]) for i in plan.known if i in found}
            self.held_out[plan.field.name] = HeldOut.of("span", plan.field.name, guesses, examples)

    def predict(self, rows: Sequence[Cells], vectors: WordVectors) -> dict[str, list[Guess]]:
        results = self._tagger.predict(rows, vectors)
        return {
            plan.field.name: [self._guess(number, found[number]) for found in results]
            for number, plan in enumerate(self._plans)
        }

    def _guess(self, number: int, found: Found) -> Guess:
        """A value that the examples have gets their spelling."""
        plan = self._plans[number]
        text = plan.spellings.get(value_key(found.text), found.text or plan.empty)
        try:
            return Guess(plan.field.coerce(text), found.probability, found.is_familiar)
        except ValueError:
            return Guess(text, 0.0)


def _text(plan: FieldPlan, example: Example) -> str | None:
    name = plan.field.name
    return as_written(example.values[name]) if name in example.values else None
