"""Picks the facts that answer a question, with no language model."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reame_gateway.concierge.evidence import Evidence, Sense, candidates, gather, named_share
from reame_gateway.concierge.index import SYNONYM, Fact, FactIndex, Query
from reame_gateway.concierge.kinds import spells_out
from reame_gateway.concierge.words import folded, topic_words

# The log-odds that a fact answers, against none doing so, are the sum of its evidence times these.
# `python -m bench.parts concierge-fit` works them out from the tuning exams.
WITH_EMBEDDINGS = Evidence(
    constant=-6.41,
    shared=3.03,
    shared_at_the_end=0.43,
    accounted=0.94,
    named=0.9,
    qualified_otherwise=-1.32,
    replaces=-0.13,
    contradicted=-2.13,
    outdone=-2.26,
    other_number=-0.44,
    nearly_named=-1.41,
    asks_for_a_kind=1.88,
    wants_a_statement=1.75,
    asks_for_a_property=-2.32,
    stands_out=2.7,
    leads=5.84,
)
WORDS_ALONE = Evidence(
    constant=-5.57,
    shared=4.42,
    shared_at_the_end=1.15,
    accounted=0.48,
    named=1.73,
    qualified_otherwise=-0.69,
    replaces=0.25,
    contradicted=-1.68,
    outdone=-4.21,
    other_number=-1.46,
    nearly_named=-1.39,
    asks_for_a_kind=1.62,
    wants_a_statement=2.08,
    asks_for_a_property=-3.16,
    stands_out=0.0,
    leads=0.0,
)

# Whoever asks about "that floor" has seen one, so an absence is less likely. The exams have too few
# such questions to fit this.
_POINTED_AT_ODDS = 1.5

_LACK = re.compile(r"\b(?:without\b|senza\b|non-\w|non (?:member|resident|soci|iscritt|tesserat))")

MOST_OFFERED = 7
# A fact this likely, beside the likeliest, is offered too.
_AS_LIKELY = 0.7


class Selection(NamedTuple):
    """Facts with the log-odds of each, the likeliest first."""

    odds: dict[str, float]

    @classmethod
    def of(cls, odds: dict[str, float]) -> "Selection":
        return cls(dict(sorted(odds.items(), key=lambda item: -item[1])))

    def first(self, count: int) -> "Selection":
        return Selection(dict(list(self.odds.items())[:count]))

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
        facts, lambda fact: spells_out(fact.line.partition(": ")[2], query.kind)
    )
    if query.kind:  # The price under a thing's own heading, before a sentence that mentions it.
        facts = _those_with_most(facts, lambda fact: _is_headed_by(fact, query))
    facts = _those_with_most(
        facts, lambda fact: sum(any(map(word.is_like, fact.subject)) for word in query.words)
    )
    # `With parts` and `without parts` differ only in words that are not searched.
    wants_without = _lacks_something(query.text)
    facts = _those_with_most(
        facts, lambda fact: _lacks_something(fact.line.partition(": ")[0]) == wants_without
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
    odds += _POINTED_AT_ODDS * query.found[query.pointed_at][:, numbers].any(axis=0)
    return Selection.of(
        {index.facts[n].line: float(each) for n, each in zip(numbers, odds, strict=True)}
    )


def _those_with_most(facts: list[Fact], measure: Callable[[Fact], int]) -> list[Fact]:
    measures = list(map(measure, facts))
    most = max(measures, default=0)
    return [fact for fact, own in zip(facts, measures, strict=True) if own == most]


def _is_headed_by(fact: Fact, query: Query) -> bool:
    heading = topic_words(" ".join(fact.thing))
    is_a_question = fact.thing[-1].endswith("?")
    return not is_a_question and all(any(map(word.is_like, heading)) for word in query.words)


def _lacks_something(text: str) -> bool:
    return _LACK.search(folded(text)) is not None


def _differ_only_in_value(facts: list[Fact], query: Query) -> bool:
    """The question is about a condition, which all the values of one thing carry."""
    if len({fact.thing for fact in facts}) != 1 or "): " not in facts[0].line:
        return False
    return not all(any(map(word.is_like, facts[0].subject)) for word in query.words)
