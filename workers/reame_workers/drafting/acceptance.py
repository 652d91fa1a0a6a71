"""Estimates how often each kind of proposal is accepted."""

from collections.abc import Mapping

# A source's own estimate counts as this many observations.
_PRIOR_WEIGHT = 3
# Roughly how many observations are remembered, so that estimates follow changes in the workload.
_MEMORY = 100

# For each kind, its hits and its trials.
AcceptanceCounts = Mapping[str, tuple[float, float]]


class Acceptance:
    def __init__(self) -> None:
        self._counts: dict[str, tuple[float, float]] = {}

    def probability(self, kind: str, prior: float) -> float:
        hits, trials = self._counts.get(kind, (0, 0))
        return (hits + _PRIOR_WEIGHT * prior) / (trials + _PRIOR_WEIGHT)

    def observe(self, kind: str, hit: bool) -> None:
        hits, trials = self._counts.get(kind, (0, 0))
        kept = 1 - 1 / _MEMORY
        self._counts[kind] = (hits * kept + hit, trials * kept + 1)

    def export(self) -> AcceptanceCounts:
        return self._counts.copy()

    def adopt(self, counts: AcceptanceCounts) -> None:
        """Takes another worker's counts for the kinds that this worker has not seen yet."""
        for kind, (hits, trials) in counts.items():
            if 0 <= hits <= trials <= _MEMORY:
                self._counts.setdefault(kind, (hits, trials))
