"""Picks the facts that answer a question, with no language model."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reame_gateway.concierge.evidence import Evidence, Sense, candidates, gather, named_share
from reame_gateway.concierge.index import SYNONYM, Fact, FactIndex, Query

# The log-odds that a fact answers, against none doing so, are the sum of its evidence times these.
# `python -m bench.parts concierge-fit` works them out from the tuning exams.
WITH_EMBEDDINGS = Evidence(
    constant=-6.15,
    shared=1.66,
    accounted=1.17,
    named=1.85,
    qualified_otherwise=-1.41,
    replaces=-0.44,
    contradicted=-2.58,
    outdone=-3.05,
    other_number=-0.96,
    nearly_named=-1.84,
    asks_for_a_kind=2.09,
    wants_a_statement=1.9,
    asks_for_a_property=-2.98,
    stands_out=2.76,
    leads=4.04,
)
WORDS_ALONE = Evidence(
    constant=-4.81,
    shared=3.64,
    accounted=0.36,
    named=2.33,
    qualified_otherwise=-0.69,
    replaces=-0.29,
    contradicted=-2.08,
    outdone=-4.67,
    other_number=-2.24,
    nearly_named=-1.31,
    asks_for_a_kind=1.86,
    wants_a_statement=2.44,
    asks_for_a_property=-2.72,
    stands_out=0.0,
    leads=0.0,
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
        fitting = np.flatnonzero(has_all & index.may_answer(query))
        if not len(fitting):
            return None
        closeness = query.weights @ query.found[:, fitting]
        fitting = fitting[closeness >= closeness.max() - 1e-6]
    facts = [index.facts[number] for number in fitting[: 50 * MOST_OFFERED]]
    facts = _those_with_most(
        facts, lambda fact: sum(any(map(word.is_like, fact.subject)) for word in query.words)
    )
    if query.kind == "price":  # An amount before `included`.
        facts = _those_with_most(
            facts, lambda fact: any(map(str.isdigit, fact.line.partition(": ")[2]))
        )
    # Of `Extraction` and `Wisdom tooth extraction`, the one that says no more than was asked.
    facts = _those_with_most(facts, lambda fact: named_share(fact, query) == 1)
    if not query.kind and _differ_only_in_value(facts, query):
        del facts[1:]
    return [fact.line for fact in facts[:MOST_OFFERED]]


def by_evidence(index: FactIndex, query: Query, sense: Sense | None) -> Selection:
    if not (numbers := candidates(index, query, sense)):
        return Selection({})
    weights = np.array(WITH_EMBEDDINGS if sense else WORDS_ALONE)
    odds = gather(index, query, sense, numbers) @ weights
    return Selection.of(
        {index.facts[n].line: float(each) for n, each in zip(numbers, odds, strict=True)}
    )


def _those_with_most(facts: list[Fact], measure: Callable[[Fact], int]) -> list[Fact]:
    measures = list(map(measure, facts))
    most = max(measures, default=0)
    return [fact for fact, own in zip(facts, measures, strict=True) if own == most]


def _differ_only_in_value(facts: list[Fact], query: Query) -> bool:
    """The question is about a condition, which all the values of one thing carry."""
    if len({fact.thing for fact in facts}) != 1 or "): " not in facts[0].line:
        return False
    return not all(any(map(word.is_like, facts[0].subject)) for word in query.words)
