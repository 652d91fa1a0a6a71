"""Picks the facts that answer a question, with no language model."""

from typing import NamedTuple

import numpy as np

from reame_gateway.concierge.evidence import Evidence, Sense, candidates, gather, named_share
from reame_gateway.concierge.index import SYNONYM, FactIndex, Query

# The log-odds that a fact answers, against none doing so, are the sum of its evidence times these.
# `python -m bench.parts concierge-fit` works them out from the tuning exams.
WITH_EMBEDDINGS = Evidence(
    constant=-5.53,
    shared=5.49,
    accounted=1.81,
    named=1.41,
    qualified_otherwise=-2.34,
    asks_for_a_kind=0.84,
    similarity=1.04,
    similarity_gap=-0.92,
)
WORDS_ALONE = Evidence(
    constant=-4.23,
    shared=4.01,
    accounted=2.41,
    named=1.71,
    qualified_otherwise=-1.42,
    asks_for_a_kind=-0.23,
    similarity=0.0,
    similarity_gap=0.0,
)

MOST_OFFERED = 7
# A fact this likely, beside the likeliest, is offered too.
_AS_LIKELY = 0.7


class Selection(NamedTuple):
    """Facts with the log-odds of each, the likeliest first."""

    odds: dict[str, float]

    @classmethod
    def of(cls, odds: dict[str, float]) -> "Selection":
        return cls(dict(sorted(odds.items(), key=lambda item: -item[1])))

    @property
    def chance(self) -> float:
        """That the facts it would offer hold the answer."""
        total = float(np.exp(np.minimum([self.odds[line] for line in self.leaders], 30)).sum())
        return total / (1 + total)

    @property
    def leaders(self) -> list[str]:
        least = max(self.odds.values(), default=0) + np.log(_AS_LIKELY)
        return [line for line, odds in self.odds.items() if odds >= least][:MOST_OFFERED]

    @property
    def facts(self) -> list[str]:
        return self.leaders if max(self.odds.values(), default=0) > 0 else []


def by_words(index: FactIndex, query: Query) -> list[str] | None:
    """The clear cases: facts of the right kind that have every word. None if there are none."""
    if not query.words and not query.kind:
        return []
    if not query.words:
        fitting = np.flatnonzero(index.gives[query.kind or ""])
    else:
        has_all = query.found.min(axis=0) >= SYNONYM - 1e-6
        fitting = np.flatnonzero(has_all & index.may_answer(query.kind))
        if not len(fitting):
            return None
        closeness = query.weights @ query.found[:, fitting]
        fitting = fitting[closeness >= closeness.max() - 1e-6]
    # Of `Extraction` and `Wisdom tooth extraction`, the one that says no more than was asked.
    facts = [index.facts[number] for number in fitting[: 50 * MOST_OFFERED]]
    shares = [named_share(fact, query) for fact in facts]
    best = max(shares, default=0)
    kept = [
        f
        for f, share in zip(facts, shares, strict=True)
        if share == best or (share >= best / 1.5 and best < 1)
    ]
    return [fact.line for fact in kept[:MOST_OFFERED]]


def by_evidence(index: FactIndex, query: Query, sense: Sense | None) -> Selection:
    if not (numbers := candidates(index, query, sense)):
        return Selection({})
    weights = np.array(WITH_EMBEDDINGS if sense else WORDS_ALONE)
    odds = gather(index, query, sense, numbers) @ weights
    return Selection.of(
        {index.facts[n].line: float(each) for n, each in zip(numbers, odds, strict=True)}
    )
