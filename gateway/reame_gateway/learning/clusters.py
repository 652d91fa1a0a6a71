"""Splits many examples into clusters of similar ones, each small enough for a kernel model.

A kernel model's time grows with the cube of its examples. With one for each cluster, it grows in
proportion to them, and little is lost since distant examples say little about a row.
"""

import math

import numpy as np

from reame_gateway.learning.arrays import Floats, Ints, unit_rows
from reame_gateway.learning.ngrams import count_ngrams
from reame_gateway.learning.rows import Rows, row_text

_MOST_UNCLUSTERED = 3000
# A cluster has about the first number of examples, and at most the second. It also learns from
# the third number just beyond its edge, so that a row near the edge finds all its neighbours.
_OWN, _MOST_OWN, _BEYOND = 1000, 1600, 500
# The centres are found from this many examples.
_SAMPLE = 8000
_ROUNDS = 8
_SKETCH_DIMENSIONS = 256


class Clusters:
    def __init__(self, examples: Rows) -> None:
        count = len(examples.cells)
        # For each cluster, the examples that it learns from, and how many of them are its own.
        self.members: list[tuple[Ints, int]] = [(np.arange(count), count)]
        self._centres: Floats | None = None
        if count <= _MOST_UNCLUSTERED:
            return
        sample = _points(examples.subset(range(0, count, count // _SAMPLE + 1)))
        centres = _k_means(sample, count // _OWN + 1)
        closeness = np.concatenate(
            [
                _closeness(_points(examples.subset(range(count)[start : start + _SAMPLE])), centres)
                for start in range(0, count, _SAMPLE)
            ]
        )
        cluster_of, best = closeness.argmax(axis=1), closeness.max(axis=1)
        self.members, kept = [], []
        for cluster, centre in enumerate(centres):
            own = np.flatnonzero(cluster_of == cluster)
            nearest = np.argsort(best - closeness[:, cluster], kind="stable")
            # Rows that are all alike make one large cluster, which is dealt into several. Only
            # the first of those answers new rows.
            for part in range(parts := math.ceil(len(own) / _MOST_OWN)):
                beyond = nearest[len(own) :][:_BEYOND]
                members = np.concatenate([own[part::parts], beyond[cluster_of[beyond] != cluster]])
                self.members.append((members, len(own[part::parts])))
                kept.append(centre)
        self._centres = np.array(kept)

    def assign(self, rows: Rows) -> Ints:
        if self._centres is None:
            return np.zeros(len(rows.cells), int)
        return np.asarray(_closeness(_points(rows), self._centres).argmax(axis=1))


def _points(rows: Rows) -> Floats:
    """The embeddings, or without them the n-grams summed into a few dimensions."""
    if rows.vectors.shape[1]:
        return rows.vectors.astype(np.float32)
    counts = count_ngrams(list(map(row_text, rows.cells)))
    counts.indices %= _SKETCH_DIMENSIONS
    counts.resize(len(rows.cells), _SKETCH_DIMENSIONS)
    return unit_rows(counts.toarray())


def _closeness(points: Floats, centres: Floats) -> Floats:
    """In the order of the Euclidean distance, reversed."""
    return np.asarray(points @ centres.T - np.square(centres).sum(axis=1) / 2)


def _k_means(points: Floats, count: int) -> Floats:
    """Seeded, so that every gateway fits the same model."""
    centres = points[np.random.default_rng(0).choice(len(points), count, replace=False)]
    for _ in range(_ROUNDS):
        cluster_of = _closeness(points, centres).argmax(axis=1)
        for cluster in np.unique(cluster_of):
            centres[cluster] = points[cluster_of == cluster].mean(axis=0)
    return centres
