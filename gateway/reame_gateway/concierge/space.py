"""A sheet's facts and words as vectors, and a question's place among them."""

from collections import ChainMap

import numpy as np

from reame_gateway.concierge.evidence import Sense
from reame_gateway.concierge.index import FactIndex, Floats, Query
from reame_gateway.concierge.words import EMPTY_WORDS

# Every word that the model knows poorly lands near these, and so near every other such word. Their
# main directions are taken out of all vectors.
_MEANINGLESS = [*sorted(EMPTY_WORDS)[::6], "dorfo", "zabrin", "keltu", "mavro", "plenzi", "tobbo"]
_MEANINGLESS_DIRECTIONS = 8
# What is left of such a word is short, and is not scaled up past this.
_SHORTEST_WORD = 0.6


def sheet_texts(index: FactIndex) -> list[str]:
    """What must be embedded to make the sheet's Space."""
    return [*_MEANINGLESS, *(fact.line for fact in index.facts), *_vocabulary(index)]


class Space:
    def __init__(self, index: FactIndex, vectors: Floats) -> None:
        """`vectors` are those of `sheet_texts`."""
        noise, facts, words = np.split(vectors, np.cumsum([len(_MEANINGLESS), len(index.facts)]))
        self._noise = np.linalg.svd(noise, full_matrices=False)[2][:_MEANINGLESS_DIRECTIONS]
        self._facts = self._clean(facts, 1e-6)
        self._words = dict(zip(_vocabulary(index), self._clean(words, _SHORTEST_WORD), strict=True))

    def question_texts(self, query: Query) -> list[str]:
        new = (
            word.text for word in query.words if word.has_meaning and word.text not in self._words
        )
        return [query.text, *new]

    def place(self, texts: list[str], vectors: Floats) -> Sense:
        """Takes `question_texts` and their vectors."""
        words = dict(zip(texts[1:], self._clean(vectors[1:], _SHORTEST_WORD), strict=True))
        # Not `@`: BLAS would wake threads that spin on the model's cores.
        similarity = np.einsum("ij,j->i", self._facts, self._clean(vectors[:1], 1e-6)[0])
        return Sense(similarity, ChainMap(words, self._words))

    def _clean(self, vectors: Floats, shortest: float) -> Floats:
        shares = np.einsum("ij,kj->ik", vectors, self._noise)
        rest = vectors - np.einsum("ik,kj->ij", shares, self._noise)
        return np.asarray(rest / np.maximum(np.linalg.norm(rest, axis=1, keepdims=True), shortest))


def _vocabulary(index: FactIndex) -> list[str]:
    return [text for text, word in index.spellings.items() if word.has_meaning]
