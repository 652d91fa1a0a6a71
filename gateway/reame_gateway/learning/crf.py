"""A linear-chain conditional random field over sparse and dense features of each token.

The usual libraries take sparse features only, and hold Python's lock while they train. Word
embeddings are what lets this one recognise a name that no example had.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from reame_gateway.learning.arrays import Flags, Floats, Ints

_RIDGE = 0.05
_ITERATIONS = 50


class Sequences(NamedTuple):
    """The tokens of all sequences one after another, with a row of each matrix for each token."""

    sparse_features: sparse.csr_array
    dense_features: Floats
    lengths: Ints


class _Weights(NamedTuple):
    sparse_features: Floats
    dense_features: Floats
    transitions: Floats


class _Expectations(NamedTuple):
    # Of the sum over all taggings.
    log_total: float
    marginals: Floats
    transitions: Floats


class Crf:
    def __init__(self, sequences: Sequences, allowed: Flags) -> None:
        """Learns to prefer the taggings that keep to the tags `allowed` for each token."""
        steps, tag_count = _steps(sequences.lengths), allowed.shape[1]
        widths = [sequences.sparse_features.shape[1], sequences.dense_features.shape[1], tag_count]

        def unpack(flat: Floats) -> _Weights:
            matrix = flat.astype(np.float32).reshape(-1, tag_count)
            return _Weights(*np.split(matrix, np.cumsum(widths[:-1])))

        def loss(flat: Floats) -> tuple[float, Floats]:
            weights = unpack(flat)
            scores = _scores(sequences, weights)
            every = _forward_backward(scores, weights.transitions, steps)
            right = _forward_backward(
                np.where(allowed, scores, -np.inf), weights.transitions, steps
            )
            errors = every.marginals - right.marginals
            gradient = np.concatenate(
                [
                    sequences.sparse_features.T @ errors,
                    sequences.dense_features.T @ errors,
                    every.transitions - right.transitions,
                ]
            )
            value = every.log_total - right.log_total + _RIDGE * flat @ flat / 2
            return float(value), gradient.ravel() + _RIDGE * flat

        start, options = np.zeros(sum(widths) * tag_count), {"maxiter": _ITERATIONS, "maxcor": 6}
        fitted = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
        self._weights = unpack(fitted.x)

    def marginals(self, sequences: Sequences) -> Floats:
        """The probability of each tag at each token."""
        scores = _scores(sequences, self._weights)
        return _forward_backward(
            scores, self._weights.transitions, _steps(sequences.lengths)
        ).marginals


def _scores(sequences: Sequences, weights: _Weights) -> Floats:
    scores = sequences.dense_features @ weights.dense_features
    return np.asarray(scores + sequences.sparse_features @ weights.sparse_features)


def _steps(lengths: Ints) -> list[Ints]:
    """For each position, the tokens that are at it, so that all sequences advance together."""
    starts = np.cumsum(lengths) - lengths
    return [starts[lengths > position] + position for position in range(lengths.max(initial=0))]


def _forward_backward(scores: Floats, transitions: Floats, steps: list[Ints]) -> _Expectations:
    """Works in probabilities, scaled at every token, since a step is then one matrix product."""
    peaks = scores.max(axis=1, keepdims=True)
    emitted, moves = np.exp(scores - peaks, dtype=float), np.exp(transitions, dtype=float)
    forward, scales = emitted.copy(), np.ones((len(scores), 1))
    for position, step in enumerate(steps):
        reached = emitted[step] * (forward[step - 1] @ moves) if position else emitted[step]
        scales[step] = reached.sum(axis=1, keepdims=True)
        forward[step] = reached / scales[step]
    backward, expected = np.ones_like(forward), np.zeros_like(moves)
    for step in reversed(steps[1:]):
        ahead = emitted[step] * backward[step] / scales[step]
        backward[step - 1] = ahead @ moves.T
        expected += forward[step - 1].T @ ahead
    log_total = np.log(scales).sum() + peaks.sum(dtype=float)
    return _Expectations(log_total, (forward * backward).astype(np.float32), expected * moves)
