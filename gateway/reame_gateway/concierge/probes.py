"""Reads from an embedding what a text is about, and how much a word matters.

The probes are fitted to example texts when an embedder is first used, so any embedder will do.
"""

import functools
from importlib import resources
from typing import NamedTuple

import numpy as np
from scipy import linalg
from threadpoolctl import threadpool_limits

from reame_gateway.concierge.terms import Kinds
from reame_gateway.learning.arrays import Floats, unit_rows

SMALL_TALK = "small talk"
# How fast an example's influence falls with its distance, and how loosely it is fitted.
_KERNEL_RATE, _RIDGE = 2.0, 0.2
# Bounds the kernel's memory for a large sheet.
_ROWS_AT_ONCE = 2000

# After each product, BLAS's other threads would spin on the cores that the reranker needs next.
threadpool_limits(1, "blas")


class Example(NamedTuple):
    """A question or a statement that any business might have. Its labels may be empty."""

    text: str
    topic: str
    kind: str


@functools.cache
def examples() -> list[Example]:
    table = resources.files(__package__).joinpath("topics.tsv").read_text("utf-8")
    rows = [line.split("\t") for line in table.splitlines()[1:]]
    return [Example(text, topic, kind) for topic, kind, *texts in rows for text in texts]


class Meaning(NamedTuple):
    """Of some texts and of their words. The vectors lack what all texts have in common."""

    texts: Floats
    words: Floats
    # The rest are from 0 to 1. `kinds` are the `Kinds` of value that a text asks for or gives.
    kinds: Floats
    small_talk: Floats
    topics: Floats
    word_topics: Floats
    # For each word of a question, the chance that the right line has it.
    importance: Floats


class Probes:
    def __init__(self, example_vectors: Floats, word_vectors: Floats, importance: Floats) -> None:
        """Takes the embeddings of `examples()`, and those of some words with their importance."""
        topics = [SMALL_TALK, *sorted({each.topic for each in examples()} - {SMALL_TALK, ""})]
        labels = [
            [each.kind == kind for kind in Kinds._fields] + [each.topic == t for t in topics]
            for each in examples()
        ]
        self._of_texts = _Probe(example_vectors, np.array(labels, np.float32))
        self._of_words = _Probe(word_vectors, importance)

    def read(self, text_vectors: Floats, word_vectors: Floats) -> Meaning:
        texts, labels = self._of_texts(text_vectors)
        words, importance = self._of_words(word_vectors)
        _, word_labels = self._of_texts(word_vectors)
        kinds = len(Kinds._fields)
        return Meaning(
            texts,
            words,
            kinds=labels[:, :kinds],
            small_talk=labels[:, kinds],
            topics=labels[:, kinds + 1 :],
            word_topics=word_labels[:, kinds + 1 :],
            importance=importance,
        )


class _Probe:
    """Kernel ridge regression from embeddings to values between 0 and 1."""

    def __init__(self, vectors: Floats, targets: Floats) -> None:
        self._centre, self._usual = vectors.mean(axis=0), targets.mean(axis=0)
        self._examples = unit_rows(vectors - self._centre)
        kernel = self._kernel(self._examples) + _RIDGE * np.eye(len(vectors), dtype=np.float32)
        self._weights = linalg.solve(kernel, np.float32(targets - self._usual), assume_a="pos")

    def __call__(self, vectors: Floats) -> tuple[Floats, Floats]:
        """The centred vectors, and the values."""
        centred = unit_rows(vectors - self._centre)
        parts = np.array_split(centred, 1 + len(centred) // _ROWS_AT_ONCE)
        values = np.concatenate([self._kernel(part) @ self._weights for part in parts])
        return centred, np.clip(values + self._usual, 0, 1)

    def _kernel(self, centred: Floats) -> Floats:
        return np.exp(_KERNEL_RATE * (centred @ self._examples.T - 1))
