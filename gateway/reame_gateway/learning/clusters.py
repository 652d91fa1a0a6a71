"""Splits many examples into clusters of similar ones, each small enough for a kernel model.

A kernel model's time grows with the cube of its examples. With one for each cluster, it grows in
proportion to them, and little is lost since distant examples say little about a row.
"""

import numpy as np

from reame_gateway.learning.arrays import Floats, Ints
from reame_gateway.learning.rows import EncodedRows

_MOST_UNCLUSTERED = 3000
# A cluster answers for about the first number of examples. It learns from the second number,
# so that a row near its edge also finds the neighbours beyond it.
_OWN, _LEARNED = 1200, 2400
_ROUNDS = 8
_SKETCH_DIMENSIONS = 256


class Clusters:
    def __init__(self, examples: EncodedRows) -> None:
        count = len(examples)
        # For each cluster, the examples that it learns from, and which of those it answers for.
        self.members: list[tuple[Ints, Ints]] = [(np.arange(count), np.arange(count))]
        self._centres: Floats | None = None
        if count <= _MOST_UNCLUSTERED:
            return
        points = _points(examples)
        self._centres, cluster_of = _k_means(points, count // _OWN + 1)
        closeness, self.members, centres = _closeness(points, self._centres), [], []
        for cluster, centre in enumerate(self._centres):
            own = np.flatnonzero(cluster_of == cluster)
            nearest = np.argsort(-closeness[:, cluster])[:_LEARNED]
            # Rows that are all alike make one large cluster. Only its first part answers new rows.
            for start in range(0, len(own), _LEARNED):
                part = own[start : start + _LEARNED]
                others = nearest[~np.isin(nearest, part)][: max(_LEARNED - len(part), _OWN // 2)]
                self.members.append((np.concatenate([part, others]), np.arange(len(part))))
                centres.append(centre)
        self._centres = np.array(centres)

    def assign(self, rows: EncodedRows) -> Ints:
        if self._centres is None:
            return np.zeros(len(rows), int)
        return np.asarray(_closeness(_points(rows), self._centres).argmax(axis=1))


def _points(rows: EncodedRows) -> Floats:
    if rows.vectors.shape[1]:
        return rows.vectors
    folded = rows.ngrams.copy()
    folded.indices %= _SKETCH_DIMENSIONS
    folded.resize(len(rows), _SKETCH_DIMENSIONS)
    return np.asarray(folded.toarray())


def _closeness(points: Floats, centres: Floats) -> Floats:
    """In the order of the Euclidean distance, reversed."""
    return np.asarray(points @ centres.T - np.square(centres).sum(axis=1) / 2)


def _k_means(points: Floats, count: int) -> tuple[Floats, Ints]:
    """Seeded, so that every gateway fits the same model."""
    centres = points[np.random.default_rng(0).choice(len(points), count, replace=False)]
    for _ in range(_ROUNDS):
        cluster_of = _closeness(points, centres).argmax(axis=1)
        for cluster in np.unique(cluster_of):
            centres[cluster] = points[cluster_of == cluster].mean(axis=0)
    return centres, _closeness(points, centres).argmax(axis=1)
