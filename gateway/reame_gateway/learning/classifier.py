"""Chooses a label, or a set of tags, for each of several fields of a row.

A kernel model scores every label from the examples. For the likeliest few, a small regression then
weighs those scores with the label's name, which is all that there is before the first example.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from reame_gateway.learning.arrays import Flags, Floats, Ints, top_columns
from reame_gateway.learning.calibration import fit_logistic
from reame_gateway.learning.clusters import Clusters
from reame_gateway.learning.kernel_ridge import KernelRidge, Scores
from reame_gateway.learning.neighbours import NgramIndex
from reame_gateway.learning.rows import EncodedRows, RowEncoder, Rows

_CANDIDATES, _TAG_CANDIDATES = 10, 24
# A row is familiar if it is as close to some example as all but this share of the examples are.
_OUTLIER_SHARE = 0.01
# How firmly the weights stay at their prior.
_PRIOR_STRENGTH = 0.3
# Plenty for ten weights.
_ROWS_TO_WEIGH = 5000


class _Evidence(NamedTuple):
    """What speaks for one label of one row, or the weight of each."""

    joint: float
    spelling: float
    columns: float
    nearest: float
    # How near the name is to the row in meaning and in spelling, beside the nearest name.
    name_meaning: float
    name_spelling: float
    # Whether the row spells out the name.
    mention: float
    has_examples: float
    # True, false and the empty value have no name to compare.
    is_unnamed: float
    constant: float


_PRIOR = _Evidence(6, 1, 1, 2, 8, 1.5, 0.25, 0, 0, 0)
_TAG_PRIOR = _PRIOR._replace(has_examples=-3, constant=0.5)


class Target(NamedTuple):
    """One field."""

    # A row for each label, whose text is its name and description, or empty.
    names: Rows
    # For each example, the indexes of its labels: exactly one, unless they are tags.
    labels: Sequence[Sequence[int]]
    is_tags: bool = False


class Choices(NamedTuple):
    """One field's predictions, with a row of each array for each row."""

    # The likeliest labels, the likeliest first, and which of them are the answer.
    candidates: Ints
    chosen: Flags
    # That the answer is right, before calibration.
    probability: Floats


class Predictions(NamedTuple):
    fields: list[Choices]
    # Whether each row resembles any example.
    familiar: Flags


class _Shortlists(NamedTuple):
    candidates: Ints
    # By row, candidate and kind of evidence.
    evidence: Floats


class Classifier:
    def __init__(self, examples: Rows, targets: Sequence[Target]) -> None:
        matrix = sparse.hstack([_label_matrix(target) for target in targets], format="csr")
        names = Rows(
            [cells for target in targets for cells in target.names.cells],
            np.concatenate([target.names.vectors for target in targets]),
        )
        self._encoder = RowEncoder(examples, names, matrix)
        self._fields = [_Field(target, self._encoder(target.names)) for target in targets]
        self._clusters, self._models = Clusters(examples), []
        parts = []
        # A cluster at a time, since the n-grams of all examples would take too much memory.
        for members, own in self._clusters.members:
            rows = self._encoder(examples.subset(members))
            self._models.append(model := KernelRidge(rows, matrix[members], self._encoder.columns))
            parts.append(
                (members[:own], *self._shortlist(rows[np.arange(own)], model.fit(rows, own)))
            )
        similarity, shortlists = _in_row_order(parts)
        parts.clear()
        self._least_similarity = np.quantile(similarity, _OUTLIER_SHARE) if examples.cells else 1
        for field, target, shortlist in zip(self._fields, targets, shortlists, strict=True):
            field.fit(shortlist, target.labels)
        # For each example, as if it had not been among them.
        self.held_out = self._choose(similarity, shortlists)

    def predict(self, rows: Rows) -> Predictions:
        encoded, parts = self._encoder(rows), []
        cluster_of = self._clusters.assign(rows)
        for cluster in np.unique(cluster_of):
            places = np.flatnonzero(cluster_of == cluster)
            own = encoded[places]
            parts.append((places, *self._shortlist(own, self._models[cluster].predict(own))))
        return self._choose(*_in_row_order(parts))

    def _shortlist(self, rows: EncodedRows, scores: Scores) -> tuple[Floats, list[_Shortlists]]:
        shortlists, start = [], 0
        for field in self._fields:
            labels = slice(start, start := start + field.size)
            learned = [view[:, labels] for view in (*scores.views, scores.nearest)]
            shortlists.append(field.shortlist(rows, learned))
        return scores.nearest.max(axis=1), shortlists

    def _choose(self, similarity: Floats, shortlists: list[_Shortlists]) -> Predictions:
        choices = [field.choose(each) for field, each in zip(self._fields, shortlists, strict=True)]
        return Predictions(choices, similarity >= self._least_similarity)


