"""Turns a model's scores into chances of being right, and finds the chance that counts as sure."""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from reame_gateway.learning.arrays import Flags, Floats, Ints

_LEAST_CHANCE = 1e-6


def fit_logistic(
    evidence: Floats, outcomes: Floats | Flags, prior: Floats, strength: float = 1.0
) -> Floats:
    """The weights of a logistic regression, which stay near `prior` while there are few rows."""

    def loss(weights: Floats) -> tuple[float, Floats]:
        logits, drift = evidence @ weights, weights - prior
        value = (np.logaddexp(0, logits) - outcomes * logits).sum() + strength * drift @ drift / 2
        return float(value), evidence.T @ (special.expit(logits) - outcomes) + strength * drift

    return np.asarray(optimize.minimize(loss, prior, jac=True, method="L-BFGS-B").x)


class Calibration(NamedTuple):
    """Platt scaling of a model's own probability. Unfitted, it changes nothing."""

    slope: float = 1.0
    offset: float = 0.0

    @classmethod
    def fit(cls, probabilities: Floats, right: Flags) -> "Calibration":
        """Takes predictions for rows that the model did not learn from."""
        evidence = np.stack([_logit(probabilities), np.ones(len(right))], axis=1)
        slope, offset = fit_logistic(evidence, right, np.array(cls()))
        # A negative slope would call the model's least certain answers its best.
        return cls(max(float(slope), 0.05), float(offset))

    def __call__(self, probabilities: Floats) -> Floats:
        return np.asarray(special.expit(self.slope * _logit(probabilities) + self.offset))


def sure_threshold(
    confidences: Floats, right: Flags, precision: float, weights: Floats | None = None
) -> float:
    """The least confidence above which held-out rows are right at least that often.

    It is infinite if they never are, or are too few to tell: 0.95 takes about 50 right ones.
    A row with a weight above one stands for that many rows. The others of them are taken to be
    right as often as its confidence says, and add nothing to the evidence.
    """
    order = np.argsort(-confidences, kind="stable")
    ranked, count = confidences[order], np.arange(1, len(order) + 1)
    others = np.zeros(len(order)) if weights is None else weights[order] - 1
    share = np.cumsum(right[order] + others * ranked) / (count + np.cumsum(others))
    supported = lower_bound(share, count) >= precision
    supported[:-1] &= ranked[:-1] > ranked[1:]  # No threshold can part equal confidences.
    return float(ranked[supported][-1]) if supported.any() else math.inf


def lower_bound(share: Floats, count: Floats | Ints) -> Floats:
    """Wilson's bound: the least true rate that could well have given this share of the rows.

    Its width follows the law of the iterated logarithm, from 1.6 standard errors at 50 rows to 2
    at 2,000. A fixed width would be too narrow, because the best of many thresholds is chosen.
    """
    z = np.sqrt(2 * np.log(np.log(np.maximum(count, 10))))
    spread = z * np.sqrt(share * (1 - share) / count + (z / count) ** 2 / 4)
    return np.asarray((share + z**2 / (2 * count) - spread) / (1 + z**2 / count))


def _logit(probabilities: Floats) -> Floats:
    clipped = np.clip(probabilities.astype(np.float64), _LEAST_CHANCE, 1 - _LEAST_CHANCE)
    return np.asarray(special.logit(clipped))
