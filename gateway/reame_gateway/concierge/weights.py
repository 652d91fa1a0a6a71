"""What was fitted to the tuning exams, which `python -m bench.parts concierge-fit` writes."""

import functools
from importlib import resources
from typing import NamedTuple

import numpy as np

from reame_gateway.learning.arrays import Floats


class Network(NamedTuple):
    """A linear model plus one hidden layer. The first column of `first` is the linear part."""

    first: Floats
    second: Floats

    def log_odds(self, evidence: Floats) -> Floats:
        """That each line answers, against none doing so. `evidence` has a row for each."""
        sums = with_leads(evidence) @ self.first
        return np.asarray(sums[:, 0] + np.maximum(sums[:, 1:], 0) @ self.second)


class Weights(NamedTuple):
    # For the commonest words of questions, the chance that the right line has the word.
    importance: dict[str, float]
    # By what they judge from: "spelling" alone, also "meaning", or all that and "reranked".
    networks: dict[str, Network]


def with_leads(evidence: Floats) -> Floats:
    """Adds each line's lead over the best of the others in each respect, and a constant."""
    second, best = np.sort(np.vstack([evidence, evidence.min(axis=0)]), axis=0)[-2:]
    best_of_others = np.where(evidence == best, second, best)
    return np.column_stack([evidence, evidence - best_of_others, np.ones(len(evidence))])


@functools.cache
def fitted_weights() -> Weights:
    with resources.files(__package__).joinpath("weights.npz").open("rb") as file:
        arrays = dict(np.load(file))
    words, names = arrays["words"].tolist(), arrays["networks"].tolist()
    return Weights(
        dict(zip(words, arrays["importance"].tolist(), strict=True)),
        {name: Network(arrays[f"{name}.first"], arrays[f"{name}.second"]) for name in names},
    )
