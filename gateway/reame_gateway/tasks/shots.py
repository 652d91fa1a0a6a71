"""Chooses the examples that a language model sees before a row."""

from collections.abc import Sequence

import numpy as np

from reame_gateway.learning.ngrams import NgramVectorizer, count_ngrams
from reame_gateway.learning.rows import row_text
from reame_gateway.tasks.examples import Example, Input, cells_of

# The fixed ones come first, and so are read once. The near ones are read for every row.
_FIXED, _NEAR = 8, 3
_FIXED_CHARACTERS, _NEAR_CHARACTERS = 3000, 1200
# The near ones are sought among this many of the latest.
_SEARCHED = 2000


class Shots:
    def __init__(self, examples: Sequence[Example]) -> None:
        by_persons_first = sorted(examples, key=lambda example: example.author != "person")
        self.fixed = _fitting(by_persons_first, _FIXED, _FIXED_CHARACTERS)
        self._others = [each for each in examples[-_SEARCHED:] if each not in self.fixed]
        counts = count_ngrams([row_text(cells_of(each.input)) for each in self._others])
        self._vectorizer = NgramVectorizer(counts)
        self._by_ngram = self._vectorizer.weigh(counts).T.tocsr()

    def before(self, given: Input, least_cosine: float = 0.0) -> list[Example]:
        """The nearest comes last, right before the row. An example is never its own shot."""
        cosines = (self._vectorizer([row_text(cells_of(given))]) @ self._by_ngram).toarray()[0]
        ranked = np.argsort(-cosines, kind="stable")[: _NEAR + 1]
        nearest = [self._others[index] for index in ranked if cosines[index] >= least_cosine]
        near = _fitting([each for each in nearest if each.input != given], _NEAR, _NEAR_CHARACTERS)
        return [*self.fixed, *reversed(near)]


def _fitting(examples: Sequence[Example], most: int, characters: int) -> list[Example]:
    """The first ones that fit, so that long examples leave the row itself room in the context."""
    chosen: list[Example] = []
    for example in examples:
        if len(chosen) == most:
            break
        if (size := len(str(example.input)) + len(str(example.values))) <= characters:
            chosen.append(example)
            characters -= size
    return chosen
