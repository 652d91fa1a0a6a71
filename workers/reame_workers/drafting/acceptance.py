"""How often each kind of proposal turns out to be right."""

from collections.abc import Mapping

# A source's own estimate counts as this many observations.
_PRIOR_WEIGHT = 3
# Old observations fade, so that a kind is never judged once and for ever.
_MEMORY = 100

# For each kind, its hits and its trials.
Record = Mapping[str, tuple[float, float]]


class Acceptance:
    def __init__(self) -> None:
        self._record: dict[str, tuple[float, float]] = {}

    def chance(self, kind: str, prior: float) -> float:
        hits, trials = self._record.get(kind, (0, 0))
        return (hits + _PRIOR_WEIGHT * prior) / (trials + _PRIOR_WEIGHT)

    def observe(self, kind: str, hit: bool) -> None:
        hits, trials = self._record.get(kind, (0, 0))
        kept = 1 - 1 / _MEMORY
        self._record[kind] = (hits * kept + hit, trials * kept + 1)

    def export(self) -> Record:
        return self._record.copy()

    def adopt(self, record: Record) -> None:
        """Starts from another worker's experience, for the kinds of which there is none here."""
        for kind, (hits, trials) in record.items():
            if 0 <= hits <= trials <= _MEMORY:
                self._record.setdefault(kind, (hits, trials))