class _Field:
    def __init__(self, target: Target, names: EncodedRows) -> None:
        self.size, self._is_tags = len(names), target.is_tags
        self._is_unnamed = np.diff(names.ngrams.indptr) == 0
        self._name_vectors = names.vectors * ~self._is_unnamed[:, None]
        self._spelling = NgramIndex(names.ngrams)
        # The squares of a name's weights add up to one, so their sum is the share that a row has.
        self._shares = NgramIndex(names.ngrams.power(2))
        self._weights: Floats = np.array(_TAG_PRIOR if target.is_tags else _PRIOR, float)

    def shortlist(self, rows: EncodedRows, learned: list[Floats]) -> _Shortlists:
        meaning, spelling = (
            rows.vectors @ self._name_vectors.T,
            self._spelling.products(rows.ngrams),
        )
        share_of_name = self._shares.products(rows.ngrams.sign())
        parts = [
            *learned,
            meaning - meaning.max(axis=1, keepdims=True),
            spelling - spelling.max(axis=1, keepdims=True),
            share_of_name**3,
            learned[-1] > 0,
            np.broadcast_to(self._is_unnamed, meaning.shape),
            np.ones_like(meaning),
        ]
        # By the prior's weights, so that the examples' shortlists are made as later rows' will be.
        first_guess = sum(np.float32(w) * part for w, part in zip(_PRIOR, parts, strict=True))
        candidates = top_columns(
            np.asarray(first_guess), _TAG_CANDIDATES if self._is_tags else _CANDIDATES
        )
        evidence = [np.take_along_axis(part, candidates, axis=1) for part in parts]
        return _Shortlists(candidates, np.stack(evidence, axis=2, dtype=np.float32))

    def fit(self, shortlists: _Shortlists, labels: Sequence[Sequence[int]]) -> None:
        sample = slice(None, None, len(labels) // _ROWS_TO_WEIGH + 1)
        candidates, evidence = shortlists.candidates[sample], shortlists.evidence[sample]
        rows = zip(candidates.tolist(), labels[sample], strict=True)
        is_right = np.array([[each in own for each in row] for row, own in rows], bool)
        if not is_right.any():
            return
        if self._is_tags:
            flat = evidence.reshape(-1, evidence.shape[2])
            self._weights = fit_logistic(flat, is_right.ravel(), self._weights, _PRIOR_STRENGTH)
        else:
            listed = is_right.any(axis=1)
            self._weights = _fit_softmax(evidence[listed], is_right[listed], self._weights)

    def choose(self, shortlists: _Shortlists) -> Choices:
        logits = shortlists.evidence @ self._weights.astype(np.float32)
        order = top_columns(logits, logits.shape[1])
        candidates = np.take_along_axis(shortlists.candidates, order, axis=1)
        logits = np.take_along_axis(logits, order, axis=1)
        if self._is_tags:
            return Choices(candidates, logits > 0, special.expit(np.abs(logits)).prod(axis=1))
        is_first = np.broadcast_to(np.arange(logits.shape[1]) == 0, logits.shape)
        return Choices(candidates, is_first, special.softmax(logits, axis=1)[:, 0])


def _fit_softmax(evidence: Floats, is_right: Flags, prior: Floats) -> Floats:
    right_evidence = evidence[is_right].sum(axis=0, dtype=float)
    flat = evidence.reshape(-1, len(prior)).astype(float)

    def loss(weights: Floats) -> tuple[float, Floats]:
        logits, drift = (flat @ weights).reshape(is_right.shape), weights - prior
        totals = special.logsumexp(logits, axis=1, keepdims=True)
        value = totals.sum() - right_evidence @ weights + _PRIOR_STRENGTH * drift @ drift / 2
        expected = np.exp(logits - totals).ravel() @ flat
        return value, expected - right_evidence + _PRIOR_STRENGTH * drift

    return np.asarray(optimize.minimize(loss, prior, jac=True, method="L-BFGS-B").x)


def _label_matrix(target: Target) -> sparse.csr_array:
    columns = np.array([label for labels in target.labels for label in labels], int)
    starts = np.cumsum([0, *map(len, target.labels)])
    shape = len(target.labels), len(target.names.cells)
    return sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), shape=shape)


def _in_row_order(
    parts: Sequence[tuple[Ints, Floats, list[_Shortlists]]],
) -> tuple[Floats, list[_Shortlists]]:
    """Joins the clusters' results, each of which comes with the places of its rows."""
    places, similarities, shortlists = zip(*parts, strict=True)
    order = np.argsort(np.concatenate(places))
    joined = [
        _Shortlists(*(np.concatenate(arrays)[order] for arrays in zip(*field, strict=True)))
        for field in zip(*shortlists, strict=True)
    ]
    return np.concatenate(similarities)[order], joined
