"""Scores every passage against a question, by its words and by its meaning."""

from collections.abc import Mapping, Sequence

import numpy as np

from reame_gateway.documents.passages import Passage
from reame_gateway.learning.arrays import Floats
from reame_gateway.learning.ngrams import NgramVectorizer, count_ngrams


class Index:
    def __init__(self, passages: Sequence[Passage], vectors: Mapping[str, Floats]) -> None:
        """`vectors` has the embedding of every sentence, or of none."""
        self.passages = passages
        counts = count_ngrams([passage.titled_text for passage in passages])
        self._vectorizer = NgramVectorizer(counts)
        # By column, since a question has few of the n-grams.
        self._has_ngram = counts.astype(bool).tocsc()
        sentences = [sentence for passage in passages for sentence in passage.sentences]
        self._sentences = sentences if vectors else []
        self._vectors = np.array([vectors[sentence] for sentence in self._sentences])
        sizes = np.array([len(passage.sentences) for passage in passages], int)
        self._starts = np.cumsum(sizes) - sizes

    @property
    def is_embedded(self) -> bool:
        return bool(self._sentences)

    def vectors(self) -> dict[str, Floats]:
        return dict(zip(self._sentences, self._vectors, strict=True))

    def scores(self, question: str, vector: Floats | None) -> Floats:
        """From 0 to 2: the share of the question's n-grams that a passage has, rare ones counting
        for more, plus the cosine of its closest sentence. Without embeddings, twice that share."""
        asked = self._vectorizer([question])
        share = self._has_ngram[:, asked.indices] @ asked.data**2
        if vector is None:
            return np.asarray(2 * share)
        return np.asarray(share + np.maximum.reduceat(self._vectors @ vector, self._starts))
