"""Kernel ridge regression from rows to labels.

It has a closed form, and so has each example's score under the model that would have been fitted
without it. That cross-validates every example for the price of one fit.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from reame_gateway.learning.arrays import Floats
from reame_gateway.learning.columns import ColumnEncoder
from reame_gateway.learning.neighbours import Neighbours, exact_cosines
from reame_gateway.learning.rows import EncodedRows

# How fast the joint kernel falls with the distance in meaning and in spelling.
_MEANING_RATE, _SPELLING_RATE = 1.5, 0.6


class Views(NamedTuple):
    """One of something for each way of comparing rows. A field learns which of them to trust."""

    joint: Floats
    # By n-grams alone, for a field that a few words decide whatever the text is about.
    spelling: Floats
    # By numbers, dates and categories alone. All zeros if there are none.
    columns: Floats


_RIDGE = (0.05, 0.3, 0.3)


class Scores(NamedTuple):
    """Each array has a row for each row that was asked about, and a column for each label."""

    views: Views
    # The similarity of the nearest example with that label, from 0 to 1.
    nearest: Floats


class KernelRidge:
    def __init__(
        self, examples: EncodedRows, targets: sparse.csr_array, columns: ColumnEncoder
    ) -> None:
        """`targets` has a row for each example, with a 1 for each of its labels."""
        self._examples, self._columns = Neighbours(examples), columns
        self._label_count = targets.shape[1]
        self._labels = np.unique(targets.indices)
        self._members = targets[:, self._labels].T.tocsr()
        self._weights: list[Floats] = []

    def fit(self, examples: EncodedRows, scored: int) -> Scores:
        """Takes the same examples, and returns the leave-one-out scores of the first `scored`."""
        targets = self._members.T.toarray()
        views: list[Floats] = []
        # From the examples themselves: after rounding, a kernel need not be positive definite.
        kernels = self._kernels(examples, *exact_cosines(examples))
        for kernel, ridge in zip(kernels, _RIDGE, strict=False):
            if not views:
                np.fill_diagonal(kernel, 0)
                nearest = self._nearest(kernel[:scored])
            np.fill_diagonal(kernel, 1 + ridge)
            weights, inverse_diagonal = _solve(kernel, targets)
            self._weights.append(weights)
            views.append((targets - weights / inverse_diagonal[:, None])[:scored])
        return self._scores(views, nearest)

    def predict(self, rows: EncodedRows) -> Scores:
        kernels = list(self._kernels(rows, *self._examples.cosines(rows)))
        views = [kernel @ weights for kernel, weights in zip(kernels, self._weights, strict=True)]
        return self._scores(views, self._nearest(kernels[0]))

    def _kernels(self, rows: EncodedRows, meaning: Floats, spelling: Floats) -> Iterator[Floats]:
        joint = meaning if rows.vectors.shape[1] else spelling.copy()
        # In place, since each of these matrices takes tens of megabytes.
        joint *= _MEANING_RATE / _SPELLING_RATE
        joint += spelling
        joint *= _SPELLING_RATE
        joint -= _MEANING_RATE + _SPELLING_RATE
        if has_columns := rows.columns.shape[1] > 0:
            distances = self._columns.distances(rows.columns, self._examples.columns)
            joint -= distances / 2
        yield np.exp(joint, out=joint)
        yield spelling
        if has_columns:
            yield np.exp(-distances)

    def _nearest(self, kernel: Floats) -> Floats:
        if not len(self._labels):
            return kernel[:, :0]
        by_label = kernel.take(self._members.indices, axis=1)
        return np.maximum.reduceat(by_label, self._members.indptr[:-1], axis=1)

    def _scores(self, views: Sequence[Floats], nearest: Floats) -> Scores:
        whole = np.zeros((len(_RIDGE) + 1, len(nearest), self._label_count), np.float32)
        for index, scores in enumerate([nearest, *views]):
            whole[index][:, self._labels] = scores
        return Scores(Views(*whole[1:]), whole[0])


def _solve(kernel: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """The kernel's inverse times the targets, and the inverse's diagonal. Overwrites the kernel."""
    if not len(kernel):
        return targets, np.ones(0, np.float32)
    # The transpose is the same matrix, in the order that LAPACK can work on in place.
    factor = linalg.cholesky(kernel.T, lower=True, overwrite_a=True, check_finite=False)
    inverse, _ = linalg.lapack.strtri(factor, lower=True, overwrite_c=True)
    return inverse.T @ (inverse @ targets), np.einsum("ij,ij->j", inverse, inverse)
