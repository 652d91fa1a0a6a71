"""Fits one of the concierge's networks by the likelihood of the right lines, or of none."""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from reame_gateway.concierge.weights import Network
from reame_gateway.learning.arrays import Flags, Floats

_HIDDEN_UNITS, _NETWORKS, _ITERATIONS, _RIDGE = 8, 3, 50, 7e-3


class Rows(NamedTuple):
    """One question's inputs for some lines, the last column being a constant."""

    inputs: Floats
    right: Flags
    weight: float


def fit_network(questions: list[Rows]) -> Network:
    """The mean of a few networks from different starts, as one wider network."""
    inputs = np.concatenate([each.inputs for each in questions], dtype=np.float32)
    # Standardizes each column but the constant.
    scaling = np.diag(1 / (inputs.std(axis=0) + 0.05))
    scaling[-1] = np.append(-inputs.mean(axis=0)[:-1] * scaling.diagonal()[:-1], 1)
    loss = _Loss(inputs @ scaling.astype(np.float32), questions)
    size = _HIDDEN_UNITS + inputs.shape[1] * (1 + _HIDDEN_UNITS)
    options = {"maxiter": _ITERATIONS}
    networks = [
        _unpack(optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x)
        for start in np.random.default_rng(0).normal(0, 0.05, (_NETWORKS, size))
    ]
    linear = np.mean([each.first[:, 0] for each in networks], axis=0)
    first = np.column_stack([linear, *(each.first[:, 1:] for each in networks)])
    return Network(scaling @ first, np.concatenate([each.second for each in networks]) / _NETWORKS)


def _unpack(flat: Floats) -> Network:
    return Network(flat[_HIDDEN_UNITS:].reshape(-1, 1 + _HIDDEN_UNITS), flat[:_HIDDEN_UNITS])


class _Loss:
    def __init__(self, inputs: Floats, questions: list[Rows]) -> None:
        self._inputs = inputs
        self._right = np.concatenate([each.right for each in questions])
        self._question_of = np.repeat(range(len(questions)), [len(q.right) for q in questions])
        self._unanswerable = np.array([not each.right.any() for each in questions])
        weights = np.array([each.weight for each in questions])
        self._shares = weights / weights.sum()

    def __call__(self, flat: Floats) -> tuple[float, Floats]:
        """Its value and its gradient."""
        first, second = _unpack(flat.astype(np.float32))
        sums, owner = self._inputs @ first, self._question_of
        hidden = np.maximum(sums[:, 1:], 0)
        odds = np.exp(np.clip(sums[:, 0] + hidden @ second, -40, 40), dtype=float)
        of_all = 1 + np.bincount(owner, odds)
        of_right = self._unanswerable + np.bincount(owner, odds * self._right)

        slopes = odds * (1 / of_all[owner] - self._right / of_right[owner]) * self._shares[owner]
        slopes = slopes.astype(np.float32)
        by_sum = np.column_stack([slopes, np.outer(slopes, second) * (hidden > 0)])
        gradient = np.concatenate([slopes @ hidden, (self._inputs.T @ by_sum).ravel()])
        penalized = flat.copy()
        penalized[-1 - _HIDDEN_UNITS :] = 0  # The constant's weights are free.
        value = self._shares @ np.log(of_all / of_right) + _RIDGE * penalized @ penalized
        return value, gradient + 2 * _RIDGE * penalized
